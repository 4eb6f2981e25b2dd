"""Cameras and rigs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import Similarity, normalized, rigid, transform_points

DIRECTIONS = {
    "right": (1, 0, 0),
    "left": (-1, 0, 0),
    "down": (0, 1, 0),
    "up": (0, -1, 0),
    "forward": (0, 0, 1),
    "back": (0, 0, -1),
}


def ours_from_axes(words: Sequence[str]) -> NDArray:
    """The matrix from camera axes named like ("right", "up", "back") to ours. A reflection if they are left-handed."""
    return np.array([DIRECTIONS[word] for word in words], float).T


@dataclass(frozen=True, eq=False)
class Camera:
    name: str
    lens: Lens
    cam_from_world: NDArray  # [4, 4] float64; x right, y down, z forward
    exif_orientation: int = 1  # only a hint of which way is up: lens and pose describe the stored pixels

    @property
    def rotation(self) -> NDArray:
        """Its rows are the camera's right, down and forward in the world."""
        return self.cam_from_world[:3, :3]

    @property
    def centre(self) -> NDArray:
        return -self.rotation.T @ self.cam_from_world[:3, 3]

    @property
    def projection_matrix(self) -> NDArray:
        """[3, 4]: K [R | t], without distortion."""
        return self.lens.matrix @ self.cam_from_world[:3]

    def project(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """World points [N, 3] to pixels [N, 2] and depths [N]."""
        local = transform_points(self.cam_from_world, points)
        with np.errstate(all="ignore"):
            return self.lens.project(local[:, :2] / local[:, 2:]), local[:, 2]

    def directions(self, pixels: NDArray) -> NDArray:
        """Pixels [N, 2] to unit vectors [N, 3] in the world."""
        return normalized(np.column_stack([self.lens.unproject(pixels), np.ones(len(pixels))]) @ self.rotation)

    def pixels_in_image(self, xyz: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The index, flat pixel index and depth of each point of `xyz` [3, N] that a pinhole camera has in view."""
        width, height, projection = self.lens.width, self.lens.height, self.projection_matrix.astype(xyz.dtype)
        us, vs, depths = np.einsum("ij,jn->in", projection[:, :3], xyz) + projection[:, 3:]
        indices = np.flatnonzero((us >= 0) & (vs >= 0) & (us < width * depths) & (vs < height * depths))
        depths = depths[indices]
        rows = np.minimum((vs[indices] / depths).astype(np.intp), height - 1)
        columns = np.minimum((us[indices] / depths).astype(np.intp), width - 1)
        return indices, rows * width + columns, depths

    def pixels_a_metre_at(self, point: NDArray) -> float:
        return self.lens.fx / max(float(np.linalg.norm(point - self.centre)), 0.1)

    def moved(self, new_from_world: Similarity) -> Self:
        """The same camera, described in another world."""
        rotation = self.rotation @ new_from_world.rotation.T
        return replace(self, cam_from_world=rigid(rotation, -rotation @ new_from_world.apply(self.centre)))

    def with_lens(self, lens: Lens) -> Self:
        return replace(self, lens=lens)


@dataclass(frozen=True, eq=False)
class Rig:
    cameras: tuple[Camera, ...]
    warnings: tuple[str, ...] = ()  # about parts of the calibration that were ignored
    format: str = ""  # as an operator would name it
    metres_per_unit: float | None = None  # this, `up` and `floor` are set only if the format or its mapping states them
    up: str | None = None
    floor: float | None = None
    calibrated: tuple[Camera, ...] = ()  # every camera in the file, even if a take drops or renames `cameras`

    @property
    def stage_cameras(self) -> tuple[Camera, ...]:
        """The cameras that define the stage: all calibrated ones, so that a missing camera does not move it."""
        return self.calibrated or self.cameras


def centres_of(cameras: Sequence[Camera]) -> NDArray:
    return np.array([camera.centre for camera in cameras])
