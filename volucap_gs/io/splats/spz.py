"""Niantic's SPZ, version 3: the last that uses gzip, and the most widely read."""

import gzip
import math
import struct
from pathlib import Path

import numpy as np
from scipy.special import expit

from volucap_gs.core.errors import UserError
from volucap_gs.geometry.morton import morton_order
from volucap_gs.io.splats.bit_packing import as_bytes, packed_fields, smallest_three
from volucap_gs.scene.splats import Splats, sanitized

_VERSION = 3
_MAX_POSITION = 2**23 - 1
_MAX_FRACTION_BITS = 16
_COLOUR_GAIN = 0.15


def write_spz(path: Path, splats: Splats) -> None:
    splats = sanitized(splats.rows(morton_order(splats.means)))  # neighbouring splats compress better
    max_scale = _MAX_POSITION / np.abs(splats.means).max(initial=1)
    if max_scale < 1:
        raise UserError(f"{path.name} would hold splats too far from the origin for SPZ: cut them off with --crop.")
    fraction_bits = min(_MAX_FRACTION_BITS, int(math.log2(max_scale)))
    positions = np.rint(splats.means * 2**fraction_bits).astype("<i4").reshape(-1, 1).view(np.uint8)[:, :3]
    largest, others = smallest_three(np.roll(splats.quats_wxyz, -1, 1))
    signed = np.rint(511 * np.abs(others)) + 512 * (others < 0)
    blocks = [
        positions,
        as_bytes(255 * expit(splats.opacity_logits)),
        as_bytes(255 * (0.5 + _COLOUR_GAIN * splats.sh[:, 0])),
        as_bytes(16 * (splats.log_scales + 10)),
        packed_fields(np.column_stack([largest, signed]), (2, 10, 10, 10)),
        as_bytes(128 * (splats.sh[:, 1:] + 1)),
    ]
    with path.open("wb") as raw, gzip.GzipFile("", "wb", 6, raw, mtime=0) as file:
        file.write(struct.pack("<4sII4B", b"NGSP", _VERSION, len(splats), splats.sh_degree, fraction_bits, 0, 0))
        for block in blocks:
            file.write(block.tobytes())
