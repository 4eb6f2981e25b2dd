"""The photographs that an outfit is measured against."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from statistics import mode

from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.backdrop import over_plate
from volucap_gs.imaging.views import subject_window
from volucap_gs.report.framing import window_on
from volucap_gs.report.witness import Photograph
from volucap_gs.runs.records import CameraCorrection
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import Shot
from volucap_gs.stages.corrections import corrected
from volucap_gs.stages.footage import Footage
from volucap_gs.stages.mask_sources import Drafter, chosen_source
from volucap_gs.stages.settings import Settings


def photographs_of(
    footage: Footage,
    frame: int,
    settings: Settings,
    positions: NDArray,
    held_out: Collection[str],
    corrections: Mapping[str, CameraCorrection],
) -> list[Photograph]:
    """Their masks are not repaired, since faults in them are findings. Each window holds `positions` and the mask."""
    cameras = footage.model_of(frame)[0]
    drafts, _ = Drafter(footage, frame, cameras, settings, held_out).drafts(chosen_source(footage.take, settings.masks))

    def read(camera: Camera, shot: Shot) -> Photograph | None:
        matte = drafts[camera.name].matte
        window = window_on(positions, camera, settings.res, subject_window(camera.lens, matte.levels(), settings.res))
        if window is None:
            return None
        view = footage.masked_view(camera, shot, settings.res, window, matte)
        plate, correction = footage.plate_view(camera, window), corrections.get(camera.name)
        if (
            plate is not None and view.subject_pixels and over_plate(view, plate).backdrop
        ):  # or else it no longer matches
            plate = corrected(replace(view, colour=plate), correction).colour
        else:
            plate = None
        return Photograph(corrected(view, correction), plate, camera.name in held_out)

    return list(footage.each_view(frame, read, [each for each in cameras if each.name in drafts])[0].values())


def usual_lens(footage: Footage, frame: int) -> Lens:
    """One with the size that most of the frame's pictures have."""
    lenses = list(footage.each_view(frame, lambda camera, _: camera.lens)[0].values())
    size = mode((lens.width, lens.height) for lens in lenses)
    return next(lens for lens in lenses if (lens.width, lens.height) == size)
