"""What one camera sees of the cast, alone and over its clean plate."""

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.scene.camera import Camera
from volucap_gs.synthetic.cast import Surface
from volucap_gs.synthetic.colour import to_linear, to_srgb
from volucap_gs.synthetic.lighting import highlights
from volucap_gs.synthetic.triangles import draw_triangles


def cut_out(surface: Surface, camera: Camera) -> NDArray:
    """[H, W, 4] uint8: sRGB, not premultiplied, and coverage. The camera is in metres."""
    pixels, depths = camera.project(surface.positions)
    shine = highlights(surface.positions, surface.normals, surface.gloss, camera.centre)
    vertices = np.column_stack([pixels, depths, surface.uvs, surface.light, shine])
    rgba = np.zeros((camera.lens.height, camera.lens.width, 4), np.uint8)
    draw_triangles(rgba, vertices, surface.triangles, *surface.textures)
    return rgba


def over_plate(rgba: NDArray, plate: NDArray) -> NDArray:
    coverage = cv2.extractChannel(rgba, 3)
    image = cv2.copyTo(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), coverage, plate.copy())
    edge = np.unravel_index(np.flatnonzero((coverage > 0) & (coverage < 255)), coverage.shape)
    alpha = coverage[edge][:, None] / 255
    image[edge] = to_srgb(alpha * to_linear(image[edge]) + (1 - alpha) * to_linear(plate[edge]))
    return image


def mask_of(rgba: NDArray) -> NDArray:
    """255 where the cast covers at least half of the pixel, else 0."""
    return cv2.threshold(cv2.extractChannel(rgba, 3), 127, 255, cv2.THRESH_BINARY)[1]
