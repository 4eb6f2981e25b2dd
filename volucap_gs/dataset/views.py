"""Loads views as training sees them: undistorted, masked, over the clean plate, and with the camera corrections."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.parallel import in_parallel
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.plate_background import over_plate
from volucap_gs.masks.matte import Matte
from volucap_gs.runs.records import CameraCorrection
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import ImageFiles, Take
from volucap_gs.scene.view import View

Corrections = Mapping[str, CameraCorrection]  # by camera


def trains_over_plate(take: Take, settings: Settings) -> bool:
    return (
        settings.over_plate and bool(take.plates) and resolve_mask_source(take, settings.masks) is not MaskSource.NONE
    )


def uses_plates(take: Take, settings: Settings) -> bool:
    """Whether the result depends on the plates. One that only feeds a warning can be replaced without retraining."""
    makes_masks = resolve_mask_source(take, settings.masks) not in (MaskSource.GIVEN, MaskSource.NONE)
    return makes_masks or trains_over_plate(take, settings)


def with_plate_backgrounds(
    dataset: Dataset, views: Mapping[str, View], cameras: Mapping[str, Camera]
) -> tuple[dict[str, View], list[str]]:
    """`cameras` have the sensors' lenses. A view whose plate is unusable trains on its mask alone, with a warning."""

    def with_plate(name: str) -> View:
        view = views[name]
        plate = dataset.plate_view(cameras[name], view.camera.lens) if view.subject_pixels else None
        return view if plate is None else over_plate(view, plate)

    done = dict(zip(views, in_parallel(with_plate, views), strict=True))
    names = [name for name, view in done.items() if view.subject_pixels and not view.plate]
    warning = f"The clean plate is missing or no longer matches for {', '.join(names)}, so only masks are used there."
    return done, [warning] * bool(names)


def correct_view(view: View, corrections: Corrections) -> View:
    correction = corrections.get(view.camera.name)
    return correction.loaded().applied(view) if correction else view


class LoadedViews(NamedTuple):
    views: dict[str, View]
    cameras: dict[str, Camera]  # as calibrated, with lenses fitted to the stored images
    faults: list[str]  # warnings about cameras that are left out, or lack a usable plate


@dataclass(frozen=True, eq=False)
class ViewLoader:
    dataset: Dataset
    long_side: int
    corrections: Corrections = field(default_factory=dict)
    over_plate: bool = False
    crop_to_subject: bool = True

    @classmethod
    def as_trained(cls, dataset: Dataset, settings: Settings, corrections: Corrections) -> Self:
        over_plate = trains_over_plate(dataset.take, settings)
        return cls(dataset, settings.res, corrections, over_plate, settings.crop_to_subject)

    def load(self, frame: int, cameras: Sequence[Camera], mattes: Mapping[str, Matte] | None = None) -> LoadedViews:
        return self.finish(self.read(frame, cameras, mattes))

    def read(
        self,
        frame: int,
        cameras: Sequence[Camera],
        mattes: Mapping[str, Matte] | None = None,
        window_of: Callable[[Camera], Lens | None] | None = None,
    ) -> LoadedViews:
        """Undistorted and masked. Without `mattes`, by the stored masks. A window of None skips its camera."""
        dataset, fitted = self.dataset, {}

        def read(camera: Camera, files: ImageFiles) -> View | None:
            window = None if self.crop_to_subject else camera.lens.capped(self.long_side).without_distortion()
            if window_of and (window := window_of(camera)) is None:
                return None
            if mattes is None:
                view = dataset.read_view(camera, files, self.long_side, window)
            else:
                view = dataset.masked_view(camera, files, self.long_side, window, mattes.get(camera.name))
            fitted[camera.name] = camera
            return view

        views, faults = dataset.each_view(frame, read, cameras)
        return LoadedViews(views, {name: fitted[name] for name in views}, faults)

    def finish(self, read: LoadedViews) -> LoadedViews:
        """Adds the plate backgrounds and the corrections."""
        views, faults = read.views, list[str]()
        if self.over_plate:
            views, faults = with_plate_backgrounds(self.dataset, views, read.cameras)
        views = {name: correct_view(view, self.corrections) for name, view in views.items()}
        return LoadedViews(views, read.cameras, read.faults + faults)
