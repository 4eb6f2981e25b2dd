"""`mask`: writes a take's masks to its overrides folder, to be fixed by hand."""

from dataclasses import dataclass, field
from pathlib import Path

from numpy.typing import NDArray

from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.errors import FrameError, UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.parsing import frames_text, select_frames
from volucap_gs.core.publish import atomic_write
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frame_masks import frame_masks
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.io.media.images import write_image
from volucap_gs.io.takes.cameras import select_cameras
from volucap_gs.io.takes.overrides import PHOTOS_FOLDER, camera_folders, write_owner
from volucap_gs.masks.matte import draw_overlay, resize_to
from volucap_gs.pipeline.overview import masks_text
from volucap_gs.runs.events import FrameFailed, Listener, Planned, Progressed, Warned
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import ImageFiles, Take


@dataclass(frozen=True)
class MaskConfig:
    take: Take
    settings: Settings = field(default_factory=Settings)
    frames: str | None = None
    cameras: str | None = None
    device: str = "auto"
    is_folder_named: bool = False  # with --overrides, so it may lie inside the take


@dataclass
class WrittenMasks:
    folder: Path
    written: list[Path] = field(default_factory=list)
    kept: int = 0
    failures: list[int] = field(default_factory=list)


def write_overrides(config: MaskConfig, listener: Listener) -> WrittenMasks:
    take, folder = config.take, config.take.overrides
    assert folder
    frames = select_frames(config.frames, take.frames)
    names = select_cameras(config.cameras, [camera.name for camera in take.rig.cameras])
    if resolve_mask_source(take, config.settings.masks) is MaskSource.NONE:
        raise UserError(f"There are no masks to write for {take.folder}: choose --masks given, plate or sam.")
    is_beside_results = not config.is_folder_named and folder.parent != take.folder
    if is_beside_results and folder.resolve().is_relative_to(take.folder.resolve()):
        raise UserError(f"The masks would go into the input {take.folder}: name their folder with --overrides.")
    dataset, result = Dataset.of(take, config.device), WrittenMasks(folder)
    lines = {"Take": f"{take.name} ({take.folder})", "Cameras": listed(names), "Frames": frames_text(frames)}
    listener(Planned(lines | {"Masks": masks_text(take, config.settings.masks)}))
    for warning in take.warnings:
        listener(Warned(warning))
    write_owner(take, folder, frames)
    for index, number in enumerate(frames):
        listener(Progressed(f"frame {number}", index / len(frames)))
        shots = take.shots[number]
        to_do = [name for name in names if name not in shots or not shots[name].override]
        result.kept += len(names) - len(to_do)
        try:
            result.written += _write_frame(dataset, number, to_do, config.settings, listener) if to_do else []
        except FrameError as error:
            result.failures.append(number)
            listener(FrameFailed(number, str(error).rstrip(".")))
    return result


def _write_frame(dataset: Dataset, number: int, names: list[str], settings: Settings, listener: Listener) -> list[Path]:
    folder, subfolders = dataset.take.overrides, camera_folders(dataset.take)
    cameras, _ = dataset.model_of(number)
    masks = frame_masks(dataset, number, cameras, settings, with_images=False)
    assert folder and masks
    mattes = masks.mattes | masks.rejected

    def save(path: Path, pixels: NDArray) -> None:
        with atomic_write(path, folder) as temp_file:
            write_image(temp_file, pixels)

    def write(camera: Camera, shot: ImageFiles) -> Path | None:
        stem = f"{number + dataset.take.frame_offsets.get(camera.name, 0):06d}"  # its image's number
        image, path = dataset.reader.colour(shot), folder / subfolders[camera.name] / f"{stem}.png"
        if path.exists():  # saved since the take was opened
            return None
        levels = resize_to(mattes[camera.name].levels(), image.shape)
        save(folder / PHOTOS_FOLDER / subfolders[camera.name] / f"{stem}.jpg", draw_overlay(image, levels))
        save(path, levels)
        return path

    written, faults = dataset.each_view(number, write, [each for each in cameras if each.name in mattes.keys() & names])
    if rough := [name for name in written if name in masks.rejected]:
        faults.append(
            f"For {listed(rough)}, a rough mask from the other cameras is written instead: fix it or delete it."
        )
    for warning in (*masks.warnings, *faults):
        listener(Warned(f"Frame {number}: {warning}"))
    return list(written.values())
