"""Writers of the quantized splat formats.

PlayCanvas's compressed PLY has 16 bytes a splat, scaled to ranges in chunks of 256, and a byte for each SH value.
Niantic's SPZ is written as version 3: the last that uses gzip, and the most widely read.
"""

import math
import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from zlib_ng import gzip_ng

from volucap_gs.core.errors import UserError
from volucap_gs.geometry.morton import morton_order
from volucap_gs.geometry.sh import DC
from volucap_gs.scene.splats import Splats, sanitized

CHUNK = 256
VECTOR_BITS = 11, 10, 11
_LOG_SCALE_LIMIT = 20
RANGED = ("x", "y", "z"), ("scale_x", "scale_y", "scale_z"), ("r", "g", "b")
SPZ_MAGIC, SPZ_VERSION, SPZ_HEADER = b"NGSP", 3, struct.Struct("<4sII4B")
_SPZ_MAX_POSITION = 2**23 - 1
_SPZ_MAX_FRACTION_BITS = 16
SPZ_COLOUR_GAIN = 0.15


def _quantize_chunks(values: NDArray, widths: tuple[int, ...]) -> tuple[NDArray, NDArray]:
    """Each chunk's minimum and maximum, and the values as integers of `widths` bits within that range."""
    starts, chunk_of = np.arange(0, len(values), CHUNK), np.arange(len(values)) // CHUNK
    low, high = (extreme.reduceat(values, starts).astype("<f4") for extreme in (np.minimum, np.maximum))
    fractions = (values - low[chunk_of]) / np.maximum(high - low, 1e-30)[chunk_of]
    return np.hstack([low, high]), np.rint(fractions.clip(0, 1) * (2 ** np.array(widths) - 1))


def _ply_header(count: int, rest_values: int) -> bytes:
    lines = ["ply", "format binary_little_endian 1.0", f"element chunk {-(-count // CHUNK)}"]
    lines += [f"property float {end}_{name}" for names in RANGED for end in ("min", "max") for name in names]
    lines += [f"element vertex {count}"]
    lines += [f"property uint packed_{name}" for name in ("position", "rotation", "scale", "color")]
    if rest_values:
        lines += [f"element sh {count}", *(f"property uchar f_rest_{index}" for index in range(rest_values))]
    return "\n".join([*lines, "end_header\n"]).encode("ascii")


def write_compressed_ply(path: Path, splats: Splats) -> None:
    splats = sanitized(splats.rows(morton_order(splats.means)))  # neighbours in one chunk keep its ranges tight
    position_ranges, positions = _quantize_chunks(splats.means, VECTOR_BITS)
    scale_ranges, scales = _quantize_chunks(splats.log_scales.clip(-_LOG_SCALE_LIMIT, _LOG_SCALE_LIMIT), VECTOR_BITS)
    colour_ranges, colours = _quantize_chunks(0.5 + DC * splats.sh[:, 0], (8, 8, 8))
    largest, others = _smallest_three(splats.quats_wxyz)
    words = [
        _pack_fields(positions, VECTOR_BITS),
        _pack_fields(np.column_stack([largest, np.rint((others + 1) * 511.5)]), (2, 10, 10, 10)),
        _pack_fields(scales, VECTOR_BITS),
        _pack_fields(np.column_stack([colours, _as_bytes(255 * expit(splats.opacity_logits))]), (8, 8, 8, 8)),
    ]
    rest_by_channel = _as_bytes(32 * splats.sh[:, 1:] + 127.5).transpose(0, 2, 1)
    with path.open("wb") as file:
        file.write(_ply_header(len(splats), 3 * rest_by_channel.shape[2]))
        for block in (np.hstack([position_ranges, scale_ranges, colour_ranges]), np.stack(words, 1), rest_by_channel):
            file.write(block.tobytes())


def write_spz(path: Path, splats: Splats) -> None:
    splats = sanitized(splats.rows(morton_order(splats.means)))  # neighbouring splats compress better
    max_scale = _SPZ_MAX_POSITION / np.abs(splats.means).max(initial=1)
    if max_scale < 1:
        raise UserError(f"{path.name} would hold splats too far from the origin for SPZ: cut them off with --crop.")
    fraction_bits = min(_SPZ_MAX_FRACTION_BITS, int(math.log2(max_scale)))
    positions = np.rint(splats.means * 2**fraction_bits).astype("<i4").reshape(-1, 1).view(np.uint8)[:, :3]
    largest, others = _smallest_three(np.roll(splats.quats_wxyz, -1, 1))
    signed = np.rint(511 * np.abs(others)) + 512 * (others < 0)
    blocks = [
        positions,
        _as_bytes(255 * expit(splats.opacity_logits)),
        _as_bytes(255 * (0.5 + SPZ_COLOUR_GAIN * splats.sh[:, 0])),
        _as_bytes(16 * (splats.log_scales + 10)),
        _pack_fields(np.column_stack([largest, signed]), (2, 10, 10, 10)),
        _as_bytes(128 * (splats.sh[:, 1:] + 1)),
    ]
    with path.open("wb") as raw, gzip_ng.GzipNGFile("", "wb", 3, raw, mtime=0) as file:
        file.write(SPZ_HEADER.pack(SPZ_MAGIC, SPZ_VERSION, len(splats), splats.sh_degree, fraction_bits, 0, 0))
        for block in blocks:
            file.write(block.tobytes())


def _as_bytes(values: NDArray) -> NDArray:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def _pack_fields(fields: NDArray, widths: tuple[int, ...]) -> NDArray:
    """Packs [..., fields] integers into uint32, the first in the highest bits."""
    words = np.zeros(fields.shape[:-1], "<u4")
    for field, width in zip(np.moveaxis(fields, -1, 0), widths, strict=True):
        words = words << width | field.astype("<u4")
    return words


def _smallest_three(quats: NDArray) -> tuple[NDArray, NDArray]:
    """The index of each unit quaternion's largest component, made positive, and the other three scaled to -1..1."""
    largest = np.abs(quats).argmax(1)
    is_largest = np.arange(4) == largest[:, None]
    others = quats[~is_largest].reshape(-1, 3) * np.sign(quats[is_largest])[:, None]
    return largest, (others * np.sqrt(2)).clip(-1, 1)
