"""Views on the device, at each resolution of a schedule."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Protocol, Self

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volucap_gs.imaging.backdrop import spanning
from volucap_gs.imaging.fringe import defringe
from volucap_gs.imaging.parallel import in_parallel
from volucap_gs.imaging.views import shrunk
from volucap_gs.render.backend import DeviceCamera
from volucap_gs.render.loss import PLAIN_PLANES
from volucap_gs.scene.view import View, mean_subject_pixels

_AT_ONCE = 16  # views, laid out on the host before they go to the device


def _planes(view: View) -> NDArray:
    backdrop = view.backdrop
    pixels = np.empty((PLAIN_PLANES + 4 * bool(backdrop), *view.matte.shape), np.uint8)
    cv2.split(view.colour, list(pixels[:3]))
    pixels[3] = view.matte
    valid = np.multiply(view.valid, np.uint8(255), out=pixels[4])
    if backdrop:
        cv2.split(backdrop.colour, list(pixels[5:8]))
        np.bitwise_and(spanning(backdrop.matte_weight, view), valid, out=pixels[8])
        valid &= spanning(backdrop.legible, view)
    else:
        defringe(pixels[:3], pixels[3])
    return pixels


@dataclass(frozen=True, eq=False)
class Target:
    camera: DeviceCamera
    pixels: Tensor  # uint8 [5 or 9, H, W]: RGB, matte and validity; then the backdrop's RGB and the matte's weight
    time: float = 0.0  # in the model's own units

    @classmethod
    def of(cls, view: View, device: torch.device, planes: NDArray | None = None) -> Self:
        return cls(
            DeviceCamera.of(view.camera, device),
            torch.from_numpy(_planes(view) if planes is None else planes).to(device),
        )


class Dealer(Protocol):
    """What the loop asks of its pictures."""

    subject_pixels: float  # in a typical view
    are_masked: bool

    def next(self, shrink: int) -> Target: ...


class Targets:
    """Deals a frame's views in shuffled rounds, so that each is used equally often."""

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
                views = in_parallel(partial(shrunk, factor=shrink), self.views[batch : batch + _AT_ONCE])
                self._levels[shrink] += map(Target.of, views, repeat(self._device), in_parallel(_planes, views))
        return self._levels[shrink]

    def next(self, shrink: int) -> Target:
        return self.at(shrink)[next(self._order)]
