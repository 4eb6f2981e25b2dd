"""From a table's whole numbers to splats, and back.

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
    COLOUR,
    LOOK_ONE,
    NODE,
    NODE_TURN,
    OPACITY,
    ROTATION,
    ROTATION_ONE,
    SIZE,
    SMALLEST_SIZE,
)
from volucap_gs.geometry import quaternions, sh
from volucap_gs.scene.splats import Splats

THREADS = min(4, os.cpu_count() or 1)
_BATCH = 60
_LARGEST_CODE = 16_000  # half of int16, so that a coarse step cannot overshoot it
_LARGEST_LOGIT = 12.0
_LUMA, _ORANGE, _PURPLE = (1 / math.sqrt(squares) for squares in (3, 2, 6))

_product = numba.njit(inline="always")(quaternions.product_terms)


def _sphere_rule() -> NDArray:
    """[13, xyz + weight]: half of Lebedev's 26 points, exact for the product of two harmonics of a band."""
    weights = {1: 1 / 21, 2: 4 / 105, 3: 9 / 280}
    corners = [(point, sum(map(abs, point))) for point in itertools.product((-1, 0, 1), repeat=3) if point > (0, 0, 0)]
    return np.array([[*(part / math.sqrt(n) for part in point), 8 * math.pi * weights[n]] for point, n in corners])


_SPHERE_RULE = _sphere_rule()


def node_turns(table: DecoderState) -> NDArray:
    """[nodes, 4] unit quaternions."""
    w, x, y, z = table.nodes[:, NODE_TURN].astype(np.float64).T
    w = np.where(table.nodes[:, NODE_TURN].any(1), w, 1)
    return np.stack([w, x, y, z], 1) / np.sqrt(w * w + x * x + y * y + z * z)[:, None]


def _sh_turns(turns: NDArray, degree: int) -> NDArray:
    """[nodes, coefficient above DC in the node's frame, coefficient of the same band on the stage]."""
    mixes = np.zeros((sh.coefficient_count(degree) - 1, 2 * degree + 1, len(turns)))
    m = quaternions.rotation_terms(*turns.T)
    for x, y, z, weight in _SPHERE_RULE if degree else ():
        own = weight * np.array(sh.directional_terms(x, y, z))
        turned = np.array(sh.directional_terms(*(m[at] * x + m[at + 1] * y + m[at + 2] * z for at in (0, 3, 6))))
        for band in range(1, degree + 1):
            rows = slice(band * band - 1, band * (band + 2))
            mixes[rows, : 2 * band + 1] += own[rows, None, None] * turned[rows]
    return np.ascontiguousarray(mixes.transpose(2, 0, 1), np.float32)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _decode_shapes(places: NDArray, looks: NDArray, grid: Grid, turns: NDArray, out: tuple) -> None:
    means, log_scales, quats, opacity_logits = out
    for row in range(len(places)):
        node = np.uint32(places[row, NODE])
        for axis in range(3):
            means[row, axis] = grid.origin[axis] + places[row, axis] * grid.unit
            size = SMALLEST_SIZE + max(looks[row, SIZE + axis], 0) / LOOK_ONE
            log_scales[row, axis] = grid.log_size + (size - 0.5 / size)
        x, y = looks[row, ROTATION] / ROTATION_ONE, looks[row, ROTATION + 1] / ROTATION_ONE
        z = looks[row, ROTATION + 2] / ROTATION_ONE
        k = 2 / (1 + (x * x + y * y + z * z))
        quat = _product((turns[node, 0], turns[node, 1], turns[node, 2], turns[node, 3]), (k - 1, k * x, k * y, k * z))
        quats[row, 0], quats[row, 1], quats[row, 2], quats[row, 3] = quat
        opacity_logits[row] = looks[row, OPACITY] / LOOK_ONE


@numba.njit(nogil=True, cache=True)
def _decode_colours(places: NDArray, looks: NDArray, rows: NDArray, mixes: NDArray, colours: NDArray) -> None:
    """`rows` come node by node, so that a batch shares its mix and the inner loops run in vectors."""
    count, start = colours.shape[1], 0
    own, turned = np.zeros((count, 3 * _BATCH), np.float32), np.zeros((count, 3 * _BATCH), np.float32)
    while start < len(rows):
        node, size = places[rows[start], NODE], 0
        while size < _BATCH and start + size < len(rows) and places[rows[start + size], NODE] == node:
            row, red = rows[start + size], np.uint32(3 * size)
            for k in range(count):
                grey = np.float32(looks[row, np.uint32(COLOUR + k)]) * np.float32(_LUMA / LOOK_ONE)
                warm = np.float32(looks[row, np.uint32(COLOUR + count + 2 * k)]) * np.float32(_ORANGE / LOOK_ONE)
                pink = np.float32(looks[row, np.uint32(COLOUR + count + 2 * k + 1)]) * np.float32(_PURPLE / LOOK_ONE)
                own[k, red] = grey + pink + warm
                own[k, red + 1] = grey - pink - pink
                own[k, red + 2] = grey + pink - warm
            size += 1
        for k in range(count):
            band = int(math.sqrt(k))
            for at in range(3 * size):
                turned[k, at] = 0
            for offset in range(2 * band + 1):
                source = np.uint32(band * band + offset)
                share = mixes[node, source - 1, k - band * band] if band else np.float32(1)
                for at in range(3 * size):
                    turned[k, at] += share * own[source, at]
        for index in range(size):
            row = rows[start + index]
            for k in range(count):
                for channel in range(3):
                    colours[row, k, channel] = turned[k, np.uint32(3 * index + channel)]
        start += size


def splats_of(table: DecoderState, grid: Grid, sh_degree: int, pool: Executor) -> Splats:
    table.require_known_nodes()
    shapes = (3,), (4,), (), (sh.coefficient_count(sh_degree), 3)
    arrays = np.empty((table.count, 3)), *(np.empty((table.count, *shape), np.float32) for shape in shapes)
    turns = node_turns(table)
    sorting = pool.submit(np.argsort, table.places[:, NODE], kind="stable")
    mixes, by_node = _sh_turns(turns, sh_degree), sorting.result().astype(np.uint32)

    def decode(rows: slice) -> None:
        places, looks = table.places[rows], table.looks[rows]
        _decode_shapes(places, looks, grid, turns, tuple(each[rows] for each in arrays[:-1]))
        _decode_colours(table.places, table.looks, by_node[rows], mixes, arrays[-1])

    list(pool.map(decode, table.stretches()))
    return Splats(*arrays)


@numba.njit(inline="always")
def _code(value: float) -> int:
    return round(min(max(value, -_LARGEST_CODE), _LARGEST_CODE))


@numba.njit(nogil=True, cache=True, fastmath=True)
def _encode_rows(
    arrays: tuple, rows: NDArray, nodes: NDArray, log_size: float, turns: NDArray, mixes: NDArray, looks: NDArray
) -> None:
    log_scales, quats, opacity_logits, colours = arrays
    count = colours.shape[1]
    for index in range(len(rows)):
        row, node = rows[index], nodes[index]
        back = turns[node, 0], -turns[node, 1], -turns[node, 2], -turns[node, 3]
        w, x, y, z = _product(back, (quats[row, 0], quats[row, 1], quats[row, 2], quats[row, 3]))
        # q and -q are one rotation: stay near the code that the splat has, unless that leads towards the pole.
        held = (
            looks[index, ROTATION] / ROTATION_ONE,
            looks[index, ROTATION + 1] / ROTATION_ONE,
            looks[index, ROTATION + 2] / ROTATION_ONE,
        )
        nearness = w * (1 - held[0] ** 2 - held[1] ** 2 - held[2] ** 2) + 2 * (x * held[0] + y * held[1] + z * held[2])
        sign = math.copysign(1, w if abs(w) > 0.4 else nearness)
        for axis, part in enumerate((x, y, z)):
            looks[index, ROTATION + axis] = _code(ROTATION_ONE * sign * part / (1 + sign * w))
            ratio = log_scales[row, axis] - log_size
            size = (ratio + math.sqrt(ratio * ratio + 2)) / 2
            looks[index, SIZE + axis] = _code(LOOK_ONE * max(size - SMALLEST_SIZE, 0))
        looks[index, OPACITY] = _code(LOOK_ONE * min(max(opacity_logits[row], -_LARGEST_LOGIT), _LARGEST_LOGIT))
        for own in range(count):
            band = int(math.sqrt(own + 0.5))
            red = green = blue = 0.0
            for offset in range(2 * band + 1):
                share, source = mixes[node, own - 1, offset] if band else 1.0, band * band + offset
                red += share * colours[row, source, 0]
                green += share * colours[row, source, 1]
                blue += share * colours[row, source, 2]
            looks[index, COLOUR + own] = _code(LOOK_ONE * _LUMA * (red + green + blue))
            looks[index, COLOUR + count + 2 * own] = _code(LOOK_ONE * _ORANGE * (red - blue))
            looks[index, COLOUR + count + 2 * own + 1] = _code(LOOK_ONE * _PURPLE * (red + blue - 2 * green))


def looks_of(splats: Splats, rows: NDArray, nodes: NDArray, held: NDArray, table: DecoderState, grid: Grid) -> NDArray:
    """The exact codes of `rows`, in the frames of their `nodes`. `held` has their codes so far."""
    turns, looks = node_turns(table), held.copy()
    arrays = splats.log_scales, splats.quats_wxyz, splats.opacity_logits, splats.sh
    mixes = _sh_turns(turns, splats.sh_degree)
    _encode_rows(arrays, rows, np.ascontiguousarray(nodes, np.int64), grid.log_size, turns, mixes, looks)
    return looks
