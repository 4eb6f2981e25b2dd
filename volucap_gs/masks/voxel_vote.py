"""The cameras' vote on every cell of the stage that the subject might fill."""

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.morphology import grown, worn
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.masks.outline import Outline
from volucap_gs.scene.stage import StageSpace

TOLERANCE = 0.2  # of the cameras that see a cell, this many may call it empty
MAX_CELLS = 80_000
_CELL_PIXELS = 2.6
_FIRST_CELLS = 12
_CORNERS = np.array(list(itertools.product((-0.25, 0.25), repeat=3)))
_HALF_DIAGONAL = 3**0.5 / 2


def subdivided(
    stage: StageSpace, finest: float, kept: Callable[[NDArray, float], NDArray], most: int = MAX_CELLS
) -> tuple[NDArray, float]:
    """An octree search: the cells' centres and their size. `kept` picks from centres and their cells' half diagonal."""
    size = finest * 2 ** max(0, math.floor(math.log2(2 * stage.radius / _FIRST_CELLS / finest)))
    ticks = np.arange(-stage.radius, stage.radius + size, size)
    cells = stage.focus + np.stack(np.meshgrid(ticks, ticks, ticks), -1).reshape(-1, 3)
    while True:
        cells = cells[kept(cells, _HALF_DIAGONAL * size)]
        if size < 1.5 * finest or not 0 < 5 * len(cells) < most:
            return cells, size
        cells, size = (cells[:, None] + _CORNERS * size).reshape(-1, 3), size / 2


@dataclass(frozen=True, eq=False)
class VoxelProjection:
    """Where the cells fall in one outline's image."""

    shape: tuple[int, ...]
    cells: NDArray  # the indices of those in the image
    pixels: NDArray  # their places in the flattened image
    reach: int  # half a cell's width, in pixels

    def centres(self, chosen: NDArray | None = None) -> NDArray:
        image = np.zeros(self.shape, bool)
        image.reshape(-1)[self.pixels if chosen is None else self.pixels[chosen[self.cells]]] = True
        return image

    def covered(self, chosen: NDArray | None = None, margin: int = 0) -> NDArray:
        """The pixels that these cells, or else all, may cover."""
        return grown(self.centres(chosen), self.reach + margin)

    def silhouette(self, chosen: NDArray | None = None) -> NDArray:
        """Without the rim that the cells' size adds."""
        return worn(self.covered(chosen, 1), 2 * self.reach + 1)

    def least(self, counts: NDArray) -> NDArray:
        """For each cell in the image, the least of the uint8 `counts` of the cells on or beside its ray."""
        image = np.full(self.shape, 255, np.uint8)
        np.minimum.at(image.reshape(-1), self.pixels, counts[self.cells])
        return cv2.erode(image, np.ones((2 * self.reach + 1,) * 2, np.uint8)).reshape(-1)[self.pixels]

    def lie_in(self, region: NDArray) -> NDArray:
        return region.reshape(-1)[self.pixels]


class VoxelVote:
    """A camera is `against` a cell only if no part of it can touch the mask, so thin things keep their cells."""

    def __init__(self, outlines: Sequence[Outline], stage: StageSpace, tolerance: float = TOLERANCE) -> None:
        self._silhouettes = silhouettes = Silhouettes([outline.view() for outline in outlines], tolerance)
        cells, self.size = subdivided(stage, _CELL_PIXELS * silhouettes.pixel_size(stage.focus), silhouettes.contain)
        self._vote(cells)

    def _vote(self, cells: NDArray) -> None:
        distances = self.distances(cells, range(len(self._silhouettes.views)))
        self.cells = cells
        self.seen = ~np.isnan(distances)  # [cameras, cells]
        self.against = distances > _HALF_DIAGONAL * self.size
        self.dissent = np.minimum(self.against.sum(0), 254).astype(np.uint8)
        self._columns = np.ascontiguousarray(cells.T, np.float32)

    def on(self, cells: NDArray) -> Self:
        """The same cameras' vote on other cells of this size."""
        other = copy.copy(self)
        other._vote(cells)
        return other

    def distances(self, points: NDArray, cameras: Iterable[int]) -> NDArray:
        """[cameras, points]: how far outside each mask, in world units; NaN where the camera cannot say."""
        return np.array([self._silhouettes.distances(points, index) for index in cameras])

    def footprint(self, outline: Outline) -> VoxelProjection:
        lens = outline.camera.lens
        projection = (lens.matrix @ outline.camera.cam_from_world[:3]).astype(np.float32)
        across, down, depths = np.einsum("ij,jn->in", projection[:, :3], self._columns) + projection[:, 3:]
        inside = (across >= 0) & (down >= 0) & (across < lens.width * depths) & (down < lens.height * depths)
        cells = np.flatnonzero(inside)
        depths = depths[cells]
        rows = np.minimum((down[cells] / depths).astype(np.intp), lens.height - 1)
        columns = np.minimum((across[cells] / depths).astype(np.intp), lens.width - 1)
        reach = math.ceil(0.6 * self.size * lens.fx / np.median(depths[::16])) if len(cells) else 1
        return VoxelProjection(outline.valid.shape, cells, rows * lens.width + columns, min(reach, 16))

    def agreed(self, outlines: Sequence[Outline], footprints: Sequence[VoxelProjection]) -> NDArray:
        """The cells that no camera denies, and those without which many masks would show something that is not there.

        A plain majority would also fill the gap between two legs that few cameras look through. But no mask needs
        those cells, while many need the cells of an arm that a few masks lack.
        """
        needing = np.zeros(len(self.cells), int)
        for outline, footprint in zip(outlines, footprints, strict=True):
            is_best = self.dissent[footprint.cells] <= footprint.least(self.dissent)
            needing[footprint.cells] += is_best & footprint.lie_in(outline.solid)
        quorum = np.maximum(np.maximum(self.dissent, 2), 0.12 * self.seen.sum(0))
        return (self.dissent == 0) | (needing > quorum)
