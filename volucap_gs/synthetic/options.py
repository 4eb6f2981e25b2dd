"""The options of a generated take."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from volucap_gs.core.errors import UserError

Scenario = Literal["solo", "duo", "prop", "exit", "spin"]

FPS = 25
SHORTEST_LONG_SIDE = 16
LONGEST_LONG_SIDE = 8192


@dataclass(frozen=True)
class DemoOptions:
    long_side: int = 600
    frames: int = 3
    cameras: int = 42
    seed: int = 0
    units_per_metre: float = 1.0  # changes the calibration only; the images stay the same
    scenario: Scenario = "solo"

    def __post_init__(self) -> None:
        if not SHORTEST_LONG_SIDE <= self.long_side <= LONGEST_LONG_SIDE:
            raise UserError(
                f"A demo cannot be {self.long_side} pixels tall: choose {SHORTEST_LONG_SIDE} to {LONGEST_LONG_SIDE}."
            )
        if self.frames < 1:
            raise UserError(f"A demo cannot have {self.frames} frames: choose 1 or more.")
        if self.cameras < 2 or self.cameras % 2:
            raise UserError(f"Demo cameras come in stereo pairs: choose an even number from 2 up, not {self.cameras}.")
        if self.seed < 0:
            raise UserError(f"A demo's seed cannot be {self.seed}: choose 0 or more.")
        if not 0 < self.units_per_metre < math.inf:
            raise UserError(f"A metre cannot be {self.units_per_metre} units: choose a number above 0.")
        if self.scenario not in get_args(Scenario):
            raise UserError(f"There is no scenario '{self.scenario}': choose from {', '.join(get_args(Scenario))}.")

    @property
    def short_side(self) -> int:
        """Portrait 3:4, rounded down to an even number as a sensor's is."""
        return self.long_side * 3 // 8 * 2
