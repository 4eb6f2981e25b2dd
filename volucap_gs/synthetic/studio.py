"""The empty studio: a marked floor inside a round wall of panels and lamps."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import RectBivariateSpline

from volucap_gs.geometry.lens import Lens
from volucap_gs.scene.camera import Camera

WALL_RADIUS = 3.8
WALL_HEIGHT = 4.6
PANELS = 24
PANEL_COLOURS = ((176, 184, 190), (150, 163, 172), (196, 198, 196), (128, 146, 156), (184, 178, 166))
SKIRTING_COLOUR = (72, 77, 84)
TEXELS_PER_METRE = 160
SHARPEST_PLATE = 900  # the studio is out of focus, so a larger plate is an enlargement
RAY_KNOTS = 17


class Studio:
    def __init__(self, seed: int) -> None:
        random = np.random.default_rng(seed)
        self._floor = _weathered(_paint_floor(), random)
        self._wall = _weathered(_paint_wall(random), random)

    def plate(self, camera: Camera) -> NDArray:
        """[H, W, 3] uint8 sRGB. The camera is in metres."""
        width, height = camera.lens.width, camera.lens.height
        lens = camera.lens.resized(2 * width, 2 * height).capped(SHARPEST_PLATE)
        across, down = _rays(lens)
        dx, dy, dz = (a * across + b * down + c for a, b, c in camera.rotation.T.tolist())
        x, y, z = camera.centre.tolist()
        spread, outward = dx * dx + dy * dy, x * dx + y * dy
        to_wall = (np.sqrt(outward**2 + spread * (WALL_RADIUS**2 - x * x - y * y)) - outward) / spread
        to_floor = z / np.maximum(-dz, 1e-6)
        distance = np.minimum(to_wall, to_floor)
        hit_x, hit_y, hit_z = x + distance * dx, y + distance * dy, z + distance * dz
        wall = _look_up(self._wall, (np.arctan2(hit_y, hit_x) + math.pi) * WALL_RADIUS, hit_z)
        floor = _look_up(self._floor, hit_x + WALL_RADIUS, hit_y + WALL_RADIUS)
        image = cv2.copyTo(floor, (to_floor < to_wall).astype(np.uint8), wall)
        resampling = cv2.INTER_AREA if lens.height > height else cv2.INTER_LINEAR
        return cv2.resize(image, (width, height), interpolation=resampling)


def _rays(lens: Lens) -> list[NDArray]:
    """x/z and y/z of every pixel. Distortion is smooth, so a spline through a few exact rays gives the rest."""
    columns, rows = np.linspace(0, lens.width, RAY_KNOTS), np.linspace(0, lens.height, RAY_KNOTS)
    knots = lens.unproject(np.dstack(np.meshgrid(columns, rows)))
    centres = np.arange(lens.height) + 0.5, np.arange(lens.width) + 0.5
    return [RectBivariateSpline(rows, columns, knots[..., axis])(*centres).astype(np.float32) for axis in (0, 1)]


def _look_up(texture: NDArray, x: NDArray, y: NDArray) -> NDArray:
    columns, rows = x * TEXELS_PER_METRE - 0.5, y * TEXELS_PER_METRE - 0.5
    return cv2.remap(texture, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _texels(metres: float) -> int:
    return round(metres * TEXELS_PER_METRE)


def _paint_floor() -> NDArray:
    size, middle = _texels(2 * WALL_RADIUS), _texels(WALL_RADIUS)
    floor = np.full((size, size, 3), (120, 123, 126), np.uint8)
    cv2.circle(floor, (middle, middle), _texels(1.5), (156, 157, 155), cv2.FILLED, cv2.LINE_AA)
    for joint in range(_texels(0.2), size, _texels(0.8)):
        floor[joint : joint + 2] -= 18
        floor[:, joint : joint + 2] -= 18
    cv2.circle(floor, (middle, middle), _texels(1.5), (214, 184, 84), _texels(0.04), cv2.LINE_AA)
    cv2.drawMarker(floor, (middle, middle), (220, 220, 214), cv2.MARKER_CROSS, _texels(0.24), 3, cv2.LINE_AA)
    # The skirting's colour runs onto the floor, which hides the step from one texture to the other.
    cv2.circle(floor, (middle, middle), middle, SKIRTING_COLOUR, _texels(0.2), cv2.LINE_AA)
    return floor


def _paint_wall(random: np.random.Generator) -> NDArray:
    """Row 0 is at the floor."""
    wall = np.full((_texels(WALL_HEIGHT), _texels(math.tau * WALL_RADIUS), 3), SKIRTING_COLOUR, np.uint8)
    panel_width = math.tau * WALL_RADIUS / PANELS

    def hang(panel: int, margin: float, bottom: float, top: float, colour: tuple[int, int, int]) -> None:
        left, right = panel * panel_width + margin, (panel + 1) * panel_width - margin
        wall[_texels(bottom) : _texels(top), _texels(left) : _texels(right)] = colour

    for panel in range(PANELS):
        for bottom, top in ((0.14, 1.2), (1.23, 2.3), (2.33, 3.4), (3.43, 4.5)):
            hang(panel, 0.015, bottom, top, PANEL_COLOURS[random.integers(len(PANEL_COLOURS))])
        if panel % 3 == 0:
            for bottom in (0.4, 2.55):
                hang(panel, 0.2, bottom, bottom + 0.62, (58, 60, 66))
                hang(panel, 0.23, bottom + 0.03, bottom + 0.59, (246, 245, 238))
    return wall


def _weathered(texture: NDArray, random: np.random.Generator) -> NDArray:
    """Mottled, and softened as if out of focus."""
    height, width = texture.shape[:2]
    for cell in (60, 6):
        blotches = random.integers(0, 8, (height // cell, width // cell), np.uint8)
        stain = cv2.resize(blotches, (width, height), interpolation=cv2.INTER_LINEAR)
        texture = cv2.subtract(texture, cv2.cvtColor(stain, cv2.COLOR_GRAY2RGB))
    return cv2.GaussianBlur(texture, (0, 0), 1.0)
