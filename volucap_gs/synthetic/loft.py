"""The one shape that everything is made of, a smooth stack of ellipses with rounded ends: its mesh and mipmaps."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import PchipInterpolator

from volucap_gs.geometry.transforms import normalized
from volucap_gs.synthetic.canvas import Canvas
from volucap_gs.synthetic.skeleton import Bone

Section = tuple[float, float, float, float, float]  # z, half width, half depth, centre x, centre y
SurfaceFunction = Callable[[Canvas], NDArray]

CAP_ANGLES = np.radians([22, 45, 68, 90])
MIN_STEPS = 10
LEVELS = 10
WHITE = 65535


class Loft:
    def __init__(self, sections: Sequence[Section], bottom_cap: float, top_cap: float) -> None:
        """`sections` run upward; each cap adds a dome of that height."""
        rows = np.array(sections, float)
        rows = np.vstack([_dome(rows[0], -bottom_cap)[::-1], rows, _dome(rows[-1], top_cap)])
        steps = np.diff(rows, axis=0)
        distances = np.r_[0, np.cumsum(np.hypot(steps[:, 0], np.abs(steps[:, 1:3]).max(1)))]
        self.length = float(distances[-1])
        self.girth = float(math.pi * rows[:, 1:3].sum(1).max())
        self.sections_at = PchipInterpolator(distances / self.length, rows)  # from a fraction of the length

    def canvas(self, across: NDArray, upward: NDArray, seed: int) -> Canvas:
        """The surface at these fractions of its girth and length."""
        sections = self.sections_at(upward).astype(np.float32)
        angle = ((across - 0.5) * math.tau).astype(np.float32)[None]
        along = (upward * self.length).astype(np.float32)[:, None]
        return Canvas(angle, along, sections[:, :1], sections[:, 1:2], self.girth, self.length, seed)


@dataclass(frozen=True)
class Joint:
    """Above `height`, give or take `blend`, a part follows another bone."""

    bone: Bone
    height: float
    blend: float


@dataclass(frozen=True, eq=False)
class Part:
    loft: Loft
    paint: SurfaceFunction  # to [H, W, 3] linear colour
    bone: Bone
    joint: Joint | None = None
    relief: SurfaceFunction | None = None  # to [H, W] metres outward
    gloss: float = 0.015
    spacing: float = 0.013  # between vertices


@dataclass(frozen=True, eq=False)
class Mesh:
    positions: NDArray  # [V, 3]
    normals: NDArray  # [V, 3]
    uvs: NDArray  # [V, 2], fractions of the girth and the length
    triangles: NDArray  # [T, 3], anticlockwise from outside


def mesh_of(part: Part, seed: int) -> Mesh:
    across, upward = (
        np.linspace(0, 1, max(MIN_STEPS, round(extent / part.spacing)) + 1)
        for extent in (part.loft.girth, part.loft.length)
    )
    canvas = part.loft.canvas(across, upward, seed)
    z, half_width, half_depth, x, y = part.loft.sections_at(upward).T[..., None]
    grid = np.dstack(
        np.broadcast_arrays(x + half_width * np.sin(canvas.angle), y + half_depth * np.cos(canvas.angle), z)
    )
    if part.relief:
        grid += _normals(grid) * part.relief(canvas)[..., None]
    grid[:, -1] = grid[:, 0]
    for pole in (0, -1):
        grid[pole] = grid[pole].mean(0)
    index = np.arange(upward.size * across.size).reshape(upward.size, across.size)
    here, up, beside, diagonal = index[:-1, :-1], index[1:, :-1], index[:-1, 1:], index[1:, 1:]
    triangles = np.stack([here, up, beside, beside, up, diagonal], -1).reshape(-1, 3)
    uvs = np.dstack(np.meshgrid(across, upward))
    return Mesh(grid.reshape(-1, 3), _normals(grid).reshape(-1, 3), uvs.reshape(-1, 2), triangles)


def _dome(rim: NDArray, height: float) -> NDArray:
    rows = np.tile(rim, (len(CAP_ANGLES), 1))
    rows[:, 0] += height * np.sin(CAP_ANGLES)
    rows[:, 1:3] *= np.cos(CAP_ANGLES)[:, None]
    return rows


def _normals(grid: NDArray) -> NDArray:
    """The last column repeats the first, so neighbours are taken across the seam."""
    ring = grid[:, :-1]
    normals = normalized(np.cross(np.gradient(ring, axis=0), np.roll(ring, -1, 1) - np.roll(ring, 1, 1)))
    normals[0], normals[-1] = (0, 0, -1), (0, 0, 1)
    return np.concatenate([normals, normals[:, :1]], 1)


class Textures(NamedTuple):
    """Mipmaps, so that threads finer than a pixel fade and do not alias."""

    texels: NDArray  # [N, 3] uint16 linear colour: every level of every part, row by row
    layout: NDArray  # [parts, LEVELS, 3] first texel, width, height


def paint_textures(parts: Iterable[tuple[Part, int]], texel_size: float) -> Textures:
    """Each part comes with the seed of its noise."""
    return textures_of(_painted(part, seed, texel_size) for part, seed in parts)


def textures_of(images: Iterable[NDArray]) -> Textures:
    """From each part's [H, W, 3] linear colour."""
    levels = [level for image in images for level in _mip_levels((np.clip(image, 0, 1) * WHITE).astype(np.uint16))]
    sizes = np.array([level.shape[1::-1] for level in levels], np.int64)
    counts = sizes.prod(1)
    layout = np.column_stack([np.cumsum(counts) - counts, sizes]).reshape(-1, LEVELS, 3)
    return Textures(np.concatenate([level.reshape(-1, 3) for level in levels]), layout)


def _painted(part: Part, seed: int, texel_size: float) -> NDArray:
    width, height = round(part.loft.girth / texel_size), round(part.loft.length / texel_size)
    return part.paint(part.loft.canvas((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height, seed))


def _mip_levels(image: NDArray) -> Iterator[NDArray]:
    for _ in range(LEVELS):
        yield image
        size = max(2, image.shape[1] // 2), max(2, image.shape[0] // 2)
        # Averaging alone would leave moire from the regular threads in the smaller levels.
        image = cv2.resize(cv2.GaussianBlur(image, (5, 5), 0.8), size, interpolation=cv2.INTER_AREA)
