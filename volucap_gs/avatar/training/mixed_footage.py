"""Real footage and made-up footage, for a sampler to read as one."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from volucap_gs.avatar.training.footage import Footage
from volucap_gs.scene.view import View

_MADE_UP_BATCHES = 2  # after each real one


class MixedFootage:
    """The made-up frames follow the real ones in time."""

    def __init__(self, real: Footage, made_up: Footage) -> None:
        self._real, self._made_up = real, made_up
        self.subject_pixels, self.are_masked = real.subject_pixels, real.are_masked

    def view(self, frame: int, index: int) -> View:
        later = frame - len(self._real.frames)
        return self._real.view(frame, index) if later < 0 else self._made_up.view(later, index)

    def order(self, batch: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
        real, made_up = self._real.order(batch, rng), self._made_up.order(batch, rng)
        while True:
            yield from islice(real, batch)
            for frame, index in islice(made_up, _MADE_UP_BATCHES * batch):
                yield len(self._real.frames) + frame, index
