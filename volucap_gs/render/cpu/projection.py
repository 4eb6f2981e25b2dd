"""Projects 3D splats to coloured 2D ellipses, and the backward pass, 16 splats at a time."""

import math
from typing import NamedTuple

from numpy.typing import NDArray

from volucap_gs.geometry import quaternions
from volucap_gs.render.cpu.columns import (
    Lanes,
    Vector,
    column,
    cross,
    dot,
    mix,
    plus,
    put,
    times,
    vector,
)
from volucap_gs.render.cpu.kernel_pool import claim
from volucap_gs.render.cpu.shading import TERMS, shade, shade_backward
from volucap_gs.render.cpu.simd import (
    LANES,
    LOG2_E,
    absolute,
    any_lane,
    broadcast,
    exp,
    inlined,
    kernel,
    log2,
    maximum,
    minimum,
    sqrt,
    where,
)
from volucap_gs.render.cpu.simd_memory import aligned_floats, gather, load, scatter, store, store_some
from volucap_gs.render.gsplat_constants import JACOBIAN_MARGIN, MAX_SIGMAS, MIN_ALPHA, NEAR_PLANE

# A row of the ellipse table. A culled splat has zero reach, which is the half size of its bounding box.
U, V, CONIC_XX, CONIC_XY, CONIC_YY, OPACITY, RED, GREEN, BLUE, DEPTH, REACH_X, REACH_Y = range(12)
# At dy below the centre, the ellipse's middle is SHEAR * dy to the right. WAIST is half its width at the centre, and
# TIP the dy of its rightmost point.
SHEAR, WAIST, TIP, LOG2_OPACITY = range(12, 16)
ELLIPSE_WIDTH = LANES
# What blending hands back for a splat in a tile: the sums of s, s dx, s dy, s dx dx, s dx dy and s dy dy, where
# s = alpha * dloss/dalpha and (dx, dy) is the pixel's offset from the centre; then the colour's gradient.
SUMS_WIDTH = LANES  # nine are used

# The offset of each quantity in a thread's columns.
_MEAN, _LOG_SCALE, _QUAT, _LOGIT, _SH, _TERMS = 0, 3, 6, 10, 11, 59
_ELLIPSE = _TERMS + TERMS
_SUMS = _ELLIPSE + ELLIPSE_WIDTH
_COLUMNS = _SUMS + SUMS_WIDTH
_BATCH = 64 * LANES
_LEAST_SUM = 1e-37  # a gradient under it is none
LOG2_MIN_ALPHA = math.log2(MIN_ALPHA)

_rotation_terms = inlined(quaternions.rotation_terms)
_product_terms = inlined(quaternions.product_terms)


class SplatRows(NamedTuple):
    """Parameters or their gradients, each as [N, columns] float32."""

    means: NDArray
    log_scales: NDArray
    quats_wxyz: NDArray
    opacity_logits: NDArray
    sh_dc: NDArray
    sh_rest: NDArray


class Pinhole(NamedTuple):
    right: tuple[float, float, float]
    down: tuple[float, float, float]
    forward: tuple[float, float, float]
    centre: tuple[float, float, float]
    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int
    blur_px2: float


class _Footprint(NamedTuple):
    ray: Vector  # from the camera, in world axes
    depth: Lanes
    slope: tuple  # x/z and y/z
    clamped_slope: tuple  # the same, clamped for the Jacobian
    quat: tuple
    inverse_quat_length: Lanes
    axes: tuple  # the three scaled axes in the world
    u_row: Vector  # the Jacobian's rows: pixels for each unit in the world
    v_row: Vector
    u_spans: Vector  # pixels along each axis
    v_spans: Vector


@inlined
def _gather_splats(splats: SplatRows, first: int, columns: NDArray) -> None:
    gather(splats.means, first, 3, columns, _MEAN)
    gather(splats.log_scales, first, 3, columns, _LOG_SCALE)
    gather(splats.quats_wxyz, first, 4, columns, _QUAT)
    gather(splats.opacity_logits, first, 1, columns, _LOGIT)
    gather(splats.sh_dc, first, 3, columns, _SH)
    if splats.sh_rest.shape[1] == 9:
        gather(splats.sh_rest, first, 9, columns, _SH + 3)
    elif splats.sh_rest.shape[1] == 24:
        gather(splats.sh_rest, first, 24, columns, _SH + 3)
    elif splats.sh_rest.shape[1] == 45:
        gather(splats.sh_rest, first, 45, columns, _SH + 3)


@inlined
def _scatter_splats(columns: NDArray, splats: SplatRows, first: int) -> None:
    scatter(splats.means, first, 3, columns, _MEAN)
    scatter(splats.log_scales, first, 3, columns, _LOG_SCALE)
    scatter(splats.quats_wxyz, first, 4, columns, _QUAT)
    scatter(splats.opacity_logits, first, 1, columns, _LOGIT)
    scatter(splats.sh_dc, first, 3, columns, _SH)
    if splats.sh_rest.shape[1] == 9:
        scatter(splats.sh_rest, first, 9, columns, _SH + 3)
    elif splats.sh_rest.shape[1] == 24:
        scatter(splats.sh_rest, first, 24, columns, _SH + 3)
    elif splats.sh_rest.shape[1] == 45:
        scatter(splats.sh_rest, first, 45, columns, _SH + 3)


@inlined
def _clear_rows(splats: SplatRows, first: int) -> None:
    for part in splats:
        for at in range(first * part.shape[1], (first + LANES) * part.shape[1], LANES):
            store_some(part, at, part.size - at, broadcast(0.0))


@inlined
def _clamp_slope(slope: Lanes, focal: float, centre: float, size: int) -> Lanes:
    margin = JACOBIAN_MARGIN * size
    return minimum(maximum(slope, (-margin - centre) / focal), (size + margin - centre) / focal)


@inlined
def _footprint(columns: NDArray, camera: Pinhole) -> _Footprint:
    ray = plus(vector(columns, _MEAN), times(camera.centre, -1.0))
    depth = dot(ray, camera.forward)
    inv_z = 1.0 / maximum(depth, NEAR_PLANE)
    slope = dot(ray, camera.right) * inv_z, dot(ray, camera.down) * inv_z
    clamped = (
        _clamp_slope(slope[0], camera.fx, camera.cx, camera.width),
        _clamp_slope(slope[1], camera.fy, camera.cy, camera.height),
    )
    u_row = times(mix(camera.right, broadcast(1.0), camera.forward, -clamped[0]), camera.fx * inv_z)
    v_row = times(mix(camera.down, broadcast(1.0), camera.forward, -clamped[1]), camera.fy * inv_z)

    w, xyz = column(columns, _QUAT), vector(columns, _QUAT + 1)
    inverse_length = 1.0 / sqrt(maximum(w * w + dot(xyz, xyz), 1e-24))
    quat = (w * inverse_length, *times(xyz, inverse_length))
    r = _rotation_terms(*quat)
    log_scale = vector(columns, _LOG_SCALE)
    axes = (
        times((r[0], r[3], r[6]), exp(log_scale[0])),
        times((r[1], r[4], r[7]), exp(log_scale[1])),
        times((r[2], r[5], r[8]), exp(log_scale[2])),
    )
    u_spans = dot(u_row, axes[0]), dot(u_row, axes[1]), dot(u_row, axes[2])
    v_spans = dot(v_row, axes[0]), dot(v_row, axes[1]), dot(v_row, axes[2])
    return _Footprint(ray, depth, slope, clamped, quat, inverse_length, axes, u_row, v_row, u_spans, v_spans)


@kernel
def project(counter: NDArray, splats: SplatRows, camera: Pinhole, term_count: int, ellipses: NDArray) -> None:
    columns = aligned_floats(_COLUMNS * LANES)
    while True:
        start = claim(counter) * _BATCH
        if start >= len(ellipses):
            return
        for first in range(start, min(start + _BATCH, len(ellipses)), LANES):
            _gather_splats(splats, first, columns)
            f = _footprint(columns, camera)
            xx, yy = dot(f.u_spans, f.u_spans) + camera.blur_px2, dot(f.v_spans, f.v_spans) + camera.blur_px2
            xy = dot(f.u_spans, f.v_spans)
            determinant = xx * yy - xy * xy
            inverse = 1.0 / determinant
            opacity = 1.0 / (1.0 + exp(-column(columns, _LOGIT)))
            log_opacity = log2(opacity)
            sigmas = minimum(sqrt(maximum(log_opacity - LOG2_MIN_ALPHA, 0.0) * (2 / LOG2_E)), MAX_SIGMAS)
            reach_x, reach_y = sigmas * sqrt(xx), sigmas * sqrt(yy)
            u, v = camera.fx * f.slope[0] + camera.cx, camera.fy * f.slope[1] + camera.cy
            # Written so that a NaN anywhere culls the splat.
            visible = (f.depth > NEAR_PLANE) & (determinant > 0.0) & (determinant < 1e30)
            visible = visible & (u + reach_x > 0.0) & (u - reach_x < camera.width)
            visible = visible & (v + reach_y > 0.0) & (v - reach_y < camera.height)
            put(columns, _ELLIPSE + U, (u, v, yy * inverse, -xy * inverse, xx * inverse, opacity))
            put(columns, _ELLIPSE + RED, shade(columns, _SH, _TERMS, term_count, f.ray))
            put(columns, _ELLIPSE + DEPTH, (f.depth, where(visible, reach_x, 0.0), where(visible, reach_y, 0.0)))
            put(columns, _ELLIPSE + SHEAR, (xy / yy, sigmas * sqrt(determinant / yy), reach_x * xy / xx, log_opacity))
            scatter(ellipses, first, ELLIPSE_WIDTH, columns, _ELLIPSE)


@inlined
def _shape_backward(columns: NDArray, f: _Footprint, camera: Pinhole) -> tuple:
    """Puts the gradients of scales and rotation in `columns`; returns those of the mean and of the 2D centre."""
    a, b, c = vector(columns, _ELLIPSE + CONIC_XX)
    sx, sy = column(columns, _SUMS + 1), column(columns, _SUMS + 2)
    sxx, sxy, syy = vector(columns, _SUMS + 3)
    u_grad, v_grad = a * sx + b * sy, b * sx + c * sy
    # Twice the covariance's gradient: conic @ second moments @ conic.
    gxx = a * a * sxx + 2.0 * a * b * sxy + b * b * syy
    gxy = a * b * sxx + (a * c + b * b) * sxy + b * c * syy
    gyy = b * b * sxx + 2.0 * b * c * sxy + c * c * syy
    gu, gv = mix(f.u_spans, gxx, f.v_spans, gxy), mix(f.u_spans, gxy, f.v_spans, gyy)
    scale_grad = (
        gu[0] * f.u_spans[0] + gv[0] * f.v_spans[0],
        gu[1] * f.u_spans[1] + gv[1] * f.v_spans[1],
        gu[2] * f.u_spans[2] + gv[2] * f.v_spans[2],
    )
    put(columns, _LOG_SCALE, scale_grad)

    u_row_grad = plus(mix(f.axes[0], gu[0], f.axes[1], gu[1]), times(f.axes[2], gu[2]))
    v_row_grad = plus(mix(f.axes[0], gv[0], f.axes[1], gv[1]), times(f.axes[2], gv[2]))
    torque = plus(cross(u_row_grad, f.u_row), cross(v_row_grad, f.v_row))
    put(columns, _QUAT, _product_terms((broadcast(0.0), *times(torque, 2.0 * f.inverse_quat_length)), f.quat))

    inv_z = 1.0 / maximum(f.depth, NEAR_PLANE)
    x_free, y_free = absolute(f.slope[0] - f.clamped_slope[0]) < 1e-9, absolute(f.slope[1] - f.clamped_slope[1]) < 1e-9
    x_grad = camera.fx * inv_z * (u_grad - where(x_free, dot(u_row_grad, camera.forward) * inv_z, 0.0))
    y_grad = camera.fy * inv_z * (v_grad - where(y_free, dot(v_row_grad, camera.forward) * inv_z, 0.0))
    z_grad = -x_grad * f.slope[0] - y_grad * f.slope[1] - (scale_grad[0] + scale_grad[1] + scale_grad[2]) * inv_z
    return plus(mix(camera.right, x_grad, camera.down, y_grad), times(camera.forward, z_grad)), u_grad, v_grad


@kernel
def project_backward(
    counter: NDArray,
    splats: SplatRows,
    camera: Pinhole,
    term_count: int,
    ellipses: NDArray,
    first_slots: NDArray,
    sums: NDArray,
    grads: SplatRows,
    centre_grads: NDArray,
) -> None:
    columns, totals = aligned_floats(_COLUMNS * LANES), aligned_floats(SUMS_WIDTH * LANES)
    while True:
        start = claim(counter) * _BATCH
        if start >= len(ellipses):
            return
        for first in range(start, min(start + _BATCH, len(ellipses)), LANES):
            sizes = broadcast(0.0)
            for lane in range(LANES):
                total, splat = broadcast(0.0), min(first + lane, len(ellipses) - 1)
                for slot in range(first_slots[splat], first_slots[splat + 1]):
                    total += load(sums, slot * SUMS_WIDTH)
                store(totals, lane * SUMS_WIDTH, total)
                sizes += absolute(total)
            if not any_lane(where(sizes < _LEAST_SUM, 0.0, 1.0) > 0.0):  # all are hidden, or in tiles that are left out
                _clear_rows(grads, first)
                continue
            _gather_splats(splats, first, columns)
            gather(ellipses, first, ELLIPSE_WIDTH, columns, _ELLIPSE)
            gather(totals, 0, SUMS_WIDTH, columns, _SUMS)

            f = _footprint(columns, camera)
            mean_grad, u_grad, v_grad = _shape_backward(columns, f, camera)
            colour, grad = vector(columns, _ELLIPSE + RED), vector(columns, _SUMS + 6)
            colour_grad = (
                where(colour[0] > 0.0, grad[0], 0.0),
                where(colour[1] > 0.0, grad[1], 0.0),
                where(colour[2] > 0.0, grad[2], 0.0),
            )
            put(columns, _MEAN, plus(mean_grad, shade_backward(columns, _SH, _TERMS, term_count, f.ray, colour_grad)))
            put(columns, _LOGIT, (column(columns, _SUMS) * (1.0 - column(columns, _ELLIPSE + OPACITY)),))
            put(columns, _ELLIPSE + U, (u_grad, v_grad))

            _scatter_splats(columns, grads, first)
            scatter(centre_grads, first, 2, columns, _ELLIPSE + U)
