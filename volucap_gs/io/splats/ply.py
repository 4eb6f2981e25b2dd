"""The standard 3D Gaussian splatting PLY."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray
from plyfile import PlyData, PlyElement, PlyParseError

from volucap_gs.core.errors import FrameError, UserError
from volucap_gs.core.listing import listed
from volucap_gs.geometry.sh import DC as SH_DC
from volucap_gs.geometry.sh import coefficient_count
from volucap_gs.io.splats.unpacking import compressed_coefficients, is_compressed, unpack_compressed
from volucap_gs.scene.splats import Splats

POSITION = ["x", "y", "z"]
DC = ["f_dc_0", "f_dc_1", "f_dc_2"]
SCALE = ["scale_0", "scale_1", "scale_2"]
ROTATION = ["rot_0", "rot_1", "rot_2", "rot_3"]
RGB = ["red", "green", "blue"]
_UP_COMMENT = re.compile(r"(?:vertical|up)[ _]?axis\s*[:=]?\s*([-+]?[xyz])\b", re.IGNORECASE)
_MOTION_PROPERTY = re.compile(r"(?:motion|omega|trbf|velocity|vel|rot_r)_\w+|v[xyz]|t|ts|time|duration|scale_t|t_scale")
_DISC_THINNESS = math.log(1000)  # a 2DGS surfel has no third scale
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
    """Standard, compressed, 2DGS or with plain RGB. The arrays are copies: the file is not left mapped."""
    return _read(path, lambda ply: unpack_compressed(ply) if is_compressed(ply) else _splats_from(ply))


def as_stored(splats: Splats, double_positions: bool = False) -> Splats:
    """Exactly what `read_ply` would give back after `write_ply`."""
    means = np.ascontiguousarray(splats.means, np.float64 if double_positions else np.float32)
    rest = splats.log_scales, _unit_quats(splats.quats_wxyz), splats.opacity_logits, splats.sh
    return Splats(means, *(np.ascontiguousarray(part, np.float32) for part in rest))


class PlyFacts(NamedTuple):
    sh_degree: int
    up_axis: str | None = None  # if a comment states it, as nerfstudio's does
    motion_properties: tuple[str, ...] = ()  # of 4D trainers; they are not read


def ply_facts(path: Path) -> PlyFacts:
    """Checks the file as `read_ply` does, without loading its splats."""

    def facts(ply: PlyData) -> PlyFacts:
        degree = math.isqrt(compressed_coefficients(ply) if is_compressed(ply) else _coefficients_in(ply)) - 1
        stated = _UP_COMMENT.search("\n".join([*ply.comments, *ply["vertex"].comments]))
        motion = tuple(filter(_MOTION_PROPERTY.fullmatch, ply["vertex"].data.dtype.names))
        return PlyFacts(degree, stated[1].lower().removeprefix("+") if stated else None, motion)

    return _read(path, facts)


def _read(path: Path, extract: Callable[[PlyData], Result]) -> Result:
    try:
        with path.open("rb") as file:
            return extract(PlyData.read(file))
    except OSError as error:
        problem = f"cannot be read ({error.strerror}): check the path and its permissions"
    except _NotSplats as error:
        problem = f"is not a standard Gaussian splat PLY ({error}): export it as a 3DGS PLY"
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
    present = {*vertices.dtype.names, SCALE[2], *(DC if set(RGB) <= set(vertices.dtype.names) else ())}
    if missing := [name for name in POSITION + _attribute_names(coefficients) if name not in present]:
        raise _NotSplats(f"it lacks {listed(missing)}")
    return coefficients


def _splats_from(ply: PlyData) -> Splats:
    coefficients, vertices = _coefficients_in(ply), ply["vertex"].data
    rest = _rest_names(coefficients)
    by_coefficient = [rest[channel * (coefficients - 1) + k] for k in range(coefficients - 1) for channel in range(3)]
    has_dc, is_2d = set(DC) <= set(vertices.dtype.names), SCALE[2] not in vertices.dtype.names
    sh = _columns(vertices, (DC if has_dc else RGB) + by_coefficient).reshape(len(vertices), coefficients, 3)
    if not has_dc:
        kind = vertices.dtype["red"]
        sh[:, 0] = (
            sh[:, 0] / (np.iinfo(kind).max if kind.kind == "u" else 255 if sh[:, 0].max(initial=0) > 2 else 1) - 0.5
        ) / SH_DC
    log_scales = _columns(vertices, SCALE[: 3 - is_2d])
    return Splats(
        means=_columns(vertices, POSITION, np.float64 if vertices.dtype["x"].itemsize == 8 else np.float32),
        log_scales=np.column_stack([log_scales, log_scales.min(1) - _DISC_THINNESS]) if is_2d else log_scales,
        quats_wxyz=_columns(vertices, ROTATION),
        opacity_logits=_columns(vertices, ["opacity"])[:, 0],
        sh=sh,
    )


def _columns(vertices: NDArray, names: list[str], dtype: type = np.float32) -> NDArray:
    values: NDArray = np.empty((len(vertices), len(names)), dtype)
    chosen = np.asarray(vertices)[names]
    for start in range(0, len(vertices), BLOCK_ROWS):
        values[start : start + BLOCK_ROWS] = structured_to_unstructured(chosen[start : start + BLOCK_ROWS])
    return values
