"""Converts between the decoder state's integer codes and splats.

Decoding uses only +, -, *, / and square roots, without fastmath, so that every platform gets the same bits.
"""

import itertools
import math
import os
from concurrent.futures import Executor

import numba
import numpy as np
from numpy.typing import NDArray

from volucap_gs.codec.decoder_state import DecoderState
from volucap_gs.codec.group import Grid
from volucap_gs.codec.layout import (
    ATTR_ONE,
    COLOUR,
    MIN_SIZE,
    NODE,
    NODE_ROTATION,
    OPACITY,
    ROTATION,
    ROTATION_ONE,
    SIZE,
)
from volucap_gs.geometry import quaternions, sh
from volucap_gs.scene.splats import Splats

THREADS = min(4, os.cpu_count() or 1)
_BATCH = 60
_MAX_CODE = 16_000  # half of int16, so that a coarse step cannot overshoot it
_MAX_LOGIT = 12.0
_LUMA, _ORANGE, _PURPLE = (1 / math.sqrt(squares) for squares in (3, 2, 6))

_product = numba.njit(inline="always")(quaternions.product_terms)


def _sphere_rule() -> NDArray:
    """[13, xyz + weight]: half of Lebedev's 26 points, exact for the product of two harmonics of a band."""
    weights = {1: 1 / 21, 2: 4 / 105, 3: 9 / 280}
    corners = [(point, sum(map(abs, point))) for point in itertools.product((-1, 0, 1), repeat=3) if point > (0, 0, 0)]
    return np.array([[*(part / math.sqrt(n) for part in point), 8 * math.pi * weights[n]] for point, n in corners])


_SPHERE_RULE = _sphere_rule()


def node_rotations(state: DecoderState) -> NDArray:
    """[nodes, 4] unit quaternions."""
    w, x, y, z = state.nodes[:, NODE_ROTATION].astype(np.float64).T
    w = np.where(state.nodes[:, NODE_ROTATION].any(1), w, 1)
    return np.stack([w, x, y, z], 1) / np.sqrt(w * w + x * x + y * y + z * z)[:, None]


def _sh_rotations(rotations: NDArray, degree: int) -> NDArray:
    """[nodes, coefficient above DC in the node's frame, coefficient of the same band on the stage]."""
    matrices = np.zeros((sh.coefficient_count(degree) - 1, 2 * degree + 1, len(rotations)))
    m = quaternions.rotation_terms(*rotations.T)
    for x, y, z, weight in _SPHERE_RULE if degree else ():
        own = weight * np.array(sh.directional_terms(x, y, z))
        rotated = np.array(sh.directional_terms(*(m[at] * x + m[at + 1] * y + m[at + 2] * z for at in (0, 3, 6))))
        for band in range(1, degree + 1):
            rows = slice(band * band - 1, band * (band + 2))
            matrices[rows, : 2 * band + 1] += own[rows, None, None] * rotated[rows]
    return np.ascontiguousarray(matrices.transpose(2, 0, 1), np.float32)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _decode_shapes(coords: NDArray, attrs: NDArray, grid: Grid, rotations: NDArray, out: tuple) -> None:
    means, log_scales, quats, opacity_logits = out
    for row in range(len(coords)):
        node = np.uint32(coords[row, NODE])
        for axis in range(3):
            means[row, axis] = grid.origin[axis] + coords[row, axis] * grid.unit
            size = MIN_SIZE + max(attrs[row, SIZE + axis], 0) / ATTR_ONE
            log_scales[row, axis] = grid.log_size + (size - 0.5 / size)
        x, y = attrs[row, ROTATION] / ROTATION_ONE, attrs[row, ROTATION + 1] / ROTATION_ONE
        z = attrs[row, ROTATION + 2] / ROTATION_ONE
        k = 2 / (1 + (x * x + y * y + z * z))
        of_node = rotations[node, 0], rotations[node, 1], rotations[node, 2], rotations[node, 3]
        quat = _product(of_node, (k - 1, k * x, k * y, k * z))
        quats[row, 0], quats[row, 1], quats[row, 2], quats[row, 3] = quat
        opacity_logits[row] = attrs[row, OPACITY] / ATTR_ONE


@numba.njit(nogil=True, cache=True)
def _decode_colours(coords: NDArray, attrs: NDArray, rows: NDArray, matrices: NDArray, colours: NDArray) -> None:
    """`rows` are sorted by node, so that a batch shares one SH rotation and the inner loops vectorize."""
    count, start = colours.shape[1], 0
    own, rotated = np.zeros((count, 3 * _BATCH), np.float32), np.zeros((count, 3 * _BATCH), np.float32)
    while start < len(rows):
        node, size = coords[rows[start], NODE], 0
        while size < _BATCH and start + size < len(rows) and coords[rows[start + size], NODE] == node:
            row, red = rows[start + size], np.uint32(3 * size)
            for k in range(count):
                luma = np.float32(attrs[row, np.uint32(COLOUR + k)]) * np.float32(_LUMA / ATTR_ONE)
                orange = np.float32(attrs[row, np.uint32(COLOUR + count + 2 * k)]) * np.float32(_ORANGE / ATTR_ONE)
                purple = np.float32(attrs[row, np.uint32(COLOUR + count + 2 * k + 1)]) * np.float32(_PURPLE / ATTR_ONE)
                own[k, red] = luma + purple + orange
                own[k, red + 1] = luma - purple - purple
                own[k, red + 2] = luma + purple - orange
            size += 1
        for k in range(count):
            band = int(math.sqrt(k))
            for at in range(3 * size):
                rotated[k, at] = 0
            for offset in range(2 * band + 1):
                source = np.uint32(band * band + offset)
                weight = matrices[node, source - 1, k - band * band] if band else np.float32(1)
                for at in range(3 * size):
                    rotated[k, at] += weight * own[source, at]
        for index in range(size):
            row = rows[start + index]
            for k in range(count):
                for channel in range(3):
                    colours[row, k, channel] = rotated[k, np.uint32(3 * index + channel)]
        start += size


def decode_splats(state: DecoderState, grid: Grid, sh_degree: int, pool: Executor) -> Splats:
    state.require_known_nodes()
    shapes = (3,), (4,), (), (sh.coefficient_count(sh_degree), 3)
    arrays = np.empty((state.count, 3)), *(np.empty((state.count, *shape), np.float32) for shape in shapes)
    rotations = node_rotations(state)
    sorting = pool.submit(np.argsort, state.coords[:, NODE], kind="stable")
    matrices, by_node = _sh_rotations(rotations, sh_degree), sorting.result().astype(np.uint32)

    def decode(rows: slice) -> None:
        coords, attrs = state.coords[rows], state.attrs[rows]
        _decode_shapes(coords, attrs, grid, rotations, tuple(each[rows] for each in arrays[:-1]))
        _decode_colours(state.coords, state.attrs, by_node[rows], matrices, arrays[-1])

    list(pool.map(decode, state.row_chunks()))
    return Splats(*arrays)


@numba.njit(inline="always")
def _code(value: float) -> int:
    return round(min(max(value, -_MAX_CODE), _MAX_CODE))


@numba.njit(nogil=True, cache=True, fastmath=True)
def _encode_rows(
    arrays: tuple, rows: NDArray, nodes: NDArray, log_size: float, rotations: NDArray, matrices: NDArray, attrs: NDArray
) -> None:
    log_scales, quats, opacity_logits, colours = arrays
    count = colours.shape[1]
    for index in range(len(rows)):
        row, node = rows[index], nodes[index]
        back = rotations[node, 0], -rotations[node, 1], -rotations[node, 2], -rotations[node, 3]
        w, x, y, z = _product(back, (quats[row, 0], quats[row, 1], quats[row, 2], quats[row, 3]))
        # q and -q are one rotation: stay near the current code, unless that nears the projection's pole.
        px, py = attrs[index, ROTATION] / ROTATION_ONE, attrs[index, ROTATION + 1] / ROTATION_ONE
        pz = attrs[index, ROTATION + 2] / ROTATION_ONE
        nearness = w * (1 - px**2 - py**2 - pz**2) + 2 * (x * px + y * py + z * pz)
        sign = math.copysign(1, w if abs(w) > 0.4 else nearness)
        for axis, part in enumerate((x, y, z)):
            attrs[index, ROTATION + axis] = _code(ROTATION_ONE * sign * part / (1 + sign * w))
            ratio = log_scales[row, axis] - log_size
            size = (ratio + math.sqrt(ratio * ratio + 2)) / 2
            attrs[index, SIZE + axis] = _code(ATTR_ONE * max(size - MIN_SIZE, 0))
        attrs[index, OPACITY] = _code(ATTR_ONE * min(max(opacity_logits[row], -_MAX_LOGIT), _MAX_LOGIT))
        for own in range(count):
            band = int(math.sqrt(own + 0.5))
            red = green = blue = 0.0
            for offset in range(2 * band + 1):
                weight, source = matrices[node, own - 1, offset] if band else 1.0, band * band + offset
                red += weight * colours[row, source, 0]
                green += weight * colours[row, source, 1]
                blue += weight * colours[row, source, 2]
            attrs[index, COLOUR + own] = _code(ATTR_ONE * _LUMA * (red + green + blue))
            attrs[index, COLOUR + count + 2 * own] = _code(ATTR_ONE * _ORANGE * (red - blue))
            attrs[index, COLOUR + count + 2 * own + 1] = _code(ATTR_ONE * _PURPLE * (red + blue - 2 * green))


def encode_attrs(
    splats: Splats, rows: NDArray, nodes: NDArray, current: NDArray, state: DecoderState, grid: Grid
) -> NDArray:
    """The finest codes of `rows`, in the frames of their `nodes`. `current` has their present codes."""
    rotations, attrs = node_rotations(state), current.copy()
    arrays = splats.log_scales, splats.quats_wxyz, splats.opacity_logits, splats.sh
    matrices = _sh_rotations(rotations, splats.sh_degree)
    _encode_rows(arrays, rows, np.ascontiguousarray(nodes, np.int64), grid.log_size, rotations, matrices, attrs)
    return attrs
