"""What is written of a frame's input: a COLMAP folder in the calibration's world, and overlays of faulty masks."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.manifest import Ownership
from volucap_gs.core.notices import notice
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import FrameData
from volucap_gs.imaging.undistort import centred_pinhole
from volucap_gs.io.colmap.writer import image_names, write_model
from volucap_gs.io.media.images import read_colour, write_image
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.store import RunStore
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import ImageFiles

_PNG_BYTES_A_PIXEL = 2.2  # the image, its mask and its cut-out together
_BYTES_A_POINT = 60
_SAME_LEVELS, _MAX_CHANGED = 12, 0.002  # and the fraction of values that may differ by more


def model_bytes(config: RunConfig, frame: FrameData) -> float:
    lenses = (lens.capped(config.settings.res) for lens in frame.lenses.values())
    pixels = sum(lens.width * lens.height for lens in lenses) if config.outputs.keep_images else 0
    return _BYTES_A_POINT * len(frame.points) + _PNG_BYTES_A_PIXEL * pixels


def write_frame_model(store: RunStore, dataset: Dataset, frame: FrameData) -> None:
    outputs, long_side = store.config.outputs, store.config.settings.res
    pinholes = {name: centred_pinhole(lens, long_side) for name, lens in frame.lenses.items()}
    # A sensor that does not hold its own optical axis has no centred image.
    pinholes = {name: lens for name, lens in pinholes.items() if lens.width and lens.height}
    to_calibration = dataset.stage.from_calibration.inverse()
    cameras = [frame.cameras[name].with_lens(lens).moved(to_calibration) for name, lens in pinholes.items()]
    names = image_names([camera.name for camera in dataset.cameras], ".png")
    points = frame.points.moved(to_calibration)
    target = store.folder.model_path(frame.number)

    def write_images(camera: Camera, files: ImageFiles) -> bool:
        view = dataset.masked_view(camera, files, long_side, pinholes[camera.name], frame.mattes.get(camera.name))
        images = {"images": view.colour}
        if view.is_masked:
            # Black as well as clear outside the mask, for trainers that ignore alpha.
            cut_out = cv2.merge([cv2.copyTo(view.colour, view.matte), view.matte])
            images |= {"masks": view.matte, "masked_images": cut_out}
        for kind, pixels in images.items():
            write_image(_made(temp / kind) / names[camera.name], pixels)
        return True

    with store.folder.temp_folder() as temp:
        write_model(_made(temp / "sparse" / "0"), cameras, names, points, outputs.text)
        # Images that an earlier command asked for are not lost to one that does not mention them.
        if outputs.keep_images or (target / "images").is_dir():
            sensors = [frame.cameras[name] for name in pinholes]
            if faults := dataset.each_view(frame.number, write_images, sensors)[1]:
                raise UserError(f"Frame {frame.number} changed while it was being read ({faults[0]}) Run this again.")
        # The cameras come last, since a folder counts as a model once it has them.
        written = sorted((path for path in temp.rglob("*") if path.is_file()), key=lambda path: path.stem == "cameras")
        _replace_files(store, frame.number, target, {target / path.relative_to(temp): path for path in written})


def shows_same_images(store: RunStore, dataset: Dataset, number: int) -> bool | None:
    """Whether a frame's prepared images are the take's, by a few cameras. None if none can be compared."""
    names, long_side = image_names([camera.name for camera in dataset.cameras], ".png"), store.config.settings.res

    def is_same(camera: Camera, files: ImageFiles) -> bool:
        stored = read_colour(store.folder.model_path(number) / "images" / names[camera.name])
        now = dataset.masked_view(camera, files, long_side, centred_pinhole(camera.lens, long_side), None).colour
        return stored.shape == now.shape and float(np.mean(cv2.absdiff(stored, now) > _SAME_LEVELS)) < _MAX_CHANGED

    found = list(dataset.each_view(number, is_same, sample_evenly(dataset.cameras, 3))[0].values())
    return sum(found) > len(found) / 2 if found else None


def _replace_files(store: RunStore, number: int, inside: Path, files: dict[Path, Path]) -> None:
    """A frame's files in one folder, from temp files by target. An edited file is a correction, so it stays in use."""
    folder, manifest = store.folder, store.folder.manifest(number)
    edited = [path for path in files if manifest.ownership(path) is Ownership.CHANGED]
    manifest.publish(
        {path: temp for path, temp in files.items() if path not in edited}, folder.scratch, folder.require_ticket
    )
    stale = [path for path in manifest.paths if inside in path.parents and path not in files]
    with suppress(PermissionError):  # a viewer holds one
        edited += manifest.remove(stale, folder.scratch)
    folder.remove_empty_folders(stale)
    if edited:
        names = listed(path.relative_to(inside).as_posix() for path in edited)
        notice(f"Edited, so kept as they are in {inside}: {names}. Delete one to have it written again.")


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def write_mask_images(store: RunStore, frame: FrameData) -> None:
    """Also removes those of faults that have been fixed since."""
    folder, files = store.folder, {}
    with folder.temp_folder() as temp:
        for subfolder, image in frame.mask_images.items():
            write_image(path := temp / f"{subfolder}.png", image)
            files[folder.mask_checks / subfolder / f"{frame.number:06d}.png"] = path
        _replace_files(store, frame.number, folder.mask_checks, files)
