"""A frame's views as targets on the device. Each size of each view is laid out once and uploaded once."""

import math
from collections.abc import Sequence

from torch import Tensor

from volucap_gs.core.parallel import in_parallel
from volucap_gs.imaging.views import downscale
from volucap_gs.render.backend import Backend
from volucap_gs.render.target import Target, target_planes
from volucap_gs.scene.view import View, mean_subject_pixels

_AT_ONCE = 16  # views, laid out on the host before they go to the device
_NEAR_ENOUGH = math.log(1.75)  # between two shrinks


class TargetCache:
    def __init__(self, backend: Backend, levels: Sequence[int] = ()) -> None:
        """`levels` are the shrinks that training needs anyway."""
        self.levels, self._backend = (1, *levels), backend
        self._prepared: dict[tuple[View, int], tuple[View, Tensor]] = {}
        self._uploaded: dict[tuple[View, int], Target] = {}

    def prepare(self, views: Sequence[View], shrink: int = 1) -> None:
        """The host's part of the work, which a loading thread can do ahead."""

        def lay_out(view: View) -> tuple[View, Tensor]:
            small = downscale(view, shrink)
            return small, target_planes(small, self._backend.host_buffer)

        new = [view for view in views if (view, shrink) not in self._uploaded and (view, shrink) not in self._prepared]
        self._prepared.update(zip(((view, shrink) for view in new), in_parallel(lay_out, new), strict=True))

    def at(self, views: Sequence[View], shrink: int = 1) -> list[Target]:
        for first in range(0, len(views), _AT_ONCE):
            self.prepare(batch := views[first : first + _AT_ONCE], shrink)
            for view in batch:
                if prepared := self._prepared.pop((view, shrink), None):
                    self._uploaded[view, shrink] = Target.of(prepared[0], self._backend.device, prepared[1])
        return [self._uploaded[view, shrink] for view in views]

    def about(self, views: Sequence[View], subject_pixels: float) -> list[Target]:
        """With about this many pixels of the subject, or at full size if that has fewer."""
        exact = max(1.0, mean_subject_pixels(views) / subject_pixels) ** 0.5
        gap, level = min((abs(math.log(each / exact)), each) for each in self.levels)
        return self.at(views, level if gap < _NEAR_ENOUGH else round(exact))

    def clear(self) -> None:
        self._prepared, self._uploaded = {}, {}
