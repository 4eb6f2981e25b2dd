"""Views on the device, at each resolution of a schedule."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import Protocol

import numpy as np
import torch

from volucap_gs.core.parallel import in_parallel
from volucap_gs.imaging.views import downscale
from volucap_gs.render.target import Target, target_planes
from volucap_gs.scene.view import View, mean_subject_pixels

_AT_ONCE = 16  # views, laid out on the host before they go to the device


class ViewSampler(Protocol):
    """The training loop's source of images."""

    subject_pixels: float  # in a typical view
    are_masked: bool

    def next(self, shrink: int) -> Target: ...


class ShuffledViews:
    """Samples a frame's views in shuffled epochs, so that each is used equally often."""

    def __init__(self, views: Sequence[View], device: torch.device, rng: np.random.Generator) -> None:
        self.views = [view for view in views if view.subject_pixels]
        self.subject_pixels = mean_subject_pixels(views)
        self.are_masked = all(view.is_masked for view in views)
        self._device = device
        self._order = self._rounds(rng)
        self._levels: dict[int, list[Target]] = {}

    def _rounds(self, rng: np.random.Generator) -> Iterator[int]:
        while True:
            yield from rng.permutation(len(self.views)).tolist()

    def replace_views(self, views: Sequence[View]) -> None:
        """By the same cameras' views, in the same order."""
        self.views, self._levels = list(views), {}

    def at(self, shrink: int) -> list[Target]:
        if shrink not in self._levels:
            self._levels[shrink] = []
            for batch in range(0, len(self.views), _AT_ONCE):
                views = in_parallel(partial(downscale, factor=shrink), self.views[batch : batch + _AT_ONCE])
                self._levels[shrink] += map(Target.of, views, repeat(self._device), in_parallel(target_planes, views))
        return self._levels[shrink]

    def next(self, shrink: int) -> Target:
        return self.at(shrink)[next(self._order)]
