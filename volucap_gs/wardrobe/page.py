"""The wardrobe test's page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.render.renderer import Renderer
from volucap_gs.report import images
from volucap_gs.report.framing import facing_angle, orbit_cameras
from volucap_gs.report.images import EmbeddedImage
from volucap_gs.report.page import render_page
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.holdout import stereo_groups
from volucap_gs.scene.viewpoint import DEFAULT_ELEVATION
from volucap_gs.wardrobe import findings as limits
from volucap_gs.wardrobe.annotations import Annotation
from volucap_gs.wardrobe.findings import FindingKind, FindingOutcome, OutfitFinding
from volucap_gs.wardrobe.outfit_metrics import LOW_ANGLE, OutfitMetrics
from volucap_gs.wardrobe.view_comparison import Photograph

TURNTABLE_STEPS = 36
_MAX_PAIRS = 3
_HEIGHTS = 320, 900  # limits on a render's height, which follows the photographs' resolution
_THUMBNAIL_SIDE, _ANNOTATED_SIDE, _CLOSE_UP_SIDE, _WHOLE_SIDE = 120, 560, 400, 1000
_MIN_CLOSE_UP = 0.13  # of the image's long side


class ImagePair(NamedTuple):
    camera: str
    is_held_out: bool
    photograph: EmbeddedImage | None
    render: EmbeddedImage


class IllustratedFinding(NamedTuple):
    kind: FindingKind
    outcome: FindingOutcome | None
    text: str
    position: NDArray | None
    whole: EmbeddedImage
    thumbnail: EmbeddedImage
    close_up: ImagePair

    @property
    def title(self) -> str:
        return f"{self.kind}: {self.outcome}" if self.outcome else self.kind.value


class CaptureInfo(NamedTuple):
    """How the outfit was captured and trained."""

    name: str
    frame: int
    size: tuple[int, int]  # of the images, as trained on
    stored_size: tuple[int, int]
    cameras: int  # trained on
    held_out: int
    splats: int
    steps: int
    psnr: float | None


def _pixels(renderer: Renderer, camera: Camera, photo: Photograph | None, over_plate: bool = True) -> list[NDArray]:
    """The photograph, if there is one, and the render."""
    render = images.on_background(renderer.rgba(camera), photo.plate if photo and over_plate else None)
    return [photo.view.colour, render] if photo else [render]


def _pair(camera: Camera, photo: Photograph | None, pixels: Sequence[NDArray]) -> ImagePair:
    shown = [images.embed(images.upright(each, camera)) for each in pixels]
    return ImagePair(camera.name, bool(photo and photo.is_held_out), shown[0] if photo else None, shown[-1])


def _crop(annotation: Annotation, pixels: NDArray, shown_side: int) -> NDArray:
    side = max(2.4 * annotation.radii.max(), _MIN_CLOSE_UP * max(pixels.shape))
    return images.crop_square(pixels, annotation.centre, side, shown_side)


def _close_up(annotation: Annotation, renderer: Renderer) -> ImagePair:
    return _cropped_pair(annotation, _pixels(renderer, annotation.camera, annotation.photograph))


def _cropped_pair(annotation: Annotation, pixels: Sequence[NDArray]) -> ImagePair:
    """The render has the photograph's resolution, so that neither looks sharper for its size."""
    return _pair(annotation.camera, annotation.photograph, [_crop(annotation, each, _CLOSE_UP_SIDE) for each in pixels])


def _illustrate(finding: OutfitFinding, renderer: Renderer) -> IllustratedFinding:
    annotation = finding.annotation
    pixels = _pixels(renderer, annotation.camera, annotation.photograph)
    if finding.kind is FindingKind.MASKS and annotation.photograph:
        pixels[0] = images.draw_outline(pixels[0], annotation.photograph.view.matte)
    circled = images.draw_ellipse(pixels[0], annotation.centre, annotation.radii, _ANNOTATED_SIDE)
    shown = circled, _crop(annotation, pixels[0], _THUMBNAIL_SIDE)
    whole, thumbnail = (images.embed(images.upright(each, annotation.camera)) for each in shown)
    close_up = _cropped_pair(annotation, pixels)
    return IllustratedFinding(finding.kind, finding.outcome, finding.text, finding.position, whole, thumbnail, close_up)


def _whole_pairs(eval_views: Sequence[Photograph], renderer: Renderer) -> Iterator[ImagePair]:
    """The cameras of a stereo pair show much the same, so only one of each is used."""
    groups = stereo_groups([each.view.camera for each in eval_views], renderer.positions.mean(0))
    for group in groups[:: max(1, len(groups) // _MAX_PAIRS)][:_MAX_PAIRS]:
        photo = eval_views[group[0]]
        pixels = _pixels(renderer, photo.view.camera, photo, over_plate=False)
        yield _pair(photo.view.camera, photo, [images.limit_size(each, _WHOLE_SIDE) for each in pixels])


@dataclass(frozen=True, eq=False)
class Outfit:
    """Holds only the page's encoded images, so that a long list of outfits takes little memory."""

    facts: CaptureInfo
    has_plates: bool
    evaluated_fraction: float
    height_px: int
    turntable: list[EmbeddedImage]
    low_angles: list[EmbeddedImage]
    findings: list[IllustratedFinding]
    pairs: list[ImagePair]
    worst: list[tuple[ImagePair, float]]

    @classmethod
    def of(cls, facts: CaptureInfo, metrics: OutfitMetrics, renderer: Renderer) -> Self:
        height, front = int(np.clip(1.4 * metrics.height_px, *_HEIGHTS)), facing_angle(renderer.positions)

        def orbit(count: int, elevation: float, quality: int) -> list[EmbeddedImage]:
            angles = [front + step * 360 / count for step in range(count)]
            cameras = orbit_cameras(renderer.positions, angles, elevation, height)
            return [images.embed(images.on_background(renderer.rgba(camera)), quality) for camera in cameras]

        return cls(
            facts,
            metrics.has_plates,
            metrics.evaluated_fraction,
            metrics.height_px,
            turntable=orbit(TURNTABLE_STEPS, DEFAULT_ELEVATION, 82),
            low_angles=orbit(3, LOW_ANGLE, 88),
            findings=[_illustrate(finding, renderer) for finding in metrics.findings],
            pairs=list(_whole_pairs(metrics.eval_views, renderer)),
            worst=[(_close_up(annotation, renderer), error) for annotation, error in metrics.worst],
        )


def wardrobe_page(outfits: Sequence[Outfit], failed: Sequence[str]) -> str:
    """`failed` names the outfits that have no result."""
    values = {"outfits": outfits, "failed": failed, "limits": limits, "today": date.today()}
    return render_page(__package__, "wardrobe.html", title="Wardrobe test", **values)
