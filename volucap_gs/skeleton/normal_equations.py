"""The Gauss-Newton system of a whole take: banded in the frames' poses, with one shape that all of them share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solveh_banded

_BAND = 3  # frames


class TakeSystem:
    def __init__(self, frames: int, parameters: int, shapes: int) -> None:
        self._size = parameters
        self._blocks = np.zeros(
            (frames, _BAND * parameters, parameters)
        )  # each frame's columns, from the diagonal down
        self._sides = np.zeros((frames, parameters, 1 + shapes))  # the gradient, then the coupling with the shape
        self._shape = np.zeros((shapes, 1 + shapes))

    def add(self, first: int, jacobians: Sequence[NDArray], values: NDArray, weights: NDArray) -> None:
        """Residuals that depend on the poses of up to three frames, from `first` on."""
        size, stacked = self._size, np.hstack(jacobians)
        for offset, jacobian in enumerate(jacobians):
            weighted = jacobian * weights[:, None]
            self._blocks[first + offset, : (len(jacobians) - offset) * size] += stacked[:, offset * size :].T @ weighted
            self._sides[first + offset, :, 0] += values @ weighted

    def add_diagonal(self, first: int, factors: Sequence[float], values: NDArray, weights: NDArray) -> None:
        """Likewise for one residual a parameter, which is the sum of its values in those frames times `factors`."""
        columns = np.arange(self._size)
        for offset, factor in enumerate(factors):
            for later, other in enumerate(factors[offset:]):
                self._blocks[first + offset, later * self._size + columns, columns] += factor * other * weights
            self._sides[first + offset, :, 0] += factor * weights * values

    def add_shape(self, frame: int, of_pose: NDArray, of_shape: NDArray, values: NDArray, weights: NDArray) -> None:
        """For residuals of one frame that `add` has been given too."""
        weighted = of_shape * weights[:, None]
        self._sides[frame, :, 1:] += of_pose.T @ weighted
        self._shape += weighted.T @ np.column_stack([values, of_shape])

    def solve(self, shape: NDArray, shape_weight: float) -> tuple[NDArray, NDArray]:
        """The steps of the poses and of the shape, which is pulled towards 0. The poses are eliminated first."""
        size, band = self._size, np.zeros((_BAND * self._size, len(self._blocks), self._size))
        for column in range(size):
            band[: _BAND * size - column, :, column] = self._blocks[:, column:, column].T
        sides = self._sides.reshape(-1, self._sides.shape[2])
        solved = solveh_banded(band.reshape(_BAND * size, -1)[: len(sides)], sides, lower=True, check_finite=False)
        reduced = self._shape + shape_weight * np.column_stack([shape, np.eye(len(shape))]) - sides[:, 1:].T @ solved
        shape_step = -np.linalg.solve(reduced[:, 1:], reduced[:, 0])
        return -(solved @ np.append(1, shape_step)).reshape(-1, size), shape_step
