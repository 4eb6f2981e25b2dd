"""The masks that a calibration is checked against: each camera's own, never mended by the other cameras."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from volucap_gs.errors import UserError
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.masks.matte import fitted
from volucap_gs.masks.plate import Evidence, Exposure
from volucap_gs.masks.regions import as_levels, grown, worn
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.choices import MaskSource
from volucap_gs.scene.stage import Stage
from volucap_gs.scene.take import Shot, Take
from volucap_gs.stages.events import Listener, Progressed
from volucap_gs.stages.footage import Footage
from volucap_gs.stages.mask_sources import Drafter, chosen_source
from volucap_gs.stages.settings import Settings

WORKING_SIDE = 1280  # a shrunk mask's soft edge still places its outline to a pixel of a 6K picture
READING_SHARE = 0.5  # of the check's time


@dataclass(frozen=True, eq=False)
class CheckedMasks:
    footage: Footage
    source: MaskSource
    frames: list[int]
    cameras: list[Camera]  # in the calibration's world, at the mattes' size
    zoom: dict[str, float]  # the picture's pixels to each of the mattes'
    mattes: dict[str, list[NDArray | None]]  # by camera, one a frame
    warnings: list[str]


def read_masks(take: Take, settings: Settings, frames: list[int], device: str, tell: Listener) -> CheckedMasks:
    if settings.masks is MaskSource.NONE or (settings.masks is MaskSource.AUTO and not (take.masked or take.plates)):
        raise UserError(
            f"The check compares the subject's outlines: give {take.folder} masks or a clean plate, "
            "or choose --masks sam."
        )
    source = chosen_source(take, settings.masks)
    if source is MaskSource.SAM or take.models:
        footage = Footage.of(take, device)
    else:  # no stage is sought, since a wrong calibration has none
        footage = Footage(take, Stage(Similarity(), np.zeros(3), 1.0), take.rig.cameras)
    found: dict[str, tuple[Camera, float]] = {}
    mattes: dict[str, list[NDArray | None]] = {camera.name: [None] * len(frames) for camera in take.rig.cameras}
    warnings = []
    for index, frame in enumerate(frames):
        tell(Progressed(f"Reading frame {frame}", READING_SHARE * index / len(frames)))
        read, faults = _frame_masks(footage, frame, source, settings)
        warnings += faults
        for name, (camera, matte) in read.items():
            small = camera.moved(footage.stage.from_calibration.inverse()).with_lens(camera.lens.capped(WORKING_SIDE))
            lens = found.setdefault(name, (small, camera.lens.fx / small.lens.fx))[0].lens
            mattes[name][index] = fitted(matte, (lens.height, lens.width))
    cameras = [found[name][0] for name in mattes if name in found]
    zoom = {name: each for name, (_, each) in found.items()}
    return CheckedMasks(footage, source, frames, cameras, zoom, mattes, list(dict.fromkeys(warnings)))


def _frame_masks(
    footage: Footage, frame: int, source: MaskSource, settings: Settings
) -> tuple[dict[str, tuple[Camera, NDArray]], list[str]]:
    if source is MaskSource.SAM:
        small = settings.model_copy(update={"res": min(settings.res, WORKING_SIDE)})
        drafts, faults = Drafter(footage, frame, footage.model_of(frame)[0], small, ()).drafts(source)
        return {name: (draft.camera, draft.matte.levels()) for name, draft in drafts.items()}, faults

    def read(camera: Camera, shot: Shot) -> tuple[Camera, NDArray]:
        lens = camera.lens.capped(WORKING_SIDE)
        if source is MaskSource.PLATE and not shot.override:
            return camera, _against_plate(footage, camera, shot, (lens.width, lens.height))
        return camera, fitted(footage.stored_matte(camera, shot), (lens.height, lens.width))

    return footage.each_view(frame, read)


def _against_plate(footage: Footage, camera: Camera, shot: Shot, size: tuple[int, int]) -> NDArray:
    picture, plate = footage.reader.resized(shot, size), footage.backgrounds.plate(camera, size)
    exposure = Exposure.between(picture, plate)
    evidence = Evidence(picture, exposure.expected(picture, plate), plate.spread, exposure.noise)
    reach = max(2, max(size) // 200)
    return as_levels(worn(grown(evidence.possible & grown(evidence.sure, reach), reach), reach))
