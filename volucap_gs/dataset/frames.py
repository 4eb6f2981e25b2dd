"""Gets frames ready to train: views, the visual hull, and starting points."""

import time
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.config.budget import STARTING_SHARE, splat_count
from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import PointSource
from volucap_gs.core.errors import FrameError
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frame_masks import frame_masks, require_enough
from volucap_gs.dataset.plates import trains_over_plate, with_plate_backgrounds
from volucap_gs.dataset.sift import triangulate_features
from volucap_gs.dataset.sizes import size_warnings
from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging import hull_surface
from volucap_gs.imaging.hair_seeds import are_near, find_hair_seeds
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.imaging.visual_hull import VisualHull
from volucap_gs.masks.matte import Matte
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.points import Points
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.take import ImageFiles
from volucap_gs.scene.view import View, mean_subject_pixels

MIN_POINTS = 20
_STRAY_SLACK = 0.03  # of the cameras' distance
_HAIR_SEED_SLACK = 0.01  # likewise
_HAIR_SEED_SHARE = 0.05  # of the splats, at most
_COVERED = 0.015  # likewise: a model's own point stands for the hull this far round it


@dataclass(frozen=True, eq=False)
class Frame:
    number: int
    views: list[View]  # to train on
    held_out: list[View]
    lenses: dict[str, Lens]  # by camera, at the stored images' size
    silhouettes: Silhouettes | None  # None if the take has no masks
    points: Points  # none on an empty stage
    splats: int  # how many it should end with
    warnings: list[str]
    seconds: float
    stage_radius: float
    hair_seeds: Points = field(default_factory=Points.none)  # loose hair outside the masks
    mattes: dict[str, Matte] = field(default_factory=dict)  # by camera, on the stored images
    mask_images: dict[str, NDArray] = field(default_factory=dict)  # for `publish_mask_images`
    is_corrected: bool = False  # by the take's camera corrections

    def described(self, fingerprint: str, seconds: float) -> dict[str, Any]:
        """What every job's record says of a frame."""
        return {
            "frame": self.number,
            "fingerprint": fingerprint,
            "cameras": len(self.views),
            "points": len(self.points),
            "prepare_seconds": round(seconds, 2),
            "warnings": self.warnings,
        }

    def belongs(self, positions: NDArray) -> NDArray:
        """Which positions could be part of the subject."""
        if self.silhouettes:
            inside = self.silhouettes.contain(positions, _STRAY_SLACK * self.stage_radius)
            inside[~inside] = are_near(positions[~inside], self.hair_seeds, _HAIR_SEED_SLACK * self.stage_radius)
            return inside
        reach = max(self.stage_radius, np.quantile(np.linalg.norm(self.points.positions, axis=1), 0.99))
        return np.linalg.norm(positions, axis=1) < 10 * reach


def load_frame(
    dataset: Dataset, number: int, settings: Settings, held_out: Collection[str] = (), with_images: bool = True
) -> Frame:
    started = time.perf_counter()
    cameras, given_points = dataset.model_of(number)
    masks = frame_masks(dataset, number, cameras, settings, held_out, with_images)
    mattes, fitted = masks.mattes if masks else {}, {}

    def read(camera: Camera, shot: ImageFiles) -> View:
        whole = None if settings.crop_to_subject else camera.lens.capped(settings.res).without_distortion()
        view = dataset.masked_view(camera, shot, settings.res, whole, mattes.get(camera.name))
        fitted[camera.name] = camera
        return view

    loaded, faults = dataset.each_view(number, read, [each for each in cameras if not masks or each.name in mattes])
    warnings = [
        *_unposed(dataset, cameras),
        *size_warnings(cameras, fitted),
        *(masks.warnings if masks else ()),
        *faults,
    ]
    views = [view for name, view in loaded.items() if name not in held_out]
    require_enough(len(views), len(dataset.cameras) - len(held_out), warnings)
    silhouettes = VisualHull(views, dataset.stage) if masks else None
    count = splat_count(mean_subject_pixels(views), settings.splat_density, settings.max_splats, settings.fill_budget)
    if masks and masks.is_empty:
        points = Points.none()
    else:
        wanted = round(STARTING_SHARE * count)
        points = _starting_points(dataset.stage, views, silhouettes, given_points, settings.points, wanted)
    if trains_over_plate(dataset.take, settings):
        loaded, faults = with_plate_backgrounds(dataset, loaded, fitted)
        views, warnings = [loaded[view.camera.name] for view in views], warnings + faults
    return Frame(
        number=number,
        views=views,
        held_out=[view for name, view in loaded.items() if name in held_out],
        lenses={name: fitted[name].lens for name in loaded},
        silhouettes=silhouettes,
        points=points,
        hair_seeds=find_hair_seeds(views, points, round(_HAIR_SEED_SHARE * count)),
        splats=count,
        warnings=warnings,
        seconds=time.perf_counter() - started,
        stage_radius=dataset.stage.radius,
        mattes=mattes,
        mask_images=masks.images if masks else {},
    )


def _unposed(dataset: Dataset, cameras: Sequence[Camera]) -> list[str]:
    posed = {camera.name for camera in cameras}
    return [
        f"{each.name} is left out: the frame's model lacks it." for each in dataset.cameras if each.name not in posed
    ]


def _starting_points(
    stage: StageSpace,
    views: list[View],
    silhouettes: Silhouettes | None,
    given: Points | None,
    source: PointSource,
    count: int,
) -> Points:
    def on_subject(points: Points) -> Points:
        inside = silhouettes.contain(points.positions, _STRAY_SLACK * stage.radius) if silhouettes else slice(None)
        return Points(points.positions[inside], points.colours[inside])

    if source is not PointSource.SIFT and silhouettes:
        points = hull_surface.coloured(silhouettes, *hull_surface.surface_points(silhouettes, stage, count))
        if source is PointSource.AUTO and given:
            points = _completed(on_subject(given), points, _COVERED * stage.radius)
    elif source is not PointSource.SIFT and given:
        points = given
    else:
        seeing = [(view.camera, view.colour, view.matte) for view in views if view.subject_pixels]
        points = on_subject(triangulate_features(*zip(*seeing, strict=True)))
    if len(points) < MIN_POINTS:
        raise FrameError(f"only {len(points)} starting points were found; give the take masks and use --points hull")
    return points


def _completed(own: Points, from_hull: Points, reach: float) -> Points:
    """Features fail on dark and plain cloth, so the hull fills in where the model's own points are few or none."""
    if not len(own):
        return from_hull
    gaps, _ = KDTree(own.positions).query(from_hull.positions)
    farthest = np.argsort(-gaps)[: max(len(from_hull) - len(own), np.count_nonzero(gaps > reach))]
    return own.joined(Points(from_hull.positions[farthest], from_hull.colours[farthest]))


def prefetched(numbers: Iterable[int], load: Callable[[int], Frame]) -> Generator[tuple[int, Callable[[], Frame]]]:
    """Each frame's number and a call that gives it. The next frame loads while the caller works on this one."""
    pool = ThreadPoolExecutor(1, "prefetch")
    try:
        loading = ((number, pool.submit(load, number).result) for number in numbers)
        for current, _ in pairwise(chain(loading, [None])):
            assert current
            yield current
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
