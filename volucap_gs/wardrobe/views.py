"""The photographs that an outfit is measured against."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from statistics import mode

from numpy.typing import NDArray

from volucap_gs.config.settings import Settings
from volucap_gs.core.parallel import in_parallel
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.mask_sources import MaskProvider, resolve_mask_source
from volucap_gs.dataset.views import ViewLoader, correct_view
from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.plate_background import over_plate
from volucap_gs.imaging.views import subject_window
from volucap_gs.report.framing import crop_window
from volucap_gs.runs.records import CameraCorrection
from volucap_gs.scene.camera import Camera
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
    masks, _ = MaskProvider(dataset, frame, cameras, settings, held_out).load(
        resolve_mask_source(dataset.take, settings.masks)
    )

    mattes = {name: mask.matte for name, mask in masks.items()}

    def window_of(camera: Camera) -> Lens | None:
        masked = subject_window(camera.lens, mattes[camera.name].levels(), settings.res)
        return crop_window(positions, camera, settings.res, masked)

    usable = [camera for camera in cameras if camera.name in mattes]
    loaded = ViewLoader(dataset, settings.res).read(frame, usable, mattes, window_of)

    def photograph(name: str) -> Photograph:
        view = loaded.views[name]
        plate = dataset.plate_view(loaded.cameras[name], view.camera.lens)
        if plate is not None and view.subject_pixels and over_plate(view, plate).plate:  # or else it no longer matches
            plate = correct_view(replace(view, colour=plate), corrections).colour
        else:
            plate = None
        return Photograph(correct_view(view, corrections), plate, name in held_out)

    return in_parallel(photograph, loaded.views)


def usual_lens(dataset: Dataset, frame: int) -> Lens:
    """One with the size that most of the frame's images have."""
    lenses = list(dataset.each_view(frame, lambda camera, _: camera.lens)[0].values())
    size = mode((lens.width, lens.height) for lens in lenses)
    return next(lens for lens in lenses if (lens.width, lens.height) == size)
