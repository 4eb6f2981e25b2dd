"""The images on a run's page."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import cv2
import torch
from numpy.typing import NDArray

from volucap_gs.metrics.scoring import as_scored, render_and_photograph
from volucap_gs.render.renderer import Renderer
from volucap_gs.render.target import Target
from volucap_gs.report.framing import orbit_cameras
from volucap_gs.report.images import EmbeddedImage, embed, heatmap, limit_size, on_background, upright
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.view import View
from volucap_gs.scene.viewpoint import DEFAULT_ELEVATION

HEATMAP_MAX_ERROR = 0.25
_SIDE = 720
_STILL_HEIGHT, _SUPERSAMPLE_FROM_SPLATS = 400, 100_000


class ImageComparison(NamedTuple):
    """One view's photograph, render and error, no larger than the page shows them."""

    frame: int
    camera: str
    psnr: float
    pixels: tuple[NDArray, ...]  # the photograph, the render, and their difference

    @classmethod
    def of(cls, frame: int, view: View, renderer: Renderer, psnr: float) -> Self:
        """The error is the scored one, so glass that is correctly clear over the clean plate shows none."""
        splats, backend = renderer.splats, renderer.backend
        render, photograph = scored = render_and_photograph(splats, view, backend)
        errors = torch.sub(*(as_scored(splats, Target.of(view, backend.device), backend) if view.plate else scored))
        pair = (cv2.convertScaleAbs(cv2.merge(list(each.cpu().numpy())), alpha=255) for each in (photograph, render))
        shown = *pair, errors.square().mean(0).sqrt().cpu().numpy() * view.valid
        *pixels, difference = (upright(limit_size(each, _SIDE), view.camera) for each in shown)
        return cls(frame, view.camera.name, psnr, (*pixels, heatmap(difference, HEATMAP_MAX_ERROR)))

    @property
    def images(self) -> list[EmbeddedImage]:
        return [embed(each) for each in self.pixels]


def render_still(
    renderer: Renderer, angle: float, camera: Camera | None = None, height: int = _STILL_HEIGHT
) -> EmbeddedImage | None:
    """A render from `camera`, or else from this azimuth. None if there are no splats."""
    if not len(renderer.positions):
        return None
    # Splats are dilated to about a pixel, which bloats a dense model at a small size, so supersample.
    drawn = 3 * height if len(renderer.splats.means) > _SUPERSAMPLE_FROM_SPLATS else height
    camera = camera or orbit_cameras(renderer.positions, [angle], DEFAULT_ELEVATION, drawn)[0]
    camera = camera.with_lens(camera.lens.capped(drawn).without_distortion())
    return embed(upright(limit_size(on_background(renderer.rgba(camera)), height), camera))


@dataclass
class RunImages:
    stills: dict[int, EmbeddedImage | None] = field(default_factory=dict)  # by frame
    worst_frames: list[ImageComparison] = field(default_factory=list)  # each in its worst camera
    worst_cameras: list[ImageComparison] = field(default_factory=list)  # in the worst frame
    psnr_by_camera: dict[str, float] = field(default_factory=dict)  # in the worst frame, lowest first
    problem: str | None = None  # why some images are missing
