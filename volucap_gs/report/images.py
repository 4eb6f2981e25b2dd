"""Images for pages. Pixels are uint8 RGB."""

import base64
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.masks.matte import resize_to
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.viewpoint import Upright

BACKGROUND = 186, 188, 192  # both black and white cloth stand out from it
_ELLIPSE, _OUTLINE = (255, 214, 0), (0, 170, 255)


class EmbeddedImage(NamedTuple):
    uri: str
    width: int
    height: int


def embed(pixels: NDArray, quality: int = 88) -> EmbeddedImage:
    _, data = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])
    return EmbeddedImage(f"data:image/jpeg;base64,{base64.b64encode(data.tobytes()).decode()}", *pixels.shape[1::-1])


def on_background(rgba: NDArray, plate: NDArray | None = None) -> NDArray:
    behind = np.asarray(BACKGROUND if plate is None else plate, np.float32)
    return cv2.convertScaleAbs(255 * rgba[..., :3] + (1 - rgba[..., 3:]) * behind)


def upright(pixels: NDArray, camera: Camera) -> NDArray:
    return np.ascontiguousarray(np.rot90(pixels, Upright.of(camera).turns))


def rescale(pixels: NDArray, scale: float) -> NDArray:
    width, height = (max(1, round(scale * side)) for side in pixels.shape[1::-1])
    if scale <= 1:
        return resize_to(pixels, (height, width))
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_CUBIC)


def limit_size(pixels: NDArray, long_side: int) -> NDArray:
    return rescale(pixels, min(1, long_side / max(pixels.shape[:2])))


def draw_ellipse(pixels: NDArray, centre: NDArray, radii: NDArray, long_side: int) -> NDArray:
    """The image scaled to `long_side`, with an ellipse that stays inside it and shows on any colour."""
    scale = long_side / max(pixels.shape[:2])
    drawn = rescale(pixels, scale).copy()
    first, last = np.clip(scale * np.array([centre - radii, centre + radii]), 4, np.array(drawn.shape[1::-1]) - 4)
    box = ((first + last) / 2).tolist(), (last - first).tolist(), 0
    for colour, thickness in (((20, 20, 20), 9), (_ELLIPSE, 5)):
        cv2.ellipse(drawn, box, colour, thickness, cv2.LINE_AA)
    return drawn


def draw_outline(pixels: NDArray, matte: NDArray) -> NDArray:
    edges, _ = cv2.findContours((matte >= 128).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(pixels.copy(), edges, -1, _OUTLINE, 1 + max(matte.shape) // 600)


def crop_square(pixels: NDArray, centre: NDArray, side: float, shown_side: int) -> NDArray:
    """The square is moved or shrunk to stay inside the image."""
    size = np.array(pixels.shape[1::-1])
    side = max(1, min(round(side), size.min()))
    left, top = np.clip(np.round(centre - side / 2), 0, size - side).astype(int)
    return rescale(pixels[top : top + side, left : left + side], shown_side / side)


def heatmap(errors: NDArray, max_error: float) -> NDArray:
    return cv2.applyColorMap(cv2.convertScaleAbs(errors, alpha=255 / max_error), cv2.COLORMAP_INFERNO)[..., ::-1]
