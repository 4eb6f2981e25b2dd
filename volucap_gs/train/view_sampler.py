"""Views on the device, at each resolution of a schedule."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from volucap_gs.dataset.frames import FrameData
from volucap_gs.render.backend import Backend
from volucap_gs.render.target import Target
from volucap_gs.render.target_cache import TargetCache
from volucap_gs.scene.view import View, mean_subject_pixels
from volucap_gs.train.schedule import minified_levels


def targets_of(frame: FrameData, backend: Backend) -> TargetCache:
    """Those that were prepared with it, or else an empty cache."""
    is_masked = all(view.is_masked for view in frame.views)
    return frame.targets or TargetCache(backend, minified_levels(mean_subject_pixels(frame.views), is_masked))


class ViewStatistics(Protocol):
    are_masked: bool

    @property
    def subject_pixels(self) -> float:
        """In a typical view."""


class ViewSampler(ViewStatistics, Protocol):
    """The training loop's source of images."""

    def next(self, shrink: int) -> Target: ...


def _rounds(count: int, rng: np.random.Generator) -> Iterator[int]:
    """Not a method: that cycle would keep a frame's images on the device until the garbage collector came by."""
    while True:
        yield from rng.permutation(count).tolist()


class ShuffledViews:
    """Samples a frame's views in shuffled epochs, so that each is used equally often."""

    def __init__(self, views: Sequence[View], targets: TargetCache, rng: np.random.Generator) -> None:
        self.views = [view for view in views if view.subject_pixels]
        self.subject_pixels = mean_subject_pixels(views)
        self.are_masked = all(view.is_masked for view in views)
        self.targets = targets
        self._order = _rounds(len(self.views), rng)
        self._by_shrink: dict[int, list[Target]] = {}

    def replace_views(self, views: Sequence[View]) -> None:
        """By the same cameras' views, in the same order."""
        self.views = list(views)
        self._by_shrink = {}
        self.targets.clear()

    def next(self, shrink: int) -> Target:
        if shrink not in self._by_shrink:  # all at once, so that no later step waits for an upload
            self._by_shrink[shrink] = self.targets.at(self.views, shrink)
        return self._by_shrink[shrink][next(self._order)]
