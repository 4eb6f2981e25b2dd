"""Colour and edge tests on one camera's image, for regions that the masks disagree about."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.imaging.morphology import bounding_slices, components_touching, dilate
from volucap_gs.masks.coarse_mask import CoarseMask
from volucap_gs.masks.plate import MIN_CHANGE, SHADOW_TINT, SHARPEST_SHADOW

_RING = 6  # pixels: the background this far round a region is used as a model of what is behind it
_SAMPLES = 400
_FLOOR_RANGE = 0.4  # of the floor's median brightness
_SQUARE = np.ones((3, 3), np.uint8)


class PlateChange(NamedTuple):
    """[H, W] bool."""

    sure: NDArray  # differs from the plate, whatever the light
    possible: NDArray  # differs, but may be a shadow


class Shading(NamedTuple):
    is_darkened: bool  # it has the hue of the background round it, and is no brighter
    is_soft: bool  # the image has no edge where the mask has one


@dataclass(frozen=True, eq=False)
class CoarseImage:
    """A camera's image on its coarse mask's pixels."""

    mask: CoarseMask
    colour: NDArray  # [H, W, 3] uint8
    against_plate: PlateChange | None

    def colours(self, region: NDArray) -> NDArray:
        """[N, 3] float32: an even sample."""
        colours = self.colour[region]
        return colours[:: 1 + len(colours) // _SAMPLES].astype(np.float32)

    def _ring(self, region: NDArray) -> NDArray:
        return dilate(region, _RING + 1) & ~dilate(region | self.mask.touched, 1) & self.mask.valid

    def matching(self, region: NDArray, palette: KDTree) -> NDArray:
        """The region's pixels whose colour is nearer to the palette than to the background."""
        matches, background = np.zeros_like(region), self.colours(self._ring(region))
        if len(background):
            colours = self.colour[region]
            matches[region] = KDTree(background).query(colours)[0] > np.maximum(palette.query(colours)[0], MIN_CHANGE)
        if self.against_plate:
            matches = region & (self.against_plate.sure | self.against_plate.possible & matches)
        return matches & ~dilate(self.mask.touched, 1)  # the subject's colour bleeds past a correct mask's edge

    def shading(self, region: NDArray) -> Shading:
        """Whether a region of the mask looks like a shadow."""
        edge, background = region & dilate(~self.mask.solid, 2), self.colours(self._ring(region))
        if not edge.any() or not len(background):
            return Shading(False, False)
        seen, behind = np.median(self.colours(region), 0), np.median(background, 0) + 1
        brightness = np.linalg.norm(behind)
        along = seen @ behind / brightness
        tint = np.linalg.norm(seen - along * behind / brightness)
        is_darkened = along < brightness + MIN_CHANGE and tint < MIN_CHANGE + SHADOW_TINT * (brightness - along)
        box = bounding_slices(region, 3)
        # The largest gradient nearby, since a rough mask's edge is a pixel or two off.
        gradient = np.median(cv2.dilate(self._gradients(box), _SQUARE)[edge[box]])
        return Shading(bool(is_darkened), bool(gradient < _edge_threshold(brightness)))

    def bare_floor(self, region: NDArray) -> NDArray:
        """The region's pixels that have the background's colour, and are connected to it with no edge between."""
        bare, box, background = np.zeros_like(region), bounding_slices(region, 3), self.colours(self._ring(region))
        if len(background):
            brightness = np.linalg.norm(background, axis=1)
            typical = np.quantile(brightness, 0.5, method="lower")
            # Drop outliers: a rough mask leaves bits of shoe in the background.
            background = background[np.abs(brightness - typical) <= _FLOOR_RANGE * typical]
            threshold = _edge_threshold(np.linalg.norm(self.colour[box], axis=-1))
            bare[box] = components_touching(self._gradients(box) < threshold, ~self.mask.touched[box]) & region[box]
            bare[bare] = KDTree(background).query(self.colour[bare])[0] < threshold[bare[box]]
        return bare

    def _gradients(self, box: tuple[slice, slice]) -> NDArray:
        """The magnitude of the colour gradient."""
        return np.linalg.norm(cv2.morphologyEx(self.colour[box], cv2.MORPH_GRADIENT, _SQUARE), axis=-1)


def _edge_threshold(brightness: NDArray | np.floating) -> NDArray:
    """The smallest gradient that counts as an edge. A smaller one may be noise or a shadow."""
    return np.asarray(MIN_CHANGE + SHARPEST_SHADOW * brightness)


ImageLoader = Callable[[CoarseMask], CoarseImage | None]  # None if it cannot be read
