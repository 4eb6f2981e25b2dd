"""The masks that a calibration is checked against: each camera's own, never repaired from the other cameras."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.errors import UserError
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.mask_sources import MaskProvider, resolve_mask_source
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.imaging.morphology import as_levels, dilate, erode
from volucap_gs.masks.matte import resize_to
from volucap_gs.masks.plate import Exposure, PlateDifference
from volucap_gs.runs.events import Listener, Progressed
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.take import ImageFiles, Take

WORKING_SIDE = 1280  # a downscaled mask's soft edge still places its outline to a pixel of a 6K image
READING_PROGRESS = 0.5  # of the check's time


@dataclass(frozen=True, eq=False)
class CheckedMasks:
    dataset: Dataset
    source: MaskSource
    frames: list[int]
    cameras: list[Camera]  # in the calibration's world, at the mattes' size
    zoom: dict[str, float]  # image pixels per matte pixel
    mattes: dict[str, list[NDArray | None]]  # by camera, one per frame
    warnings: list[str]

    def read_matte(self, name: str, frame: int) -> NDArray | None:
        """Of another frame, as `mattes` has them. None where there is none, or it would take SAM."""
        dataset, size = self.dataset, next(each.lens for each in self.cameras if each.name == name)
        if self.source is MaskSource.SAM or dataset.take.models or frame not in dataset.take.shots:
            return None
        cameras = [each for each in dataset.cameras if each.name == name]
        found = dataset.each_view(frame, partial(_read_matte, dataset, self.source), cameras)[0].get(name)
        return resize_to(found[1], (size.height, size.width)) if found else None


def read_masks(take: Take, settings: Settings, frames: list[int], device: str, listener: Listener) -> CheckedMasks:
    if settings.masks is MaskSource.NONE or (settings.masks is MaskSource.AUTO and not (take.masked or take.plates)):
        raise UserError(
            f"The check compares the subject's outlines: give {take.folder} masks or a clean plate, "
            "or choose --masks sam."
        )
    source = resolve_mask_source(take, settings.masks)
    if source is MaskSource.SAM or take.models:
        dataset = Dataset.of(take, device)
    else:  # use a placeholder stage, since none may be found from a wrong calibration
        dataset = Dataset(take, StageSpace(Similarity(), np.zeros(3), 1.0), take.rig.cameras)
    found: dict[str, tuple[Camera, float]] = {}
    mattes: dict[str, list[NDArray | None]] = {camera.name: [None] * len(frames) for camera in take.rig.cameras}
    warnings = []
    for index, frame in enumerate(frames):
        listener(Progressed(f"Reading frame {frame}", READING_PROGRESS * index / len(frames)))
        read, skipped = _frame_masks(dataset, frame, source, settings)
        warnings += skipped
        for name, (camera, matte) in read.items():
            small = camera.moved(dataset.stage.from_calibration.inverse()).with_lens(camera.lens.capped(WORKING_SIDE))
            lens = found.setdefault(name, (small, camera.lens.fx / small.lens.fx))[0].lens
            mattes[name][index] = resize_to(matte, (lens.height, lens.width))
    cameras = [found[name][0] for name in mattes if name in found]
    zoom = {name: each for name, (_, each) in found.items()}
    return CheckedMasks(dataset, source, frames, cameras, zoom, mattes, list(dict.fromkeys(warnings)))


def _frame_masks(
    dataset: Dataset, frame: int, source: MaskSource, settings: Settings
) -> tuple[dict[str, tuple[Camera, NDArray]], list[str]]:
    if source is MaskSource.SAM:
        small = settings.model_copy(update={"res": min(settings.res, WORKING_SIDE)})
        masks, skipped = MaskProvider(dataset, frame, dataset.model_of(frame)[0], small, ()).load(source)
        return {name: (mask.camera, mask.matte.levels()) for name, mask in masks.items()}, skipped
    return dataset.each_view(frame, partial(_read_matte, dataset, source))


def _read_matte(dataset: Dataset, source: MaskSource, camera: Camera, files: ImageFiles) -> tuple[Camera, NDArray]:
    lens = camera.lens.capped(WORKING_SIDE)
    if source is MaskSource.PLATE and not files.override:
        return camera, _against_plate(dataset, camera, files, (lens.width, lens.height))
    return camera, resize_to(dataset.stored_matte(camera, files), (lens.height, lens.width))


def _against_plate(dataset: Dataset, camera: Camera, files: ImageFiles, size: tuple[int, int]) -> NDArray:
    image, plate = dataset.reader.resized(files, size), dataset.backgrounds.plate(camera, size)
    exposure = Exposure.between(image, plate)
    evidence = PlateDifference(image, exposure.expected(image, plate), plate.spread, exposure.noise)
    reach = max(2, max(size) // 200)
    return as_levels(erode(dilate(evidence.possible & dilate(evidence.sure, reach), reach), reach))
