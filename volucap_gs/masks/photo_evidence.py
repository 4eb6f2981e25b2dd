"""What one camera's photograph shows in a region that the masks disagree about."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.imaging.morphology import bounding_slices, components_touching, grown
from volucap_gs.masks.outline import Outline
from volucap_gs.masks.plate import LEAST_CHANGE, SHADOW_TINT, SHARPEST_SHADOW

_RING = 6  # pixels of background round a region that stand in for what is behind it
_SAMPLES = 400
_FLOOR_RANGE = 0.4  # of its usual brightness
_SQUARE = np.ones((3, 3), np.uint8)


class PlateChange(NamedTuple):
    """[H, W] bool."""

    sure: NDArray  # is not the plate, in any light
    possible: NDArray  # may also be a shadow on it


class Shading(NamedTuple):
    is_darkened: bool  # it has the hue of the background round it, and is no brighter
    is_soft: bool  # the photograph has no edge where the mask has one


@dataclass(frozen=True, eq=False)
class Photograph:
    """On its outline's pixels."""

    outline: Outline
    colour: NDArray  # [H, W, 3] uint8
    against_plate: PlateChange | None

    def colours(self, region: NDArray) -> NDArray:
        """[N, 3] float32: an even sample."""
        colours = self.colour[region]
        return colours[:: 1 + len(colours) // _SAMPLES].astype(np.float32)

    def _ring(self, region: NDArray) -> NDArray:
        return grown(region, _RING + 1) & ~grown(region | self.outline.touched, 1) & self.outline.valid

    def shown(self, region: NDArray, palette: KDTree) -> NDArray:
        """The region's pixels that look like a thing with the palette's colours, and not like the background."""
        shown, background = np.zeros_like(region), self.colours(self._ring(region))
        if len(background):
            colours = self.colour[region]
            shown[region] = KDTree(background).query(colours)[0] > np.maximum(palette.query(colours)[0], LEAST_CHANGE)
        if self.against_plate:
            shown = region & (self.against_plate.sure | self.against_plate.possible & shown)
        return shown & ~grown(self.outline.touched, 1)  # the subject's colour bleeds past a right mask's edge

    def shading(self, region: NDArray) -> Shading:
        """Of a region of the mask."""
        edge, background = region & grown(~self.outline.solid, 2), self.colours(self._ring(region))
        if not edge.any() or not len(background):
            return Shading(False, False)
        seen, behind = np.median(self.colours(region), 0), np.median(background, 0) + 1
        brightness = np.linalg.norm(behind)
        along = seen @ behind / brightness
        tint = np.linalg.norm(seen - along * behind / brightness)
        is_darkened = along < brightness + LEAST_CHANGE and tint < LEAST_CHANGE + SHADOW_TINT * (brightness - along)
        box = bounding_slices(region, 3)
        # The steepest nearby, since a rough mask's edge is a pixel or two off.
        step = np.median(cv2.dilate(self._steps(box), _SQUARE)[edge[box]])
        return Shading(bool(is_darkened), bool(step < _least_edge(brightness)))

    def bare_floor(self, region: NDArray) -> NDArray:
        """The pixels of a region of the mask that have the background's colour, with no edge between it and them."""
        bare, box, background = np.zeros_like(region), bounding_slices(region, 3), self.colours(self._ring(region))
        if len(background):
            brightness = np.linalg.norm(background, axis=1)
            usual = np.quantile(brightness, 0.5, method="lower")
            # A rough mask leaves bits of shoe outside it.
            background = background[np.abs(brightness - usual) <= _FLOOR_RANGE * usual]
            least = _least_edge(np.linalg.norm(self.colour[box], axis=-1))
            bare[box] = components_touching(self._steps(box) < least, ~self.outline.touched[box]) & region[box]
            bare[bare] = KDTree(background).query(self.colour[bare])[0] < least[bare[box]]
        return bare

    def _steps(self, box: tuple[slice, slice]) -> NDArray:
        """The change of colour across each pixel."""
        return np.linalg.norm(cv2.morphologyEx(self.colour[box], cv2.MORPH_GRADIENT, _SQUARE), axis=-1)


def _least_edge(brightness: NDArray | np.floating) -> NDArray:
    """A smaller step may be noise, or a shadow's."""
    return np.asarray(LEAST_CHANGE + SHARPEST_SHADOW * brightness)


Photographs = Callable[[Outline], Photograph | None]  # None if it cannot be read
