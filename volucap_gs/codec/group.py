"""A closed group of frames as bytes: its checksum, its header and its table of frames."""

import math
import struct
import zlib
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple, Self

from volucap_gs.codec.delta import DamagedData
from volucap_gs.codec.layout import MAX_FRAME_NUMBER, MAX_GROUP_FRAMES, MAX_SPLATS, VERSION
from volucap_gs.geometry.sh import MAX_DEGREE

MAGIC = b"VGSG"
_PREFIX = struct.Struct("<4sIQI")  # magic, version, the body's length and its CRC-32
_HEADER = struct.Struct("<BBH5d2H")
_ENTRY = struct.Struct("<5I")
_MAX_GRID_VALUE = 1e30


class Ids(IntEnum):
    NONE = 0
    STORED = 1
    COUNTED = 2


class Grid(NamedTuple):
    origin: tuple[float, float, float] = 0.0, 0.0, 0.0
    unit: float = 1.0  # the length of one position code
    log_size: float = 0.0  # log of the scale below which sizes are quantized more coarsely


class NodeSteps(NamedTuple):
    translation: int
    strain: int

    @property
    def by_part(self) -> tuple[int, int, int]:
        return self.translation, self.strain, 1


class FrameEntry(NamedTuple):
    number: int
    splats: int
    births: int
    nodes: int
    size: int


NO_FRAME = FrameEntry(-1, 0, 0, 0, 0)  # what comes before a group's first


@dataclass(frozen=True)
class Group:
    sh_degree: int
    ids: Ids
    grid: Grid
    node_steps: NodeSteps
    entries: list[FrameEntry]
    frames: list[bytes] | list[memoryview]
    version: int = VERSION

    @property
    def numbers(self) -> list[int]:
        return [entry.number for entry in self.entries]

    def packed(self) -> bytes:
        grid = *self.grid.origin, self.grid.unit, self.grid.log_size
        header = _HEADER.pack(self.sh_degree, self.ids, len(self.entries), *grid, *self.node_steps)
        body = b"".join([header, *(_ENTRY.pack(*entry) for entry in self.entries), *self.frames])
        return _PREFIX.pack(MAGIC, self.version, len(body), zlib.crc32(body)) + body

    @classmethod
    def unpacked(cls, blob: bytes) -> Self:
        """Every count is checked here, before a decoder allocates by it."""
        version, body = _checked_body(blob)
        degree, ids, count, x, y, z, unit, log_size, *steps = _HEADER.unpack_from(body)
        at = _HEADER.size + count * _ENTRY.size
        if degree > MAX_DEGREE or ids > max(Ids) or not 0 < count <= MAX_GROUP_FRAMES or at > len(body):
            raise DamagedData("its header is impossible")
        if not (unit > 0 and math.hypot(x, y, z, unit, log_size) < _MAX_GRID_VALUE):
            raise DamagedData("its grid is impossible")
        entries = [FrameEntry(*fields) for fields in _ENTRY.iter_unpack(body[_HEADER.size : at])]
        if not _are_possible(entries) or at + sum(entry.size for entry in entries) != len(body):
            raise DamagedData("its counts are impossible")
        frames = []
        for entry in entries:
            frames.append(body[at : at + entry.size])
            at += entry.size
        return cls(degree, Ids(ids), Grid((x, y, z), unit, log_size), NodeSteps(*steps), entries, frames, version)


def _checked_body(blob: bytes) -> tuple[int, memoryview]:
    if len(blob) < _PREFIX.size + _HEADER.size:
        raise DamagedData("it is cut short")
    magic, version, size, checksum = _PREFIX.unpack_from(blob)
    body = memoryview(blob)[_PREFIX.size :]
    if magic != MAGIC or not 1 <= version <= VERSION:
        raise DamagedData(f"it is not a group of version 1 to {VERSION}")
    if len(body) < size:
        raise DamagedData("it is cut short")
    if len(body) > size or zlib.crc32(body) != checksum:
        raise DamagedData("its checksum is wrong")
    return version, body


def _are_possible(entries: list[FrameEntry]) -> bool:
    return all(
        before.number < now.number <= MAX_FRAME_NUMBER
        and now.births <= now.splats <= min(MAX_SPLATS, before.splats + now.births)
        and before.nodes <= now.nodes <= min(MAX_SPLATS, before.nodes + now.births)
        for before, now in pairwise([NO_FRAME, *entries])
    )
