"""The standard 3D Gaussian splatting PLY."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray
from plyfile import PlyData, PlyElement, PlyParseError

from volucap_gs.core.errors import FrameError, UserError
from volucap_gs.core.listing import listed
from volucap_gs.geometry.sh import coefficient_count
from volucap_gs.scene.splats import Splats

POSITION = ["x", "y", "z"]
DC = ["f_dc_0", "f_dc_1", "f_dc_2"]
SCALE = ["scale_0", "scale_1", "scale_2"]
ROTATION = ["rot_0", "rot_1", "rot_2", "rot_3"]
BLOCK_ROWS = 16384  # a few megabytes, so that millions of splats are never held twice

Result = TypeVar("Result")


def bytes_per_splat(sh_degree: int) -> int:
    return 4 * len(POSITION + _attribute_names(coefficient_count(sh_degree)))


def write_ply(path: Path, splats: Splats, double_positions: bool = False) -> None:
    """`double_positions` is for worlds far from their origin, where float32 steps would show."""
    _require_finite(path, splats)
    position_type, attributes = "<f8" if double_positions else "<f4", _attribute_names(splats.sh.shape[1])
    row = np.dtype([(name, position_type) for name in POSITION] + [(name, "<f4") for name in attributes])
    packed_row = np.dtype([("position", position_type, 3), ("attributes", "<f4", len(attributes))])
    described = PlyElement.describe(np.broadcast_to(np.zeros((), row), len(splats)), "vertex")
    with path.open("wb") as file:
        file.write(f"{PlyData([described], byte_order='<').header}\n".encode("ascii"))
        for start in range(0, len(splats), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            block = np.empty(len(splats.means[rows]), packed_row)
            block["position"] = splats.means[rows]
            np.concatenate(_attribute_columns(splats, rows), axis=1, out=block["attributes"])
            file.write(block.data)


def read_ply(path: Path) -> Splats:
    """Any SH degree, property order and extra properties. The arrays are copies: the file is not left mapped."""
    return _read(path, _splats_from)


def as_stored(splats: Splats, double_positions: bool = False) -> Splats:
    """Exactly what `read_ply` would give back after `write_ply`."""
    means = np.ascontiguousarray(splats.means, np.float64 if double_positions else np.float32)
    rest = splats.log_scales, _unit_quats(splats.quats_wxyz), splats.opacity_logits, splats.sh
    return Splats(means, *(np.ascontiguousarray(part, np.float32) for part in rest))


def ply_sh_degree(path: Path) -> int:
    """Checks the file as `read_ply` does, without loading its splats."""
    return _read(path, lambda ply: math.isqrt(_coefficients_in(ply)) - 1)


def _read(path: Path, extract: Callable[[PlyData], Result]) -> Result:
    try:
        with path.open("rb") as file:
            return extract(PlyData.read(file))
    except OSError as error:
        problem = f"cannot be read ({error.strerror}): check the path and its permissions"
    except _NotSplats as error:
        problem = f"is not a standard Gaussian splat PLY ({error}): export it as an uncompressed 3DGS PLY"
    except (PlyParseError, ValueError, TypeError, OverflowError, MemoryError) as error:
        problem = f"is damaged or not a PLY file ({error}): copy or export it again"
    # Raised out here, because a chained traceback would keep the file mapped, and so locked on Windows.
    raise UserError(f"{path} {problem}.")


class _NotSplats(Exception):
    """A valid PLY that does not hold splats."""


def _rest_names(coefficients: int) -> list[str]:
    return [f"f_rest_{index}" for index in range(3 * (coefficients - 1))]


def _attribute_names(coefficients: int) -> list[str]:
    return [*DC, *_rest_names(coefficients), "opacity", *SCALE, *ROTATION]


def _require_finite(path: Path, splats: Splats) -> None:
    limit = np.finfo(np.float32).max
    for name, values in vars(splats).items():
        # A NaN fails both comparisons.
        if values.size and not (values.min() >= -limit and values.max() <= limit):
            raise FrameError(f"{path} was not written, as its {name} are not all finite: train the frame again.")


def _unit_quats(quats_wxyz: NDArray) -> NDArray:
    quats = quats_wxyz.astype(np.float64)
    quats[~quats.any(axis=1), 0] = 1  # viewers divide by the length
    return quats / np.linalg.norm(quats, axis=1, keepdims=True)


def _attribute_columns(splats: Splats, rows: slice) -> list[NDArray]:
    sh, quats = splats.sh[rows], _unit_quats(splats.quats_wxyz[rows])
    rest_by_channel = [sh[:, 1:, channel] for channel in range(3)]
    return [sh[:, 0], *rest_by_channel, splats.opacity_logits[rows, None], splats.log_scales[rows], quats]


def _coefficients_in(ply: PlyData) -> int:
    if "vertex" not in ply:
        raise _NotSplats("it has no vertices")
    vertices = ply["vertex"].data
    rest_count = sum(name.startswith("f_rest_") for name in vertices.dtype.names)
    coefficients = rest_count // 3 + 1
    if rest_count % 3 or not (coefficients**0.5).is_integer():
        raise _NotSplats(f"its {rest_count} f_rest properties fit no SH degree")
    if missing := [name for name in POSITION + _attribute_names(coefficients) if name not in vertices.dtype.names]:
        raise _NotSplats(f"it lacks {listed(missing)}")
    return coefficients


def _splats_from(ply: PlyData) -> Splats:
    coefficients, vertices = _coefficients_in(ply), ply["vertex"].data
    rest = _rest_names(coefficients)
    by_coefficient = [rest[channel * (coefficients - 1) + k] for k in range(coefficients - 1) for channel in range(3)]
    return Splats(
        means=_columns(vertices, POSITION, np.float64 if vertices.dtype["x"].itemsize == 8 else np.float32),
        log_scales=_columns(vertices, SCALE),
        quats_wxyz=_columns(vertices, ROTATION),
        opacity_logits=_columns(vertices, ["opacity"])[:, 0],
        sh=_columns(vertices, DC + by_coefficient).reshape(len(vertices), coefficients, 3),
    )


def _columns(vertices: NDArray, names: list[str], dtype: type = np.float32) -> NDArray:
    values: NDArray = np.empty((len(vertices), len(names)), dtype)
    chosen = np.asarray(vertices)[names]
    for start in range(0, len(vertices), BLOCK_ROWS):
        values[start : start + BLOCK_ROWS] = structured_to_unstructured(chosen[start : start + BLOCK_ROWS])
    return values
