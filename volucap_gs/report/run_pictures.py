"""The pictures on a run's page."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.report.framing import cameras_round
from volucap_gs.report.painter import Painter
from volucap_gs.report.pictures import Picture, embedded, heat, on_backdrop, upright, within
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.view import View
from volucap_gs.train.scoring import compared, decibels, scored_region

HOTTEST_ERROR = 0.25
_SIDE = 720
_STILL_HEIGHT, _CROWDED = 400, 100_000


class Comparison(NamedTuple):
    """Its pictures are no larger than the page shows them."""

    frame: int
    camera: str
    psnr: float
    pixels: tuple[NDArray, ...]  # the photograph, the render, and their difference

    @classmethod
    def of(cls, frame: int, view: View, painter: Painter, has_own_mask: bool) -> Self | None:
        """Without a mask of its own, the photograph is cut out by the render's outline. None if it shows nothing."""
        if not has_own_mask:
            view = replace(
                view, matte=cv2.convertScaleAbs(painter.rgba(view.camera)[..., 3], alpha=255), is_masked=True
            )
        if not (region := scored_region(view)).any():
            return None
        render, photograph = (
            cv2.merge(list(each.cpu().numpy())) for each in compared(painter.splats, view, painter.backend)
        )
        squared = cv2.transform(np.square(render - photograph), np.full((1, 3), 1 / 3)) * view.valid
        shown = *(cv2.convertScaleAbs(each, alpha=255) for each in (photograph, render)), np.sqrt(squared)
        photograph, render, errors = (upright(within(each, _SIDE), view.camera) for each in shown)
        pixels = photograph, render, heat(errors, HOTTEST_ERROR)
        return cls(frame, view.camera.name, decibels(float(squared[region].mean())), pixels)

    @property
    def pictures(self) -> list[Picture]:
        return [embedded(each) for each in self.pixels]


def still(painter: Painter, angle: float, camera: Camera | None = None, height: int = _STILL_HEIGHT) -> Picture | None:
    """From this angle round the subject, or else from the camera. None of an empty stage."""
    if not len(painter.positions):
        return None
    # Many splats to a pixel bloat in a small render, so that is drawn larger and shrunk.
    drawn = 3 * height if len(painter.splats.means) > _CROWDED else height
    size = drawn * 3 // 4, drawn
    camera = camera or cameras_round(painter.positions, [angle], math.radians(5), size)[0]
    camera = camera.with_lens(camera.lens.capped(max(size)).without_distortion())
    return embedded(upright(within(on_backdrop(painter.rgba(camera)), height), camera))


@dataclass
class RunPictures:
    stills: dict[int, Picture | None] = field(default_factory=dict)  # by frame
    worst_frames: list[Comparison] = field(default_factory=list)  # each in its worst camera
    worst_cameras: list[Comparison] = field(default_factory=list)  # in the worst frame
    psnr_by_camera: dict[str, float] = field(default_factory=dict)  # likewise, from the worst up
    lack: str | None = None  # why some are missing
