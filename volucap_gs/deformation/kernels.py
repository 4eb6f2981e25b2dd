"""A whole field on the CPU, a block of points at a time, so that features never leave the cache.

`sampling.py` holds the torch twin. The time planes come cut to the rows that are wanted, and the places in as many
equal groups. numba's cache does not notice edits to `planes.py`: delete `__pycache__` after one.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.deformation.planes import inlined, kernel, sample, sample_backward
from volucap_gs.render.cpu.simd import LANES, broadcast, maximum, where
from volucap_gs.render.cpu.simd_memory import load, store

_BLOCK = 64  # points


class Network(NamedTuple):
    """The MLP's arrays, or their gradients: float32, in C order."""

    weights: NDArray  # [features, hidden]
    biases: NDArray  # [hidden]
    heads: NDArray  # [outputs, hidden]; at most LANES outputs


class _Block(NamedTuple):
    """Room for one block's values, or their gradients."""

    features: NDArray
    hidden: NDArray
    outputs: NDArray

    @classmethod
    def fitting(cls, network: Network) -> Self:
        return cls(*(_aligned(np.zeros((_BLOCK, width), np.float32)) for width in (*network.weights.shape, LANES)))


def _aligned(array: NDArray) -> NDArray:
    """A copy whose vectors each lie in one cache line."""
    room = np.empty(array.size + LANES, np.float32)
    copy = room[-room.ctypes.data // room.itemsize % LANES :][: array.size].reshape(array.shape)
    copy[:] = array
    return copy


def _padded(heads: NDArray) -> NDArray:
    return _aligned(np.pad(heads, ((0, LANES - len(heads)), (0, 0))))


def forward(places: NDArray, levels: tuple, network: Network) -> NDArray:
    """[outputs, N]"""
    outputs = np.empty((len(network.heads), len(places)), np.float32)
    _forward(places, levels, network, _aligned(_padded(network.heads).T), _Block.fitting(network), outputs)
    return outputs


def backward(
    places: NDArray, levels: tuple, network: Network, grads: NDArray, level_sums: tuple, sums: Network, moves: NDArray
) -> None:
    """`grads` are the outputs'. Adds the gradients to `level_sums`, `sums` and, unless it is empty, `moves`."""
    wide_sums, blocks = sums._replace(heads=_padded(sums.heads)), (_Block.fitting(network), _Block.fitting(network))
    _backward(places, levels, network, _aligned(network.weights.T), grads, *blocks, level_sums, wide_sums, moves)
    sums.heads[:] = wide_sums.heads[: len(sums.heads)]


@inlined
def _add_to(array: NDArray, index: int, amount: Any) -> None:
    store(array, index, load(array, index) + amount)


@inlined
def _clear(array: NDArray) -> None:
    for index in range(0, array.size, LANES):
        store(array, index, 0.0)


@kernel
def _add_product(left: NDArray, right: NDArray, result: NDArray) -> None:
    """`result += left @ right`. Rows come in fours, and the columns of `right` in whole vectors."""
    width = right.shape[1]
    for fours in range(len(left) // 4):
        row = 4 * fours
        for column in range(0, width, LANES):
            a = b = c = d = broadcast(0.0)
            for inner in range(len(right)):
                values = load(right, inner * width + column)
                a, b = a + values * left[row, inner], b + values * left[row + 1, inner]
                c, d = c + values * left[row + 2, inner], d + values * left[row + 3, inner]
            _add_to(result, row * width + column, a)
            _add_to(result, (row + 1) * width + column, b)
            _add_to(result, (row + 2) * width + column, c)
            _add_to(result, (row + 3) * width + column, d)


@kernel
def _fill_hidden(places: NDArray, levels: tuple, time: int, network: Network, block: _Block) -> None:
    features, hidden, _ = block
    for level in range(len(levels)):
        sample(places, levels[level], time, features, level)
    for point in range(_BLOCK):
        for column in range(0, hidden.shape[1], LANES):
            store(hidden, point * hidden.shape[1] + column, load(network.biases, column))
    _add_product(features, network.weights, hidden)
    for index in range(0, hidden.size, LANES):
        store(hidden, index, maximum(load(hidden, index), 0.0))


@kernel
def _forward(places: NDArray, levels: tuple, network: Network, heads: NDArray, block: _Block, outputs: NDArray) -> None:
    times = len(levels[0][3])
    group = len(places) // times
    for time in range(times):
        for start in range(time * group, (time + 1) * group, _BLOCK):
            end = min(start + _BLOCK, (time + 1) * group)
            _fill_hidden(places[start:end], levels, time, network, block)
            _clear(block.outputs)
            _add_product(block.hidden, heads, block.outputs)
            for output in range(len(outputs)):
                for point in range(end - start):
                    outputs[output, np.uintp(start + point)] = block.outputs[point, output]


@kernel
def _backward(
    places: NDArray,
    levels: tuple,
    network: Network,
    weights_transposed: NDArray,
    output_grads: NDArray,
    block: _Block,
    grads: _Block,
    level_sums: tuple,
    sums: Network,
    moves: NDArray,
) -> None:
    times = len(levels[0][3])
    group = len(places) // times
    for time in range(times):
        for start in range(time * group, (time + 1) * group, _BLOCK):
            end = min(start + _BLOCK, (time + 1) * group)
            _fill_hidden(places[start:end], levels, time, network, block)
            for each in grads:
                _clear(each)
            for output in range(len(output_grads)):
                for point in range(end - start):
                    grads.outputs[point, output] = output_grads[output, np.uintp(start + point)]
            _add_product(grads.outputs.T, block.hidden, sums.heads)
            _add_product(grads.outputs, network.heads, grads.hidden)
            _through_relu(block.hidden, grads.hidden, sums.biases)
            _add_product(block.features.T, grads.hidden, sums.weights)
            _add_product(grads.hidden, weights_transposed, grads.features)
            for level in range(len(levels)):
                given = places[start:end], levels[level], time, grads.features, level
                sample_backward(*given, level_sums[level], moves[start:end])


@kernel
def _through_relu(hidden: NDArray, grads: NDArray, bias_sums: NDArray) -> None:
    for column in range(0, hidden.shape[1], LANES):
        sums = broadcast(0.0)
        for index in range(column, hidden.size, hidden.shape[1]):
            passed = where(load(hidden, index) > 0.0, load(grads, index), 0.0)
            store(grads, index, passed)
            sums += passed
        _add_to(bias_sums, column, sums)
