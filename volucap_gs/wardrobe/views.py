"""The photographs that an outfit is measured against."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from statistics import mode

from numpy.typing import NDArray

from volucap_gs.config.settings import Settings
from volucap_gs.dataset.corrections import corrected
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.mask_sources import MaskProvider, chosen_source
from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.plate_background import over_plate
from volucap_gs.imaging.views import subject_window
from volucap_gs.report.framing import window_on
from volucap_gs.runs.records import CameraCorrection
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import ImageFiles
from volucap_gs.wardrobe.view_comparison import Photograph


def photographs_of(
    dataset: Dataset,
    frame: int,
    settings: Settings,
    positions: NDArray,
    held_out: Collection[str],
    corrections: Mapping[str, CameraCorrection],
) -> list[Photograph]:
    """Their masks are not repaired, since faults in them are findings. Each window holds `positions` and the mask."""
    cameras = dataset.model_of(frame)[0]
    drafts, _ = MaskProvider(dataset, frame, cameras, settings, held_out).drafts(
        chosen_source(dataset.take, settings.masks)
    )

    def read(camera: Camera, shot: ImageFiles) -> Photograph | None:
        matte = drafts[camera.name].matte
        window = window_on(positions, camera, settings.res, subject_window(camera.lens, matte.levels(), settings.res))
        if window is None:
            return None
        view = dataset.masked_view(camera, shot, settings.res, window, matte)
        plate, correction = dataset.plate_view(camera, window), corrections.get(camera.name)
        if plate is not None and view.subject_pixels and over_plate(view, plate).plate:  # or else it no longer matches
            plate = corrected(replace(view, colour=plate), correction).colour
        else:
            plate = None
        return Photograph(corrected(view, correction), plate, camera.name in held_out)

    return list(dataset.each_view(frame, read, [each for each in cameras if each.name in drafts])[0].values())


def usual_lens(dataset: Dataset, frame: int) -> Lens:
    """One with the size that most of the frame's images have."""
    lenses = list(dataset.each_view(frame, lambda camera, _: camera.lens)[0].values())
    size = mode((lens.width, lens.height) for lens in lenses)
    return next(lens for lens in lenses if (lens.width, lens.height) == size)
