"""Draws a camera's mask edge, the rig's visual hull and the stage's floor over its image."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from volucap_gs.imaging.undistort import coverage
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.stage import StageSpace

MASK_COLOUR, SHAPE_COLOUR, STAGE_COLOUR = (0, 255, 0), (255, 0, 255), (255, 220, 0)
FAULT_COLOUR = 200, 0, 0
_THUMBNAIL = 320
_LINE_SAMPLES = 40
_SUBPIXEL_BITS = 4


def overlay(
    image: NDArray, matte: NDArray | None, camera: Camera, shape: tuple[NDArray, float], stage: StageSpace | None
) -> NDArray:
    """`image` and `matte` have the size of the camera's lens; `shape` is points on a surface, and their spacing."""
    drawn = cv2.convertScaleAbs(image, alpha=0.75)
    for line in _stage_lines(stage) if stage else ():
        pixels = _visible(camera, line)[0]
        # OpenCV draws with a centre origin.
        fixed_point = ((pixels - 0.5) * 2**_SUBPIXEL_BITS).round().astype(np.int32)
        cv2.polylines(drawn, [fixed_point], False, STAGE_COLOUR, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    _draw_edge(drawn, _covered(camera, *shape), SHAPE_COLOUR, 2)
    if matte is not None:
        _draw_edge(drawn, matte, MASK_COLOUR, 1)
    return drawn


def _draw_edge(image: NDArray, matte: NDArray, colour: tuple[int, int, int], thickness: int) -> None:
    edges = cv2.findContours((matte >= 128).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(image, edges, -1, colour, thickness)


def _visible(camera: Camera, points: NDArray) -> tuple[NDArray, NDArray]:
    """Pixels and depths. Far outside the image, a lens model can fold points back into it."""
    local = (points - camera.centre) @ camera.rotation.T
    return camera.project(points[np.hypot(*local[:, :2].T) < 1.1 * coverage(camera.lens).radius * local[:, 2]])


def _covered(camera: Camera, points: NDArray, spacing: float) -> NDArray:
    lens = camera.lens
    covered = np.zeros((lens.height, lens.width), np.uint8)
    pixels, depths = _visible(camera, points)
    inside = ((pixels >= 0) & (pixels < (lens.width, lens.height))).all(1)
    if not inside.any():
        return covered
    covered[tuple(pixels[inside, ::-1].astype(int).T)] = 255
    width = 2 * min(20, int(np.ceil(spacing * lens.fx / np.median(depths)))) + 3
    return cv2.morphologyEx(covered, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width)))


def _grid_step(stage: StageSpace) -> float:
    """In metres: a metre for a studio, a tenth for a table top."""
    return float(10 ** np.floor(np.log10(stage.radius / 1.5)))


def _stage_lines(stage: StageSpace) -> list[NDArray]:
    """Four squares on the floor, and an arrow that points up from one corner; in the calibration's world."""
    step, run = _grid_step(stage), np.linspace(-1, 1, _LINE_SAMPLES)[:, None]
    x, y, z = np.eye(3)
    lines = [run * along + offset * across for along, across in ((x, z), (z, x)) for offset in (-1, 0, 1)]
    for foot in (x + z) / 2, -(x + z) / 2:
        lines.append(foot + (run + 1) / 2 * y)
        lines += [foot + y + (run + 1) / 2 * (0.04 * side - 0.1 * y) for side in (x, -x, z, -z)]
    return [stage.from_calibration.inverse().apply(step * line) for line in lines]


def thumbnail(image: NDArray, label: str, is_faulty: bool) -> NDArray:
    colour = FAULT_COLOUR if is_faulty else (0, 0, 0)
    small = ImageOps.pad(Image.fromarray(image), (_THUMBNAIL, _THUMBNAIL))
    framed = ImageOps.expand(small, (3, 24, 3, 3), colour)
    ImageDraw.Draw(framed).text((6, 3), label, font_size=16)
    return np.asarray(framed)


def contact_sheet(thumbnails: Sequence[NDArray]) -> NDArray:
    columns = math.ceil(math.sqrt(len(thumbnails)))
    cells = [*thumbnails, *[np.zeros_like(thumbnails[0])] * (-len(thumbnails) % columns)]
    return np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)])
