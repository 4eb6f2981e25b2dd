"""Readers of the quantized splat formats: PlayCanvas's compressed PLY, and SPZ versions 1 to 3."""

import gzip
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from plyfile import PlyData
from scipy.special import logit

from volucap_gs.core.errors import UserError
from volucap_gs.geometry.sh import DC, coefficient_count
from volucap_gs.io.splats.packed import CHUNK, RANGED, SPZ_COLOUR_GAIN, SPZ_HEADER, SPZ_MAGIC, SPZ_VERSION, VECTOR_BITS
from volucap_gs.scene.splats import Splats

_MAX_SPZ_SPLATS, _MAX_SPZ_DEGREE = 50_000_000, 4
_MAX_INFLATION = 1032  # deflate's limit


def _fields(words: NDArray, widths: tuple[int, ...]) -> NDArray:
    """[N, fields] of uint32, the first from the highest bits."""
    shifts = np.cumsum([0, *widths[:0:-1]])[::-1]
    return (words.astype(np.int64)[:, None] >> shifts) & (2 ** np.array(widths) - 1)


def _quats(largest: NDArray, others: NDArray) -> NDArray:
    """From the smallest three components, scaled to -1..1."""
    others, is_largest = others / np.sqrt(2), np.arange(4) == largest[:, None]
    quats = np.empty(is_largest.shape, np.float32)
    quats[~is_largest], quats[is_largest] = others.ravel(), np.sqrt((1 - (others**2).sum(1)).clip(0))
    return quats


def _splats(
    means: NDArray, log_scales: NDArray, quats: NDArray, opacities: NDArray, dc: NDArray, rest: NDArray
) -> Splats:
    """`opacities` are bytes."""
    parts = means, log_scales, quats, logit(opacities.clip(0.25, 254.75) / 255), np.concatenate([dc[:, None], rest], 1)
    return Splats(*(np.ascontiguousarray(part, np.float32) for part in parts))


def is_compressed(ply: PlyData) -> bool:
    return "chunk" in ply and "vertex" in ply and "packed_position" in ply["vertex"]


def compressed_coefficients(ply: PlyData) -> int:
    count = 1 + len(ply["sh"].properties) // 3 if "sh" in ply else 1
    if count not in map(coefficient_count, range(4)):
        raise ValueError("its SH values fit no degree")
    return count


def unpack_compressed(ply: PlyData) -> Splats:
    chunks, vertices, count = ply["chunk"].data, ply["vertex"].data, compressed_coefficients(ply) - 1
    if len(chunks) * CHUNK < len(vertices):
        raise ValueError("it has too few chunks")

    def ranged(fractions: NDArray, names: tuple[str, ...]) -> NDArray:
        if names == RANGED[2] and "min_r" not in chunks.dtype.names:  # early files have no colour ranges
            return fractions
        of_splat = chunks[np.arange(len(vertices)) // CHUNK]
        low, high = (np.stack([of_splat[f"{end}_{name}"] for name in names], -1) for end in ("min", "max"))
        return low + fractions * (high - low)

    means, log_scales = (
        ranged(_fields(vertices[f"packed_{word}"], VECTOR_BITS) / (2 ** np.array(VECTOR_BITS) - 1), names)
        for word, names in zip(("position", "scale"), RANGED, strict=False)
    )
    rotation, colour = (
        _fields(vertices["packed_rotation"], (2, 10, 10, 10)),
        _fields(vertices["packed_color"], (8,) * 4),
    )
    codes = np.array([ply["sh"].data[f"f_rest_{index}"] for index in range(3 * count)], float)
    rest = (codes.reshape(3, count, len(vertices)).T - 127.5) / 32
    quats, dc = _quats(rotation[:, 0], rotation[:, 1:] / 511.5 - 1), (ranged(colour[:, :3] / 255, RANGED[2]) - 0.5) / DC
    return _splats(means, log_scales, quats, colour[:, 3], dc, rest)


def _read_spz(path: Path, header_only: bool) -> tuple[tuple[int, ...], list[NDArray]]:
    """Its version, SH degree and fraction bits, and its blocks as bytes [N, width]."""
    try:
        with path.open("rb") as raw:
            if raw.read(4) == SPZ_MAGIC:
                raise UserError(f"{path} is SPZ version 4 or later, which is not read: save it as version 3 or a PLY.")
        with gzip.open(path) as file:
            magic, version, count, degree, bits, *_ = SPZ_HEADER.unpack(file.read(SPZ_HEADER.size))
            widths = 6 if version == 1 else 9, 1, 3, 3, 4 if version > 2 else 3, 3 * (coefficient_count(degree) - 1)
            is_possible = count <= _MAX_SPZ_SPLATS and count * sum(widths) <= _MAX_INFLATION * path.stat().st_size
            if magic != SPZ_MAGIC or not (
                1 <= version <= SPZ_VERSION and degree <= _MAX_SPZ_DEGREE and bits < 32 and is_possible
            ):
                raise ValueError("its header is impossible")
            blocks = [
                np.frombuffer(file.read(count * n), np.uint8).reshape(count, n) for n in widths * (not header_only)
            ]
            file.read(int(not header_only))  # gzip checks its CRC on reaching the end
            return (version, degree, bits), blocks
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise UserError(f"{path} is damaged or not an SPZ file ({error}): copy or export it again.") from None


def spz_sh_degree(path: Path) -> int:
    return _read_spz(path, True)[0][1]


def read_spz(path: Path) -> Splats:
    (version, degree, bits), (positions, opacities, colours, scales, rotations, rest) = _read_spz(path, False)
    if version == 1:
        means = positions.view("<f2")
    else:
        padded = np.pad(positions.reshape(-1, 3), ((0, 0), (1, 0)))  # the sign comes with the shift
        means = (padded.view("<i4").reshape(-1, 3) >> 8) / 2**bits
    if version > 2:
        fields = _fields(rotations.view("<u4")[:, 0], (2, 10, 10, 10))
        quats = _quats(fields[:, 0], (fields[:, 1:] & 511) / 511 * np.where(fields[:, 1:] & 512, -1, 1))
    else:
        quats = _quats(np.full(len(rotations), 3), (rotations / 127.5 - 1) * np.sqrt(2))
    dc, rest = (
        (colours / 255 - 0.5) / SPZ_COLOUR_GAIN,
        rest.reshape(len(rest), coefficient_count(degree) - 1, 3) / 128 - 1,
    )
    return _splats(means, scales / 16 - 10, np.roll(quats, 1, 1), opacities[:, 0], dc, rest)
