"""The wardrobe test's page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.render.renderer import Renderer
from volucap_gs.report import images
from volucap_gs.report.framing import cameras_round, front_of
from volucap_gs.report.images import EmbeddedImage
from volucap_gs.report.page import render_page
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.holdout import stereo_groups
from volucap_gs.scene.viewpoint import USUAL_ELEVATION
from volucap_gs.wardrobe import findings as limits
from volucap_gs.wardrobe.annotations import Annotation
from volucap_gs.wardrobe.findings import Finding, Kind, Outcome
from volucap_gs.wardrobe.outfit_metrics import LOW_ANGLE, OutfitMetrics
from volucap_gs.wardrobe.view_comparison import Photograph

TURNTABLE_STEPS = 36
_MOST_PAIRS = 3
_HEIGHTS = 320, 900  # of a render: it follows the photographs' resolution between these
_THUMBNAIL_SIDE, _MARKED_SIDE, _CLOSE_UP_SIDE, _WHOLE_SIDE = 120, 560, 400, 1000
_LEAST_CLOSE_UP = 0.13  # of the image's long side


class Pair(NamedTuple):
    camera: str
    is_held_out: bool
    photograph: EmbeddedImage | None
    render: EmbeddedImage


class Marked(NamedTuple):
    kind: Kind
    outcome: Outcome | None
    text: str
    position: NDArray | None
    whole: EmbeddedImage
    thumbnail: EmbeddedImage
    close_up: Pair

    @property
    def title(self) -> str:
        return f"{self.kind}: {self.outcome}" if self.outcome else self.kind.value


class Facts(NamedTuple):
    """Of the capture and its training."""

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


def _pair(camera: Camera, photo: Photograph | None, pixels: Sequence[NDArray]) -> Pair:
    shown = [images.embedded(images.upright(each, camera)) for each in pixels]
    return Pair(camera.name, bool(photo and photo.is_held_out), shown[0] if photo else None, shown[-1])


def _crop(spot: Annotation, pixels: NDArray, shown_side: int) -> NDArray:
    side = max(2.4 * spot.reach.max(), _LEAST_CLOSE_UP * max(pixels.shape))
    return images.square_at(pixels, spot.centre, side, shown_side)


def _close_up(spot: Annotation, renderer: Renderer) -> Pair:
    return _cropped_pair(spot, _pixels(renderer, spot.camera, spot.photograph))


def _cropped_pair(spot: Annotation, pixels: Sequence[NDArray]) -> Pair:
    """The render has the photograph's resolution, so that neither looks sharper for its size."""
    return _pair(spot.camera, spot.photograph, [_crop(spot, each, _CLOSE_UP_SIDE) for each in pixels])


def _marked(finding: Finding, renderer: Renderer) -> Marked:
    spot = finding.spot
    pixels = _pixels(renderer, spot.camera, spot.photograph)
    if finding.kind is Kind.MASKS and spot.photograph:
        pixels[0] = images.outlined(pixels[0], spot.photograph.view.matte)
    shown = images.ringed(pixels[0], spot.centre, spot.reach, _MARKED_SIDE), _crop(spot, pixels[0], _THUMBNAIL_SIDE)
    whole, thumbnail = (images.embedded(images.upright(each, spot.camera)) for each in shown)
    close_up = _cropped_pair(spot, pixels)
    return Marked(finding.kind, finding.outcome, finding.text, finding.position, whole, thumbnail, close_up)


def _whole_pairs(judges: Sequence[Photograph], renderer: Renderer) -> Iterator[Pair]:
    """The cameras of a stereo pair show much the same, so only one of each is used."""
    groups = stereo_groups([each.view.camera for each in judges], renderer.positions.mean(0))
    for group in groups[:: max(1, len(groups) // _MOST_PAIRS)][:_MOST_PAIRS]:
        photo = judges[group[0]]
        pixels = _pixels(renderer, photo.view.camera, photo, over_plate=False)
        yield _pair(photo.view.camera, photo, [images.within(each, _WHOLE_SIDE) for each in pixels])


@dataclass(frozen=True, eq=False)
class Outfit:
    """Holds no photographs but the page's own, so a long list of outfits takes little memory."""

    facts: Facts
    has_plates: bool
    judged_share: float
    height_px: int
    turntable: list[EmbeddedImage]
    low_angles: list[EmbeddedImage]
    findings: list[Marked]
    pairs: list[Pair]
    worst: list[tuple[Pair, float]]

    @classmethod
    def of(cls, facts: Facts, examination: OutfitMetrics, renderer: Renderer) -> Self:
        height, front = int(np.clip(1.4 * examination.height_px, *_HEIGHTS)), front_of(renderer.positions)

        def orbit(count: int, elevation: float, quality: int) -> list[EmbeddedImage]:
            angles = [front + step * 360 / count for step in range(count)]
            cameras = cameras_round(renderer.positions, angles, elevation, height)
            return [images.embedded(images.on_background(renderer.rgba(camera)), quality) for camera in cameras]

        return cls(
            facts,
            examination.has_plates,
            examination.judged_share,
            examination.height_px,
            turntable=orbit(TURNTABLE_STEPS, USUAL_ELEVATION, 82),
            low_angles=orbit(3, LOW_ANGLE, 88),
            findings=[_marked(finding, renderer) for finding in examination.findings],
            pairs=list(_whole_pairs(examination.judges, renderer)),
            worst=[(_close_up(spot, renderer), error) for spot, error in examination.worst],
        )


def wardrobe_page(outfits: Sequence[Outfit], failed: Sequence[str]) -> str:
    """`failed` names the outfits that have no result."""
    values = {"outfits": outfits, "failed": failed, "limits": limits, "today": date.today()}
    return render_page(__package__, "wardrobe.html", title="Wardrobe test", **values)
