"""PlayCanvas's compressed PLY: 16 bytes a splat, scaled to ranges in chunks of 256, and a byte for each SH value."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from volucap_gs.geometry.morton import morton_order
from volucap_gs.geometry.sh import DC
from volucap_gs.io.splats.bit_packing import as_bytes, packed_fields, smallest_three
from volucap_gs.scene.splats import Splats, sanitized

CHUNK = 256
_VECTOR_BITS = 11, 10, 11
_LOG_SCALE_LIMIT = 20
_RANGED = ("x", "y", "z"), ("scale_x", "scale_y", "scale_z"), ("r", "g", "b")


def _quantize_chunks(values: NDArray, widths: tuple[int, ...]) -> tuple[NDArray, NDArray]:
    """Each chunk's minimum and maximum, and the values as integers of `widths` bits within that range."""
    starts, chunk_of = np.arange(0, len(values), CHUNK), np.arange(len(values)) // CHUNK
    low, high = (extreme.reduceat(values, starts).astype("<f4") for extreme in (np.minimum, np.maximum))
    fractions = (values - low[chunk_of]) / np.maximum(high - low, 1e-30)[chunk_of]
    return np.hstack([low, high]), np.rint(fractions.clip(0, 1) * (2 ** np.array(widths) - 1))


def _header(count: int, rest_values: int) -> bytes:
    lines = ["ply", "format binary_little_endian 1.0", f"element chunk {-(-count // CHUNK)}"]
    lines += [f"property float {end}_{name}" for names in _RANGED for end in ("min", "max") for name in names]
    lines += [f"element vertex {count}"]
    lines += [f"property uint packed_{name}" for name in ("position", "rotation", "scale", "color")]
    if rest_values:
        lines += [f"element sh {count}", *(f"property uchar f_rest_{index}" for index in range(rest_values))]
    return "\n".join([*lines, "end_header\n"]).encode("ascii")


def write_compressed_ply(path: Path, splats: Splats) -> None:
    splats = sanitized(splats.rows(morton_order(splats.means)))  # neighbours in one chunk keep its ranges tight
    position_ranges, positions = _quantize_chunks(splats.means, _VECTOR_BITS)
    scale_ranges, scales = _quantize_chunks(splats.log_scales.clip(-_LOG_SCALE_LIMIT, _LOG_SCALE_LIMIT), _VECTOR_BITS)
    colour_ranges, colours = _quantize_chunks(0.5 + DC * splats.sh[:, 0], (8, 8, 8))
    largest, others = smallest_three(splats.quats_wxyz)
    words = [
        packed_fields(positions, _VECTOR_BITS),
        packed_fields(np.column_stack([largest, np.rint((others + 1) * 511.5)]), (2, 10, 10, 10)),
        packed_fields(scales, _VECTOR_BITS),
        packed_fields(np.column_stack([colours, as_bytes(255 * expit(splats.opacity_logits))]), (8, 8, 8, 8)),
    ]
    rest_by_channel = as_bytes(32 * splats.sh[:, 1:] + 127.5).transpose(0, 2, 1)
    with path.open("wb") as file:
        file.write(_header(len(splats), 3 * rest_by_channel.shape[2]))
        for block in (np.hstack([position_ranges, scale_ranges, colour_ranges]), np.stack(words, 1), rest_by_channel):
            file.write(block.tobytes())
