"""Adam's update in one pass over memory."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from volucap_gs.render.backend import ADAM_BETA1, ADAM_EPSILON
from volucap_gs.render.cpu.kernel_pool import claim

_BATCH = 1 << 13
_TINY = np.float32(1e-32)


@njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
def _update(
    values: NDArray, grads: NDArray, means: NDArray, squares: NDArray, rates: NDArray, step: int, beta2: float
) -> None:
    beta1 = ADAM_BETA1
    unbias_mean, unbias_square = np.float32(1 / (1 - beta1**step)), np.float32(1 / (1 - beta2**step))
    for index in range(len(values)):
        grad = grads[index]
        mean = np.float32(beta1) * means[index] + np.float32(1 - beta1) * grad
        square = np.float32(beta2) * squares[index] + np.float32(1 - beta2) * grad * grad
        # The moments of a hidden splat would decay into denormals, which are a hundred times slower.
        means[index] = mean if abs(mean) > _TINY else np.float32(0)
        squares[index] = square if square > _TINY else np.float32(0)
        denominator = np.sqrt(square * unbias_square) + np.float32(ADAM_EPSILON)
        values[index] -= rates[index] * unbias_mean * mean / denominator


@njit(nogil=True, cache=True)
def adam_step(
    counter: NDArray,
    values: NDArray,
    grads: NDArray,
    means: NDArray,
    squares: NDArray,
    row_gains: NDArray,
    rate: float,
    step: int,
    beta2: float,
) -> None:
    """The arrays are flat. `row_gains` is empty if every row has the same rate."""
    width = len(values) // len(row_gains) if len(row_gains) else 1
    rows = _BATCH // width
    rates = np.full(rows * width, rate, np.float32)
    while True:
        first = claim(counter) * rows
        start, end = first * width, (first + rows) * width
        if start >= len(values):
            return
        for row, gain in enumerate(row_gains[first : first + rows]):
            for column in range(width):
                rates[np.uintp(row * width + column)] = rate * gain
        _update(values[start:end], grads[start:end], means[start:end], squares[start:end], rates, step, beta2)
