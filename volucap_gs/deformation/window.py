"""A trained window: canonical splats and their fields, as arrays. Reading one needs no torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from volucap_gs.deformation import kernels
from volucap_gs.deformation.shape import CHANNELS, HEADS, HIDDEN, PLANES, SPACE_PLANES, TIME_PLANES, row_times
from volucap_gs.geometry import quaternions
from volucap_gs.geometry.sh import MAX_DEGREE, coefficient_count
from volucap_gs.geometry.transforms import normalized
from volucap_gs.scene.splats import Splats, faded

FIELDS = "motion", "detail"
_HEAD_ENDS = np.cumsum(list(HEADS.values()))


class StoredField:
    def __init__(self, arrays: Mapping[str, NDArray], rows: int) -> None:
        """Raises KeyError or ValueError unless the arrays fit together: the kernels check no bounds."""
        self._arrays = {name: np.ascontiguousarray(values, np.float32) for name, values in arrays.items()}
        self._levels = range(max(1, len(arrays["weights"]) // CHANNELS))
        shapes = {"low": (3,), "extent": (3,), "weights": (len(self._levels) * CHANNELS, HIDDEN), "biases": (HIDDEN,)}
        shapes |= {f"head.{head}": (count, HIDDEN) for head, count in HEADS.items()}
        for level in self._levels:
            nodes = [max(2, *arrays[f"level{level}.{name}"].shape[1:2], 0) for name in TIME_PLANES]
            sides = [*((nodes[a], nodes[b]) for a, b in SPACE_PLANES.values()), *((rows, count) for count in nodes)]
            shapes |= {f"level{level}.{name}": (*side, CHANNELS) for name, side in zip(PLANES, sides, strict=True)}
        if {name: values.shape for name, values in arrays.items()} != shapes or (arrays["extent"] <= 0).any():
            raise ValueError("a field's arrays do not fit together")

    def __call__(self, means: NDArray, row_weights: NDArray) -> NDArray:
        """[outputs, N], at the time that mixes the time planes' rows in this way."""
        arrays = self._arrays

        def plane(level: int, name: str) -> NDArray:
            whole = arrays[f"level{level}.{name}"]
            return np.einsum("t,tnc->nc", row_weights, whole)[None] if name in TIME_PLANES else whole

        levels = tuple(tuple(plane(level, name) for name in PLANES) for level in self._levels)
        heads = np.concatenate([arrays[f"head.{head}"] for head in HEADS])
        network = kernels.Network(arrays["weights"], arrays["biases"], heads)
        return kernels.forward((means - arrays["low"]) / arrays["extent"], levels, network)


@dataclass(frozen=True, eq=False)
class Window:
    frames: list[int]
    filled: list[int]  # those of them that show a subject: the time planes' knots
    splats: Splats
    fields: Sequence[StoredField]
    shown: NDArray | None  # [frames, N / 8] bits: the splats that `take --crop` keeps

    @classmethod
    def unpacked(cls, blob: bytes) -> Self:
        """Raises ValueError if it is not a sound window."""
        try:
            arrays = safetensors.numpy.load(blob)
            frames, filled = arrays["frames"].tolist(), arrays["filled"].tolist()
            splats = Splats(*(arrays[f"splats/{part.name}"].astype(np.float32) for part in fields(Splats)))
            field_arrays = [StoredField(_under(name, arrays), len(row_times(filled))) for name in FIELDS if filled]
            shown = arrays.get("shown")
            is_sound = _shapes_match(splats) and filled == sorted({*filled} & {*frames})
            is_sound &= shown is None or (shown.dtype, shown.shape) == (np.uint8, (len(frames), -(-len(splats) // 8)))
        except (safetensors.SafetensorError, KeyError, TypeError) as error:
            raise ValueError("a part is missing or unreadable") from error
        if not is_sound or not all(np.isfinite(values).all() for values in arrays.values()):
            raise ValueError("its values are not usable")
        return cls(frames, filled, splats, field_arrays, shown)

    def shown_at(self, time: float) -> NDArray | slice:
        """Rows, as at the nearest trained frame."""
        if self.shown is None:
            return slice(None)
        return np.flatnonzero(
            np.unpackbits(self.shown[np.abs(np.subtract(self.frames, time)).argmin()], count=len(self.splats))
        )

    def at(self, time: float, weight: float = 1.0) -> Splats:
        """A `weight` under 1 fades every splat, so that two windows add up to one solid subject."""
        weight *= float(np.interp(time, self.frames, np.isin(self.frames, self.filled)))
        if not weight or not len(self.splats):
            return Splats.empty(self.splats.sh_degree)
        splats, times = self.splats, row_times(self.filled)
        rows = np.arange(len(times))
        row_weights = (1 - np.abs(rows - np.interp(time, times, rows))).clip(0).astype(np.float32)
        outputs = np.sum([field(splats.means, row_weights) for field in self.fields], 0)
        translations, rotations, scales, opacities, colours = (part.T for part in np.split(outputs, _HEAD_ENDS[:-1]))
        rotations[:, 0] += 1
        return Splats(
            splats.means + translations,
            splats.log_scales + scales,
            normalized(quaternions.multiply(rotations, splats.quats_wxyz)),
            faded(splats.opacity_logits + opacities[:, 0], weight),
            np.concatenate([splats.sh[:, :1] + colours[:, None], splats.sh[:, 1:]], 1),
        )


def pack_window(
    frames: Sequence[int], filled: Sequence[int], splats: Splats, *field_arrays: Mapping[str, NDArray]
) -> bytes:
    """`field_arrays` are the arrays of the FIELDS. Half floats serve wherever no large displacement depends on them."""
    arrays = {"frames": np.array(frames, np.int64), "filled": np.array(filled, np.int64)}
    for name, values in vars(splats).items():
        arrays[f"splats/{name}"] = np.ascontiguousarray(values, np.float32 if name == "means" else np.float16)
    for field, parts in zip(FIELDS, field_arrays, strict=False):
        for name, values in parts.items():
            is_light = field == "detail" and name.startswith("level")
            arrays[f"{field}/{name}"] = np.ascontiguousarray(values, np.float16 if is_light else np.float32)
    return safetensors.numpy.save(arrays)


def with_crop(blob: bytes, holds: Callable[[Splats], NDArray]) -> bytes:
    """The same window, showing at each frame only the splats that `holds` is true of."""
    window = Window.unpacked(blob)
    nothing = np.zeros(len(window.splats), bool)
    shown = [np.packbits(holds(window.at(n)) if n in window.filled else nothing) for n in window.frames]
    return safetensors.numpy.save(safetensors.numpy.load(blob) | {"shown": np.array(shown)})


def _under(field: str, arrays: Mapping[str, NDArray]) -> dict[str, NDArray]:
    return {name.partition("/")[2]: values for name, values in arrays.items() if name.startswith(f"{field}/")}


def _shapes_match(splats: Splats) -> bool:
    count, shapes = len(splats), [values.shape for values in vars(splats).values()]
    sh_shapes = [(count, coefficient_count(degree), 3) for degree in range(MAX_DEGREE + 1)]
    return shapes[:-1] == [(count, 3), (count, 3), (count, 4), (count,)] and shapes[-1] in sh_shapes
