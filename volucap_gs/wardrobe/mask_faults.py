"""Where one camera's mask differs from what the rest of the rig agrees on."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.masks.regions import distance_to, grown, large_pieces
from volucap_gs.wardrobe.annotations import Annotation
from volucap_gs.wardrobe.surface import places_in, points_at
from volucap_gs.wardrobe.view_comparison import ViewComparison

MINORITY = 0.4  # a part is there if fewer than this share of the masks omit it
_ROUGHNESS = 4  # pixels by which a mask's edge may be off
_LEAST_PIXELS = 60  # about two fingers, beyond that
_HOPELESS_SHARE = 0.25  # of the subject


@dataclass(frozen=True, eq=False)
class MaskFault:
    witness: ViewComparison
    lacking: NDArray  # [H, W] bool
    stray: NDArray

    @classmethod
    def of(cls, witness: ViewComparison, majority: Silhouettes, hull: NDArray) -> Self:
        """Both the render and the other masks must speak against a mask: a floater or clear glass is not its fault."""
        mask = witness.matte >= 0.5
        lacking = np.isfinite(witness.depth) & witness.valid & (distance_to(mask) > _ROUGHNESS)
        lacking[lacking.copy()] = majority.contain(points_at(witness.camera, witness.depth, lacking))
        occupied = witness.alpha > 0.1
        (rows, columns), depths = places_in(witness.camera, witness.valid, hull)
        occupied[rows[depths > 0], columns[depths > 0]] = True
        stray = mask & witness.valid & (distance_to(occupied) > _ROUGHNESS)
        return cls(witness, large_pieces(lacking, _LEAST_PIXELS), large_pieces(stray, _LEAST_PIXELS))

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.lacking | self.stray))

    def spot(self) -> Annotation:
        """Round its largest piece."""
        _, labels, stats, _ = cv2.connectedComponentsWithStats((self.lacking | self.stray).astype(np.uint8))
        piece = labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
        return Annotation.round(np.argwhere(piece)[:, ::-1] + 0.5, self.witness.camera, self.witness)

    def sound_part(self) -> ViewComparison | None:
        """The witness without what its mask got wrong, which would pass for faults of the outfit."""
        if not self.area:
            return self.witness
        if self.area > _HOPELESS_SHARE * np.count_nonzero(self.witness.alpha >= 0.5):
            return None
        return replace(self.witness, valid=self.witness.valid & ~grown(self.lacking | self.stray, 2 * _ROUGHNESS))
