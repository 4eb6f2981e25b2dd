"""One resolution's six planes at one time, sampled and multiplied in one pass. Places run from 0 to 1 across them."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from volucap_gs.render.cpu.simd import LANES, reduce_sum
from volucap_gs.render.cpu.simd_memory import load, store

# Without reference counts, which cost more than the arithmetic here. So nothing in these kernels may allocate.
kernel = njit(nogil=True, cache=True, error_model="numpy", _nrt=False)
inlined = njit(forceinline=True, error_model="numpy", _nrt=False)
_ONE = np.float32(1)


@inlined
def _cell(place: Any, count: int) -> tuple[int, Any]:
    """The node before a place, and the way on to the next. Beyond the planes their edges hold; NaN counts as 0."""
    along = (min(place, _ONE) if place > 0 else np.float32(0)) * np.float32(count - 1)
    node = min(int(along), count - 2)
    return node, along - np.float32(node)


@inlined
def _on_line(array: NDArray, node: int, weight: Any) -> tuple:
    """The value, and its slope."""
    first = load(array, node * LANES)
    slope = load(array, (node + 1) * LANES) - first
    return first + slope * weight, slope


@inlined
def _on_plane(plane: NDArray, row: int, down: Any, column: int, across: Any) -> tuple:
    """The value, and its slopes down and across."""
    node = row * plane.shape[1] + column
    upper, upper_slope = _on_line(plane, node, across)
    lower, lower_slope = _on_line(plane, node + plane.shape[1], across)
    return upper + (lower - upper) * down, lower - upper, upper_slope + (lower_slope - upper_slope) * down


@inlined
def _add_on_line(array: NDArray, node: int, weight: Any, amount: Any) -> None:
    store(array, node * LANES, load(array, node * LANES) + amount * (_ONE - weight))
    store(array, (node + 1) * LANES, load(array, (node + 1) * LANES) + amount * weight)


@inlined
def _add_on_plane(plane: NDArray, row: int, down: Any, column: int, across: Any, amount: Any) -> None:
    node = row * plane.shape[1] + column
    _add_on_line(plane, node, across, amount * (_ONE - down))
    _add_on_line(plane, node + plane.shape[1], across, amount * down)


@kernel
def sample(places: NDArray, planes: tuple, time: int, features: NDArray, level: int) -> None:
    """Fills this level's columns of `features`. `time` is a row of the time planes."""
    xy, xz, yz, xt, yt, zt = planes
    xs, ys, zs = xt.shape[1], yt.shape[1], zt.shape[1]
    for point in range(len(places)):
        (i, u), (j, v), (k, w) = _cell(places[point, 0], xs), _cell(places[point, 1], ys), _cell(places[point, 2], zs)
        still = _on_plane(xy, i, u, j, v)[0] * _on_plane(xz, i, u, k, w)[0] * _on_plane(yz, j, v, k, w)[0]
        moving = _on_line(xt, time * xs + i, u)[0] * _on_line(yt, time * ys + j, v)[0]
        moving *= _on_line(zt, time * zs + k, w)[0]
        store(features, point * features.shape[1] + level * LANES, still * moving)


@kernel
def sample_backward(
    places: NDArray, planes: tuple, time: int, grads: NDArray, level: int, plane_grads: tuple, place_grads: NDArray
) -> None:
    """`grads` are the features'. Adds to `plane_grads`, and to `place_grads` unless that is empty."""
    xy, xz, yz, xt, yt, zt = planes
    xy_grads, xz_grads, yz_grads, xt_grads, yt_grads, zt_grads = plane_grads
    xs, ys, zs = xt.shape[1], yt.shape[1], zt.shape[1]
    for point in range(len(places)):
        x, y, z = places[point, 0], places[point, 1], places[point, 2]
        (i, u), (j, v), (k, w) = _cell(x, xs), _cell(y, ys), _cell(z, zs)
        a, a_by_x, a_by_y = _on_plane(xy, i, u, j, v)
        b, b_by_x, b_by_z = _on_plane(xz, i, u, k, w)
        c, c_by_y, c_by_z = _on_plane(yz, j, v, k, w)
        d, d_by_x = _on_line(xt, time * xs + i, u)
        e, e_by_y = _on_line(yt, time * ys + j, v)
        f, f_by_z = _on_line(zt, time * zs + k, w)
        grad = load(grads, point * grads.shape[1] + level * LANES)
        to_still, to_moving = grad * d * e * f, grad * a * b * c
        to_a, to_b, to_c = to_still * b * c, to_still * a * c, to_still * a * b
        to_d, to_e, to_f = to_moving * e * f, to_moving * d * f, to_moving * d * e
        _add_on_plane(xy_grads, i, u, j, v, to_a)
        _add_on_plane(xz_grads, i, u, k, w, to_b)
        _add_on_plane(yz_grads, j, v, k, w, to_c)
        _add_on_line(xt_grads, time * xs + i, u, to_d)
        _add_on_line(yt_grads, time * ys + j, v, to_e)
        _add_on_line(zt_grads, time * zs + k, w, to_f)
        if len(place_grads):
            place_grads[point, 0] += (0 < x < 1) * (xs - 1) * reduce_sum(to_a * a_by_x + to_b * b_by_x + to_d * d_by_x)
            place_grads[point, 1] += (0 < y < 1) * (ys - 1) * reduce_sum(to_a * a_by_y + to_c * c_by_y + to_e * e_by_y)
            place_grads[point, 2] += (0 < z < 1) * (zs - 1) * reduce_sum(to_b * b_by_z + to_c * c_by_z + to_f * f_by_z)
