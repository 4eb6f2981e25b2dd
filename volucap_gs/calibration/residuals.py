"""A camera's silhouette residuals against the other cameras, and the rotation that best explains them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

_MIN_ROWS, _MIN_ROWS_TO_FIT = 3, 10  # any four rows fit some rotation, and a few more give a wild angle
_ITERATIONS = 16


@dataclass(frozen=True, eq=False)
class RotationFit:
    rotvec: NDArray  # [3], radians about the world's axes
    gain: float  # the fall in robust cost: 0 for none, and about 0.1 by chance
    remaining_error: float  # the median absolute residual after it


@dataclass(frozen=True, eq=False)
class SilhouetteResiduals:
    errors: NDArray  # [rows]; positive where this camera's outline reaches further than the others allow
    jacobian: NDArray  # [rows, 3]: each error's derivative by the camera's rotation about the world's axes

    @classmethod
    def joined(cls, parts: Sequence["SilhouetteResiduals"]) -> Self:
        errors = np.concatenate([np.zeros(0), *(part.errors for part in parts)])
        return cls(errors, np.concatenate([np.zeros((0, 3)), *(part.jacobian for part in parts)]))

    def __bool__(self) -> bool:
        return len(self.errors) >= _MIN_ROWS

    def scaled(self, factor: float) -> Self:
        return type(self)(self.errors * factor, self.jacobian * factor)

    @property
    def median(self) -> float:
        return float(np.median(np.abs(self.errors)))

    @property
    def lower_quartile(self) -> float:
        """Of the absolute errors. Shadows and missing limbs affect too few rows to raise it."""
        return float(np.quantile(np.abs(self.errors), 0.25))

    @property
    def outside_only(self) -> Self:
        """With zero error where the outline is inside the others'."""
        return type(self)(np.maximum(self.errors, 0), self.jacobian)

    @property
    def upper_quartile(self) -> float:
        """Of the signed errors: how far a quarter of the outline protrudes."""
        return float(np.quantile(self.errors, 0.75))

    @property
    def mad(self) -> float:
        """The median absolute deviation."""
        return float(np.median(np.abs(self.errors - np.median(self.errors))))

    def fit_rotation(self, noise: float) -> RotationFit:
        """Fits a uniform dilation too, so that a dilated or eroded mask is not taken for a rotation."""
        unit = max(np.linalg.norm(self.jacobian, axis=1).mean(), 1e-9)
        dilation = np.ones((len(self.errors), 1))
        _, before = _robust_fit(dilation, self.errors, noise)
        terms, after = _robust_fit(np.hstack([self.jacobian / unit, dilation]), self.errors, noise)
        gain = _cost(before, noise) - _cost(after, noise) if len(self.errors) >= _MIN_ROWS_TO_FIT else 0.0
        return RotationFit(terms[:3] / unit, gain, float(np.median(np.abs(after))))

    def after(self, rotation: RotationFit) -> Self:
        return type(self)(self.errors + self.jacobian @ rotation.rotvec, self.jacobian)

    def shift(self, rotation: RotationFit) -> float:
        """How far that rotation moves the outline, as a root mean square."""
        return float(np.sqrt(np.mean((self.jacobian @ rotation.rotvec) ** 2)))

    def cost(self, noise: float) -> float:
        return _cost(self.errors, noise) if self else np.inf


def _cost(errors: NDArray, noise: float) -> float:
    return float(np.log1p((errors / (2 * noise)) ** 2).mean())


def _robust_fit(columns: NDArray, errors: NDArray, noise: float) -> tuple[NDArray, NDArray]:
    """IRLS with a Cauchy loss: the terms, and the remaining errors. The scale starts wide, to find a large rotation."""
    terms = np.zeros(columns.shape[1])
    for tolerance in np.geomspace(max(np.quantile(np.abs(errors), 0.9), 2 * noise), 2 * noise, _ITERATIONS):
        weights = 1 / (1 + ((errors + columns @ terms) / tolerance) ** 2)
        # The damping keeps an unobservable rotation at zero.
        system = columns.T @ (columns * weights[:, None]) + 1e-3 * weights.sum() * np.eye(len(terms))
        terms = -np.linalg.solve(system, columns.T @ (weights * errors))
    return terms, errors + columns @ terms
