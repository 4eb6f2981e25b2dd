"""Loads a frame for training: views, the visual hull, and starting points."""

import time
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.config.budget import INITIAL_SPLAT_FRACTION, splat_count
from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import PointSource
from volucap_gs.core.errors import FrameError
from volucap_gs.core.notices import Note
from volucap_gs.core.parallel import in_parallel
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frame_masks import frame_masks, require_enough_views
from volucap_gs.dataset.levels import blank_images, cell_levels
from volucap_gs.dataset.sift import triangulate_features
from volucap_gs.dataset.sizes import size_warnings
from volucap_gs.dataset.views import Corrections, ViewLoader, correct_view
from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging import hull_surface
from volucap_gs.imaging.hair_seeds import are_near, find_hair_seeds
from volucap_gs.imaging.silhouettes import Silhouettes
from volucap_gs.imaging.visual_hull import VisualHull
from volucap_gs.masks.matte import Matte
from volucap_gs.runs.records import CellLevels, FrameRecord
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.points import Points
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.view import View, mean_subject_pixels

if TYPE_CHECKING:  # loading needs no torch
    from volucap_gs.render.target_cache import TargetCache

MIN_POINTS = 20
_STRAY_SLACK = 0.03  # of the cameras' distance
_HAIR_SEED_SLACK = 0.01  # likewise
_HAIR_SEED_FRACTION = 0.05  # of the splats, at most
_COVERED = 0.015  # likewise: a model's own point stands for the hull this far round it

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class FrameData:
    number: int
    views: list[View]  # to train on
    held_out: list[View]
    cameras: dict[str, Camera]  # as calibrated, with lenses fitted to the stored images
    stage: StageSpace
    silhouettes: Silhouettes | None  # None if the take has no masks
    points: Points  # the initial point cloud; empty on an empty stage
    splats: int  # the target count
    warnings: list[str]
    seconds: float  # spent loading it
    has_sift_points: bool
    hair_seeds: Points  # loose hair outside the masks
    mattes: dict[str, Matte]  # by camera, on the stored images
    mask_images: dict[str, NDArray]  # overlays of faulty masks, by folder
    levels: dict[str, CellLevels]  # by camera, before any correction
    targets: "TargetCache | None" = None  # its views, laid out for the device

    @property
    def lenses(self) -> dict[str, Lens]:
        return {name: camera.lens for name, camera in self.cameras.items()}

    @cached_property
    def hull(self) -> Points | None:
        """Points on the visual hull's surface. None without masks or a subject."""
        if not self.silhouettes:
            return None
        return (
            _hull_points(self.silhouettes, self.stage, self.splats) if self.has_sift_points else self.points
        ) or None

    def corrected(self, corrections: Corrections) -> Self:
        if not corrections:
            return self
        started, correct = time.perf_counter(), partial(correct_view, corrections=corrections)
        views, held_out = in_parallel(correct, self.views), in_parallel(correct, self.held_out)
        seconds = self.seconds + time.perf_counter() - started
        return replace(self, views=views, held_out=held_out, seconds=seconds, targets=None)

    def record(self, fingerprint: str) -> FrameRecord:
        """The part of a frame's record that describes its input."""
        return FrameRecord(
            frame=self.number,
            fingerprint=fingerprint,
            cameras=len(self.views),
            points=len(self.points),
            prepare_seconds=round(self.seconds, 2),
            warnings=self.warnings,
            notes=[text for text in self.warnings if isinstance(text, Note)],
        )

    def belongs(self, positions: NDArray) -> NDArray:
        """Which positions could be part of the subject."""
        radius = self.stage.radius
        if self.silhouettes:
            inside = self.silhouettes.contain(positions, _STRAY_SLACK * radius)
            inside[~inside] = are_near(positions[~inside], self.hair_seeds, _HAIR_SEED_SLACK * radius)
            return inside
        reach = max(radius, np.quantile(np.linalg.norm(self.points.positions, axis=1), 0.99))
        return np.linalg.norm(positions, axis=1) < 10 * reach


def load_frame(
    dataset: Dataset, number: int, settings: Settings, held_out: Collection[str] = (), with_images: bool = True
) -> FrameData:
    """Without camera corrections, since a take's first frame is loaded before they are known."""
    started = time.perf_counter()
    cameras, given_points = dataset.model_of(number)
    masks = frame_masks(dataset, number, cameras, settings, held_out, with_images)
    mattes = masks.mattes if masks else {}
    usable = [camera for camera in cameras if not masks or camera.name in mattes]
    loader = ViewLoader.as_trained(dataset, settings, {})
    loaded = loader.read(number, usable, mattes)
    blank = blank_images(dataset, number, loaded.views)
    loaded = loaded._replace(views={name: view for name, view in loaded.views.items() if name not in blank})
    warnings = [
        *_unposed(dataset, cameras),
        *size_warnings(cameras, loaded.cameras),
        *(masks.warnings if masks else ()),
        *loaded.faults,
        *blank.values(),
    ]
    views = [view for name, view in loaded.views.items() if name not in held_out]
    require_enough_views(len(views), len(dataset.cameras) - len(held_out), warnings)
    seeing = [name for name, view in loaded.views.items() if view.subject_pixels]
    measured = in_parallel(lambda name: cell_levels(loaded.views[name], loaded.cameras[name].lens), seeing)
    levels = dict(zip(seeing, measured, strict=True))
    silhouettes = VisualHull(views, dataset.stage) if masks else None
    pixels = mean_subject_pixels(views)
    count = splat_count(pixels, settings.splat_density, settings.max_splats, settings.fill_budget, bool(masks))
    if masks and masks.is_empty:
        points = Points.none()
    else:
        points = _initial_points(dataset.stage, views, silhouettes, given_points, settings.points, count)
    loaded = loader.finish(loaded._replace(faults=[]))  # after the hull, since a plate may thin the mattes
    views = [loaded.views[view.camera.name] for view in views]
    return FrameData(
        number=number,
        views=views,
        held_out=[view for name, view in loaded.views.items() if name in held_out],
        cameras={name: camera for name, camera in loaded.cameras.items() if name not in blank},
        stage=dataset.stage,
        silhouettes=silhouettes,
        points=points,
        has_sift_points=settings.points is PointSource.SIFT,
        hair_seeds=find_hair_seeds(views, points, round(_HAIR_SEED_FRACTION * count)),
        splats=count,
        warnings=warnings + loaded.faults,
        seconds=time.perf_counter() - started,
        mattes=mattes,
        mask_images=masks.images if masks else {},
        levels=levels,
    )


def _hull_points(silhouettes: Silhouettes, stage: StageSpace, splats: int) -> Points:
    found = hull_surface.surface_points(silhouettes, stage, round(INITIAL_SPLAT_FRACTION * splats))
    return hull_surface.colour_points(silhouettes, *found)


def _unposed(dataset: Dataset, cameras: Sequence[Camera]) -> list[str]:
    posed = {camera.name for camera in cameras}
    return [
        f"{each.name} is left out: the frame's model lacks it." for each in dataset.cameras if each.name not in posed
    ]


def _initial_points(
    stage: StageSpace,
    views: list[View],
    silhouettes: Silhouettes | None,
    given: Points | None,
    source: PointSource,
    splats: int,
) -> Points:
    def on_subject(points: Points) -> Points:
        inside = silhouettes.contain(points.positions, _STRAY_SLACK * stage.radius) if silhouettes else slice(None)
        return Points(points.positions[inside], points.colours[inside])

    if source is not PointSource.SIFT and silhouettes:
        points = _hull_points(silhouettes, stage, splats)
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
    """SIFT fails on dark and plain cloth, so hull points fill in where the COLMAP model has few or none."""
    if not len(own):
        return from_hull
    gaps, _ = KDTree(own.positions).query(from_hull.positions)
    farthest = np.argsort(-gaps)[: max(len(from_hull) - len(own), np.count_nonzero(gaps > reach))]
    return own.joined(Points(from_hull.positions[farthest], from_hull.colours[farthest]))


def prefetch(numbers: Iterable[int], load: Callable[[int], Item]) -> Generator[tuple[int, Callable[[], Item]]]:
    """Each frame's number and a call that gives it. The next frame loads while the caller works on this one."""
    pool = ThreadPoolExecutor(1, "prefetch")
    try:
        loading = ((number, pool.submit(load, number).result) for number in numbers)
        for current, _ in pairwise(chain(loading, [None])):
            assert current
            yield current
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
