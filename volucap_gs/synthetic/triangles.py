"""A depth-buffered triangle renderer: 4x4 samples a pixel decide what is seen, and 2x2 decide its colour.

Triangles are a centimetre across and metres away, so straight edges and linear interpolation between their projected
corners are exact to a small part of a pixel, through a distorting lens too.
"""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from volucap_gs.synthetic.colour import to_srgb
from volucap_gs.synthetic.loft import LEVELS, WHITE

SAMPLES = 4  # along each side of a pixel
BAND_ROWS = 16  # pixel rows drawn at a time, which keeps the sample buffers small at any resolution
TEXEL_PIXELS = 0.6  # the size of the texels that are read; larger blurs, smaller aliases
EMPTY = -1
SRGB_STEPS = 8191
SRGB_FROM_LINEAR = to_srgb(np.linspace(0, 1, SRGB_STEPS + 1))
X, Y, DEPTH, U, V, RED, GREEN, BLUE, SHINE = range(9)  # a vertex's columns; x and y in pixels

Colour = tuple[float, float, float]


@numba.njit(nogil=True, cache=True, fastmath=True)
def draw_triangles(rgba: NDArray, vertices: NDArray, triangles: NDArray, texels: NDArray, layout: NDArray) -> None:
    """Writes straight sRGB and coverage into the pixels of `rgba` that a triangle touches."""
    height, width = rgba.shape[:2]
    facing, boxes, levels = _set_up(vertices, triangles, layout, width, height)
    depths = np.empty((BAND_ROWS * SAMPLES, width * SAMPLES), np.float32)
    nearest = np.empty(depths.shape, np.int32)
    for top in range(0, height, BAND_ROWS):
        first_row, end_row = top * SAMPLES, min(top + BAND_ROWS, height) * SAMPLES
        in_band = [index for index in facing if boxes[index, 1] < end_row and boxes[index, 3] > first_row]
        left, right = width, 0
        for index in in_band:
            left, right = min(left, boxes[index, 0] // SAMPLES), max(right, (boxes[index, 2] - 1) // SAMPLES + 1)
        for row in range(len(depths)):
            depths[row, left * SAMPLES : right * SAMPLES] = 1e30
            nearest[row, left * SAMPLES : right * SAMPLES] = EMPTY
        for index in in_band:
            _cover(depths, nearest, first_row, end_row, vertices, triangles, boxes, index)
        for row in range(top, end_row // SAMPLES):
            _resolve_row(
                rgba, row, left, right, nearest[(row - top) * SAMPLES :], vertices, triangles, levels, texels, layout
            )


@numba.njit(inline="always")
def _edges(table: NDArray, a: int, b: int, c: int, x: int, y: int) -> tuple[float, float, float, float]:
    return table[b, x] - table[a, x], table[b, y] - table[a, y], table[c, x] - table[a, x], table[c, y] - table[a, y]


@numba.njit(nogil=True, cache=True, fastmath=True)
def _set_up(
    vertices: NDArray, triangles: NDArray, layout: NDArray, width: int, height: int
) -> tuple[NDArray, NDArray, NDArray]:
    """The triangles that face the camera; each triangle's box in samples; and its texture level."""
    facing, count = np.empty(len(triangles), np.int32), 0
    boxes, levels = np.empty((len(triangles), 4), np.int32), np.empty(len(triangles))
    for index in range(len(triangles)):
        a, b, c, part = triangles[index, 0], triangles[index, 1], triangles[index, 2], triangles[index, 3]
        bx, by, cx, cy = _edges(vertices, a, b, c, X, Y)
        area = by * cx - bx * cy
        if area < 1e-12:
            continue
        for axis, size in ((X, width), (Y, height)):
            corners = vertices[a, axis], vertices[b, axis], vertices[c, axis]
            boxes[index, axis] = max(math.ceil(min(corners) * SAMPLES - 0.5), 0)
            boxes[index, axis + 2] = min(math.floor(max(corners) * SAMPLES + 0.5), size * SAMPLES)
        if boxes[index, 0] < boxes[index, 2] and boxes[index, 1] < boxes[index, 3]:
            bu, bv, cu, cv = _edges(vertices, a, b, c, U, V)
            texel_area = abs(bu * cv - bv * cu) * layout[part, 0, 1] * layout[part, 0, 2]
            levels[index] = min(max(0.5 * math.log2(TEXEL_PIXELS**2 * texel_area / area), 0.0), LEVELS - 1.001)
            facing[count] = index
            count += 1
    return facing[:count], boxes, levels


@numba.njit(inline="always")
def _cover(
    depths: NDArray,
    nearest: NDArray,
    first_row: int,
    end_row: int,
    vertices: NDArray,
    triangles: NDArray,
    boxes: NDArray,
    index: int,
) -> None:
    """Claims the band's samples in which this triangle is the nearest so far."""
    a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
    bx, by, cx, cy = _edges(vertices, a, b, c, X, Y)
    per_area = 1 / (bx * cy - by * cx)
    a_x, a_y, a_depth = vertices[a, X], vertices[a, Y], vertices[a, DEPTH]
    b_depth, c_depth = vertices[b, DEPTH] - a_depth, vertices[c, DEPTH] - a_depth
    for row in range(max(boxes[index, 1], first_row), min(boxes[index, 3], end_row)):
        y = (row + 0.5) / SAMPLES - a_y
        for column in range(boxes[index, 0], boxes[index, 2]):
            x = (column + 0.5) / SAMPLES - a_x
            beta, gamma = (x * cy - y * cx) * per_area, (y * bx - x * by) * per_area
            if min(beta, gamma, 1 - beta - gamma) > -1e-9:
                depth = a_depth + beta * b_depth + gamma * c_depth
                if depth < depths[row - first_row, column]:
                    depths[row - first_row, column] = depth
                    nearest[row - first_row, column] = index


@numba.njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _resolve_row(
    rgba: NDArray,
    row: int,
    left: int,
    right: int,
    nearest: NDArray,
    vertices: NDArray,
    triangles: NDArray,
    levels: NDArray,
    texels: NDArray,
    layout: NDArray,
) -> None:
    for column in range(left, right):
        red, green, blue, covered = 0.0, 0.0, 0.0, 0
        for quarter in range(4):
            top, start = quarter // 2 * 2, column * SAMPLES + quarter % 2 * 2
            seen = nearest[top, start], nearest[top, start + 1], nearest[top + 1, start], nearest[top + 1, start + 1]
            if max(seen) == EMPTY:
                continue
            # Four samples of one part share a colour, taken at their middle; at an outline each gets its own.
            shared = min(seen) != EMPTY and triangles[min(seen), 3] == triangles[max(seen), 3]
            weight, inset = (4, 1.0) if shared else (1, 0.5)
            for sample in range(4 // weight):
                index = seen[sample]
                if index != EMPTY:
                    x, y = (start + sample % 2 + inset) / SAMPLES, row + (top + sample // 2 + inset) / SAMPLES
                    r, g, b = _colour(x, y, vertices, triangles, index, levels[index], texels, layout)
                    red, green, blue = red + weight * r, green + weight * g, blue + weight * b
                    covered += weight
        if covered:
            for channel, light in enumerate((red, green, blue)):
                step = int(min(max(light / covered, 0.0), 1.0) * SRGB_STEPS + 0.5)
                rgba[row, column, channel] = SRGB_FROM_LINEAR[step]
            rgba[row, column, 3] = int(255 * covered / SAMPLES**2 + 0.5)


@numba.njit(inline="always")
def _colour(
    x: float,
    y: float,
    vertices: NDArray,
    triangles: NDArray,
    index: int,
    level: float,
    texels: NDArray,
    layout: NDArray,
) -> Colour:
    a, b, c, part = triangles[index, 0], triangles[index, 1], triangles[index, 2], triangles[index, 3]
    bx, by, cx, cy = _edges(vertices, a, b, c, X, Y)
    x, y, per_area = x - vertices[a, X], y - vertices[a, Y], 1 / (bx * cy - by * cx)
    # The point may lie just outside the triangle, which for a sliver is far outside in barycentric terms.
    beta = min(max((x * cy - y * cx) * per_area, -1.0), 2.0)
    gamma = min(max((y * bx - x * by) * per_area, -1.0), 2.0)

    def blended(column: int) -> float:
        return (1 - beta - gamma) * vertices[a, column] + beta * vertices[b, column] + gamma * vertices[c, column]

    u, v, shine = blended(U), blended(V), blended(SHINE)
    finer = int(level)
    red, green, blue = 0.0, 0.0, 0.0
    for each, level_weight in ((finer, finer + 1 - level), (finer + 1, level - finer)):
        first, width, height = layout[part, each, 0], layout[part, each, 1], layout[part, each, 2]
        across, up = min(max(u * width - 0.5, 0.0), width - 1.001), min(max(v * height - 0.5, 0.0), height - 1.001)
        corner = first + int(up) * width + int(across)
        across, up = across - int(across), up - int(up)
        for texel, weight in (
            (corner, (1 - across) * (1 - up)),
            (corner + 1, across * (1 - up)),
            (corner + width, (1 - across) * up),
            (corner + width + 1, across * up),
        ):
            weight *= level_weight / WHITE
            red += weight * texels[texel, 0]
            green += weight * texels[texel, 1]
            blue += weight * texels[texel, 2]
    return red * blended(RED) + shine, green * blended(GREEN) + shine, blue * blended(BLUE) + shine
