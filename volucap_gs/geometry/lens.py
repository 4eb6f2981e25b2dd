"""One lens model that holds Metashape's frame camera and COLMAP's perspective cameras."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

NEWTON_STEPS = 20


def _series(coefficients: tuple[float, ...], r2: NDArray) -> NDArray:
    """1 + c1 r^2 + c2 r^4 + ..."""
    return np.polyval([*reversed(coefficients), 1.0], r2)


@dataclass(frozen=True)
class Lens:
    """Pixels have a corner origin: the first pixel's centre is (0.5, 0.5).

    Width and height are 0 where a calibration does not state them, until `sized` takes them from an image.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    skew: float = 0.0  # pixels of u for each unit of distorted y
    radial: tuple[float, ...] = ()  # terms of r^2, r^4, ...
    radial_divisor: tuple[float, ...] = ()  # OpenCV's k4, k5, k6
    tangential: tuple[float, float] = (0.0, 0.0)  # p1, p2 in OpenCV's order
    tangential_gain: tuple[float, ...] = ()  # Metashape's old p3, p4

    @property
    def is_pinhole(self) -> bool:
        return not any((self.skew, *self.radial, *self.radial_divisor, *self.tangential))

    @property
    def has_size(self) -> bool:
        return self.width > 0

    @property
    def matrix(self) -> NDArray:
        return np.array([[self.fx, self.skew, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def project(self, rays: NDArray) -> NDArray:
        """[..., 2] of (x/z, y/z) to [..., 2] pixels."""
        x, y = rays[..., 0], rays[..., 1]
        r2 = x * x + y * y
        radial = _series(self.radial, r2) / _series(self.radial_divisor, r2)
        gain = _series(self.tangential_gain, r2)
        p1, p2 = self.tangential
        distorted_x = x * radial + gain * (2 * p1 * x * y + p2 * (r2 + 2 * x * x))
        distorted_y = y * radial + gain * (2 * p2 * x * y + p1 * (r2 + 2 * y * y))
        return np.stack(
            [self.cx + self.fx * distorted_x + self.skew * distorted_y, self.cy + self.fy * distorted_y], -1
        )

    def unproject(self, pixels: NDArray) -> NDArray:
        """The inverse of `project`; NaN where the model folds back before it reaches the pixel."""
        start = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        rays, nudge = start, 1e-7
        with np.errstate(all="ignore"):
            for _ in range(NEWTON_STEPS):
                here = self.project(rays)
                du, dv = np.moveaxis(pixels - here, -1, 0)
                ux, vx = np.moveaxis(self.project(rays + np.array([nudge, 0])) - here, -1, 0) / nudge
                uy, vy = np.moveaxis(self.project(rays + np.array([0, nudge])) - here, -1, 0) / nudge
                determinant = ux * vy - uy * vx
                solved = np.hypot(du, dv) < 1e-7
                if solved.all():
                    break
                rays = rays + np.stack([vy * du - uy * dv, ux * dv - vx * du], -1) / determinant[..., None]
            solved &= (determinant > 0) & (ux > 0)
        return np.where(solved[..., None], rays, np.nan)

    def sized(self, width: int, height: int) -> Self:
        """A lens without a size is taken to describe this image's pixels; any other is unchanged."""
        return self if self.has_size else replace(self, width=width, height=height)

    def resized(self, width: int, height: int) -> Self:
        """The same field of view on another number of pixels."""
        across, down = width / self.width, height / self.height
        return replace(
            self,
            width=width,
            height=height,
            fx=self.fx * across,
            fy=self.fy * down,
            cx=self.cx * across,
            cy=self.cy * down,
            skew=self.skew * across,
        )

    def capped(self, long_side: int | None) -> Self:
        """Shrunk so that no side exceeds `long_side`; never enlarged."""
        longest = max(self.width, self.height)
        if long_side is None or longest <= long_side:
            return self
        scale = long_side / longest
        return self.resized(max(1, round(self.width * scale)), max(1, round(self.height * scale)))

    def cropped(self, left: int, top: int, width: int, height: int) -> Self:
        return replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)

    def without_distortion(self) -> Self:
        return type(self)(self.width, self.height, self.fx, self.fy, self.cx, self.cy)
