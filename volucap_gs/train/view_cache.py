"""Many frames' views, cached on disk and read by the training loop one at a time."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Protocol

import numpy as np
import safetensors.numpy
from torch import Tensor

from volucap_gs.core.parallel import usable_cores
from volucap_gs.imaging.views import downscale
from volucap_gs.render.backend import Backend
from volucap_gs.render.target import Target, target_planes
from volucap_gs.scene.view import PlateBackground, View
from volucap_gs.train.schedule import Schedule
from volucap_gs.train.view_sampler import ViewStatistics

_READ_AHEAD, _MAX_READERS = 3, 8  # views, beside one for each thread; and threads
_IMAGES, _PLATE = ("colour", "matte", "valid"), "plate."
_NOTHING = np.empty(0)


class ViewSource(ViewStatistics, Protocol):
    def view(self, frame: int, index: int) -> View: ...


class ViewCache:
    """Reading a view back costs far less than decoding, masking and undistorting its image again."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._metadata: dict[int, list[View]] = {}  # by frame: the views that see the subject, without their pixels
        self._subject_pixels: list[int] = []
        self.are_masked = True

    def add(self, frame: int, views: Sequence[View]) -> None:
        for view in views:
            if view.subject_pixels:
                arrays = {name: getattr(view, name) for name in _IMAGES}
                arrays |= {
                    _PLATE + name: part for name, part in zip(PlateBackground._fields, view.plate or (), strict=False)
                }
                metadata, blob = (
                    self._metadata.setdefault(frame, []),
                    {n: np.ascontiguousarray(a) for n, a in arrays.items()},
                )
                self._path(frame, len(metadata)).write_bytes(safetensors.numpy.save(blob))
                metadata.append(replace(view, colour=_NOTHING, matte=_NOTHING, valid=_NOTHING, plate=None))
                self._subject_pixels.append(view.subject_pixels)
                self.are_masked &= view.is_masked

    def _path(self, frame: int, index: int) -> Path:
        return self._folder / f"{frame}_{index}.safetensors"

    def view(self, frame: int, index: int) -> View:
        arrays = safetensors.numpy.load(self._path(frame, index).read_bytes())
        colour, matte, valid = (arrays.pop(name) for name in _IMAGES)
        plate = PlateBackground(*(arrays[_PLATE + name] for name in PlateBackground._fields)) if arrays else None
        return replace(self._metadata[frame][index], colour=colour, matte=matte, valid=valid, plate=plate)

    @property
    def subject_pixels(self) -> float:
        return fmean(self._subject_pixels)

    def order(self, batch: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
        """Frames in shuffled rounds, and each frame's views likewise. A batch is of one frame."""

        def rounds(count: int) -> Iterator[int]:
            while True:
                yield from rng.permutation(count).tolist()

        frames = sorted(self._metadata)
        views = [rounds(len(self._metadata[frame])) for frame in frames]
        for place in rounds(len(frames)):
            yield from ((frames[place], index) for index in islice(views[place], batch))


class CachedViewSampler(AbstractContextManager):
    """Threads read the views and lay them out ahead of their steps, at the sizes that the schedule will ask for."""

    def __init__(
        self, cache: ViewSource, order: Iterator[tuple[int, int]], schedule: Schedule, backend: Backend
    ) -> None:
        self.subject_pixels, self.are_masked, self._device = cache.subject_pixels, cache.are_masked, backend.device
        steps, threads = range(schedule.first_step, schedule.steps), min(max(1, usable_cores() // 2), _MAX_READERS)
        shrinks = (schedule.shrink_at(step) for step in steps for _ in range(schedule.batch_at(step)))
        self._pool = pool = ThreadPoolExecutor(threads, "view-cache")

        def lay_out(frame: int, index: int, shrink: int) -> tuple[int, View, Tensor]:
            view = downscale(cache.view(frame, index), shrink)
            return frame, view, target_planes(view, backend.host_buffer)

        self._reads = (pool.submit(lay_out, *place, shrink) for shrink, place in zip(shrinks, order, strict=False))
        self._ahead = deque(islice(self._reads, _READ_AHEAD + threads))

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def next(self, shrink: int) -> Target:
        self._ahead.extend(islice(self._reads, 1))
        frame, view, planes = self._ahead.popleft().result()
        return replace(Target.of(view, self._device, planes), time=frame)
