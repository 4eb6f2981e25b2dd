"""Virtual cameras, and framing the subject with one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import look_at, normalized, rigid
from volucap_gs.scene.box import Box
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.splats import Splats

UP = np.array([0.0, 1.0, 0.0])
DEFAULT_FOV = 30.0  # vertical, in degrees: a portrait lens, with little perspective distortion
DEFAULT_ELEVATION = 5.0
FILL = 0.9  # of the image's tighter side
_SAMPLE, _OUTLIER_FRACTION = 5000, 0.02

Size = tuple[int, int]  # width, height


def centred_lens(size: Size, fov: float) -> Lens:
    width, height = size
    focal = height / 2 / math.tan(math.radians(fov) / 2)
    return Lens(width, height, focal, focal, width / 2, height / 2)


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """A level camera on the stage."""

    position: NDArray
    look_at: NDArray
    fov: float = DEFAULT_FOV

    def camera(self, size: Size) -> Camera:
        is_vertical = abs(normalized(self.look_at - self.position) @ UP) > 1 - 1e-12
        up = np.array([0.0, 0.0, -1.0]) if is_vertical else UP
        return Camera("", centred_lens(size, self.fov), look_at(self.position, self.look_at, up))


def bearing(angle: float, elevation: float) -> NDArray:
    """From the subject to a camera. Both are in degrees; angle 0 is on +Z, and 90 on +X."""
    azimuth, rise = math.radians(angle), math.radians(elevation)
    return np.array([math.sin(azimuth) * math.cos(rise), math.sin(rise), math.cos(azimuth) * math.cos(rise)])


def subject_sample(splats: Splats) -> NDArray:
    """For framing: a sample of the more opaque splats' positions, without small distant floaters."""
    if not len(splats):
        return np.zeros((0, 3))
    opaque = splats.means[splats.opacity_logits >= np.median(splats.opacity_logits)]
    sample = np.asarray(opaque[:: max(1, len(opaque) // _SAMPLE)], float)
    low, high = np.quantile(sample, [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION], axis=0, method="nearest")
    reach = (high - low).max() / 3
    return sample[Box(low - reach, high + reach).holds(sample)]


class Extent:
    """The subject's bounds over some frames. With no splats, those of a person at the origin."""

    def __init__(self, frames: Iterable[Splats]) -> None:
        bodies = [subject_sample(splats) for splats in frames if len(splats)]
        self.is_empty = not bodies
        self._points = np.concatenate(bodies or [np.array([[-0.5, 0, -0.5], [0.5, 1.8, 0.5]])]).astype(np.float64)
        self.box = Box(self._points.min(0), self._points.max(0))
        self.centre = (self.box.low + self.box.high) / 2
        self.size = float((self.box.high - self.box.low).max()) or 1.0

    def distance(self, aspect: float, angles: Iterable[float], elevation: float = DEFAULT_ELEVATION) -> float:
        """The least camera distance that keeps the whole subject in view from each of these angles."""
        reach = FILL * math.tan(math.radians(DEFAULT_FOV) / 2) * np.array([aspect, 1])
        needed = [self.size]
        for angle in angles:
            rotation = Viewpoint(bearing(angle, elevation), np.zeros(3)).camera((1, 1)).rotation
            local = (self._points - self.centre) @ rotation.T
            needed.append(((np.abs(local[:, :2]) / reach).max(1) - local[:, 2]).max())
        return float(max(needed))

    def seen_from(self, distance: float, angle: float = 0, elevation: float = DEFAULT_ELEVATION) -> Viewpoint:
        return Viewpoint(self.centre + distance * bearing(angle, elevation), self.centre)


@dataclass(frozen=True, eq=False)
class Upright:
    """A pinhole camera mounted on its side or upside down, rotated upright about its optical axis."""

    camera: Camera
    turns: int  # quarter turns to the left, as `np.rot90` gives its images

    @classmethod
    def of(cls, camera: Camera) -> Self:
        options = [camera]
        for _ in range(3):
            options.append(_rotated_left(options[-1]))
        # The bias keeps the orientation of a camera that looks nearly straight down.
        downs = [each.rotation[1] @ UP - 0.3 * (each is camera) for each in options]
        turns = int(np.argmin(downs))
        return cls(options[turns], turns)


def _rotated_left(camera: Camera) -> Camera:
    lens, roll = camera.lens, rigid(np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]]), np.zeros(3))
    rotated = Lens(lens.height, lens.width, lens.fy, lens.fx, lens.cy, lens.width - lens.cx)
    return replace(camera, lens=rotated, cam_from_world=roll @ camera.cam_from_world)


def refitted(lens: Lens, size: Size) -> Lens:
    """A pinhole's whole image, centred in this size. Another aspect ratio widens the view and does not stretch it."""
    width, height = size
    scale = min(width / lens.width, height / lens.height)
    cx, cy = width / 2 + scale * (lens.cx - lens.width / 2), height / 2 + scale * (lens.cy - lens.height / 2)
    return Lens(width, height, scale * lens.fx, scale * lens.fy, cx, cy)
