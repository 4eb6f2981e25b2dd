"""How far a camera's outline is from where the others put it, and the turn of the camera that would explain that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

MIN_ROWS, _ROWS_FOR_A_TURN = 3, 10  # any four rows fit some turn, and a few more give a wild angle
_ROUNDS = 16


@dataclass(frozen=True, eq=False)
class Turn:
    fix: NDArray  # [3], radians about the world's axes
    gain: float  # how much of the misses it explains: 0 for none, and about 0.1 by chance
    left_over: float  # the median miss after it


@dataclass(frozen=True, eq=False)
class SilhouetteResiduals:
    gaps: NDArray  # [rows]; positive where this camera's outline reaches further than the others allow
    per_turn: NDArray  # [rows, 3]: how a gap changes for each radian that the camera turns about a world axis

    @classmethod
    def joined(cls, parts: Sequence["SilhouetteResiduals"]) -> Self:
        gaps = np.concatenate([np.zeros(0), *(part.gaps for part in parts)])
        return cls(gaps, np.concatenate([np.zeros((0, 3)), *(part.per_turn for part in parts)]))

    def __bool__(self) -> bool:
        return len(self.gaps) >= MIN_ROWS

    def times(self, factor: float) -> Self:
        return type(self)(self.gaps * factor, self.per_turn * factor)

    @property
    def typical(self) -> float:
        return float(np.median(np.abs(self.gaps)))

    @property
    def least(self) -> float:
        """What three quarters of the rows miss by. Shadows and missing limbs do not reach so many."""
        return float(np.quantile(np.abs(self.gaps), 0.25))

    @property
    def outside(self) -> Self:
        """With no gap where the outline falls short."""
        return type(self)(np.maximum(self.gaps, 0), self.per_turn)

    @property
    def overreach(self) -> float:
        """How far a quarter of the outline sticks out."""
        return float(np.quantile(self.gaps, 0.75))

    @property
    def scatter(self) -> float:
        return float(np.median(np.abs(self.gaps - np.median(self.gaps))))

    def turn(self, noise: float) -> Turn:
        """A mask may also be evenly fat or thin, which is no sign of a turn."""
        unit = max(np.linalg.norm(self.per_turn, axis=1).mean(), 1e-9)
        fatness = np.ones((len(self.gaps), 1))
        _, before = _robust_fit(fatness, self.gaps, noise)
        terms, after = _robust_fit(np.hstack([self.per_turn / unit, fatness]), self.gaps, noise)
        gain = _cost(before, noise) - _cost(after, noise) if len(self.gaps) >= _ROWS_FOR_A_TURN else 0.0
        return Turn(terms[:3] / unit, gain, float(np.median(np.abs(after))))

    def after(self, turn: Turn) -> Self:
        return type(self)(self.gaps + self.per_turn @ turn.fix, self.per_turn)

    def shift(self, turn: Turn) -> float:
        """How far that turn moves the outline, as a root mean square."""
        return float(np.sqrt(np.mean((self.per_turn @ turn.fix) ** 2)))

    def cost(self, noise: float) -> float:
        return _cost(self.gaps, noise) if self else np.inf


def _cost(gaps: NDArray, noise: float) -> float:
    return float(np.log1p((gaps / (2 * noise)) ** 2).mean())


def _robust_fit(columns: NDArray, gaps: NDArray, noise: float) -> tuple[NDArray, NDArray]:
    """The terms that best cancel the gaps, and what remains. The tolerance starts wide, to find a large turn."""
    terms = np.zeros(columns.shape[1])
    for tolerance in np.geomspace(max(np.quantile(np.abs(gaps), 0.9), 2 * noise), 2 * noise, _ROUNDS):
        weights = 1 / (1 + ((gaps + columns @ terms) / tolerance) ** 2)
        # The last term keeps a turn that no row can see at zero.
        system = columns.T @ (columns * weights[:, None]) + 1e-3 * weights.sum() * np.eye(len(terms))
        terms = -np.linalg.solve(system, columns.T @ (weights * gaps))
    return terms, gaps + columns @ terms
