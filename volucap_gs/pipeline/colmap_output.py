"""Writes a frame as a COLMAP training folder, in the calibration's own world."""

from pathlib import Path

import cv2

from volucap_gs.core.errors import UserError
from volucap_gs.dataset.frames import Frame
from volucap_gs.imaging.undistort import centred_pinhole
from volucap_gs.io.colmap.writer import image_names, write_model
from volucap_gs.io.media.images import write_image
from volucap_gs.pipeline.run import Run
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import ImageFiles

_PNG_BYTES_A_PIXEL = 2.2  # the image, its mask and its cut-out together
_BYTES_A_POINT = 60


def has_model(run: Run, frame: int) -> bool:
    """Whether the frame's folder has all that is asked for now."""
    outputs, folder = run.request.outputs, run.folder.model_path(frame)
    has_cameras = (folder / "sparse" / "0" / ("cameras.txt" if outputs.text else "cameras.bin")).is_file()
    return has_cameras and (not outputs.keep_images or (folder / "images").is_dir())


def model_bytes(run: Run, frame: Frame) -> float:
    lenses = (lens.capped(run.request.settings.res) for lens in frame.lenses.values())
    pixels = sum(lens.width * lens.height for lens in lenses) if run.request.outputs.keep_images else 0
    return _BYTES_A_POINT * len(frame.points) + _PNG_BYTES_A_PIXEL * pixels


def write_frame_model(run: Run, frame: Frame) -> None:
    dataset, outputs, long_side = run.dataset, run.request.outputs, run.request.settings.res
    usable = {view.camera.name: view.camera for view in (*frame.views, *frame.held_out)}
    pinholes = {name: centred_pinhole(lens, long_side) for name, lens in frame.lenses.items() if name in usable}
    # A sensor that does not hold its own optical axis has no centred image.
    pinholes = {name: lens for name, lens in pinholes.items() if lens.width and lens.height}
    to_calibration = dataset.stage.from_calibration.inverse()
    cameras = [usable[name].with_lens(lens).moved(to_calibration) for name, lens in pinholes.items()]
    names = image_names([camera.name for camera in dataset.cameras], ".png")
    points = frame.points.moved(to_calibration)
    target = run.folder.model_path(frame.number)

    def write_images(camera: Camera, shot: ImageFiles) -> bool:
        view = dataset.masked_view(camera, shot, long_side, pinholes[camera.name], frame.mattes.get(camera.name))
        images = {"images": view.colour}
        if view.is_masked:
            # Black as well as clear outside the mask, for trainers that ignore alpha.
            cut_out = cv2.merge([cv2.copyTo(view.colour, view.matte), view.matte])
            images |= {"masks": view.matte, "masked_images": cut_out}
        for kind, pixels in images.items():
            write_image(_made(draft / kind) / names[camera.name], pixels)
        return True

    with run.folder.publish(target) as draft:
        write_model(_made(draft / "sparse" / "0"), cameras, names, points, outputs.text)
        # Images that an earlier command asked for are not lost to one that does not mention them.
        if outputs.keep_images or (target / "images").is_dir():
            sensors = [usable[name].with_lens(frame.lenses[name]) for name in pinholes]
            if faults := dataset.each_view(frame.number, write_images, sensors)[1]:
                raise UserError(f"Frame {frame.number} changed while it was being read ({faults[0]}) Run this again.")


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder
