"""The `.vgs` file: a header that lists the closed groups, then the groups."""

import shutil
import struct
import tempfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated, BinaryIO, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, ValidationError, model_validator

from volucap_gs.codec.group import Group
from volucap_gs.codec.layout import MAX_FRAME_NUMBER, MAX_GROUP_FRAMES, MAX_SPLATS, VERSION
from volucap_gs.core.errors import UserError, require_known_version
from volucap_gs.geometry.sh import MAX_DEGREE
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.scene.sequence import SequenceFacts

MAGIC = b"VGSF"
_PREFIX = struct.Struct("<4sIII")  # magic, version, the header's length and its CRC-32
_MAX_HEADER_BYTES = 1 << 26

Vector = tuple[float, float, float]


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class _Transform(_Stored):
    scale: PositiveFloat
    rotation: tuple[Vector, Vector, Vector]
    translation: Vector

    @model_validator(mode="after")
    def _is_a_rotation(self) -> Self:
        matrix = np.array(self.rotation).clip(-2, 2)
        if not (np.allclose(matrix @ matrix.T, np.eye(3), atol=1e-4) and np.linalg.det(matrix) > 0):
            raise ValueError("not a rotation")
        return self


class GroupEntry(_Stored):
    """The header's entry for one group."""

    frames: list[Annotated[int, Field(ge=0, le=MAX_FRAME_NUMBER)]] = Field(min_length=1, max_length=MAX_GROUP_FRAMES)
    splats: list[Annotated[int, Field(ge=0, le=MAX_SPLATS)]]
    bytes: NonNegativeInt

    @classmethod
    def of(cls, group: Group, size: int) -> Self:
        return cls(frames=group.numbers, splats=[entry.splats for entry in group.entries], bytes=size)


class Header(_Stored):
    name: str
    fps: PositiveFloat
    start_timecode: str | None
    axes: Literal["y-up"]
    units: Literal["metres"]
    stage_from_calibration: _Transform
    sh_degree: int = Field(ge=0, le=MAX_DEGREE)
    groups: list[GroupEntry] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        frames = (frame for group in self.groups for frame in group.frames)
        if any(a >= b for a, b in pairwise(frames)) or any(len(g.frames) != len(g.splats) for g in self.groups):
            raise ValueError("the groups' frames must ascend, with a count for each")
        return self

    def facts(self) -> SequenceFacts:
        stored = self.stage_from_calibration
        transform = Similarity(stored.scale, np.array(stored.rotation), np.array(stored.translation))
        return SequenceFacts(self.name, self.fps, self.start_timecode, transform)


def write_container(path: Path, facts: SequenceFacts, blobs: Iterable[bytes]) -> None:
    """Groups are spooled to a temp file, so that the header can come first and a player can stream."""
    entries, sh_degrees, version, transform = [], set(), 1, facts.stage_from_calibration
    with tempfile.TemporaryFile(dir=path.parent) as spool, path.open("wb") as file:
        for blob in blobs:
            group = Group.unpacked(blob)
            entries.append(GroupEntry.of(group, spool.write(blob)))
            sh_degrees.add(group.sh_degree)
            version = max(version, group.version)  # a resumed run of old groups keeps its bytes
        (sh_degree,) = sh_degrees
        header = Header(
            name=facts.name,
            fps=facts.fps,
            start_timecode=facts.start_timecode,
            axes="y-up",
            units="metres",
            stage_from_calibration=_Transform(
                scale=transform.scale, rotation=transform.rotation.tolist(), translation=transform.translation.tolist()
            ),
            sh_degree=sh_degree,
            groups=entries,
        )
        text = header.model_dump_json().encode()
        file.write(_PREFIX.pack(MAGIC, version, len(text), zlib.crc32(text)) + text)
        spool.seek(0)
        shutil.copyfileobj(spool, file)


def read_header(file: BinaryIO, path: Path) -> Header:
    """Leaves `file` at the first group."""
    prefix = file.read(_PREFIX.size)
    if prefix.startswith(b"VFGS"):
        raise UserError(
            f"{path} is The4DScanner's .vgs, an unrelated format of the same name: export PLYs from its tools."
        )
    if not prefix.startswith(MAGIC):
        raise UserError(f"{path} is not a .vgs file, or its start is missing: copy or export it again.")
    if len(prefix) == _PREFIX.size:
        _, version, size, checksum = _PREFIX.unpack(prefix)
        require_known_version(path, version, VERSION)
        text = file.read(min(size, _MAX_HEADER_BYTES))
        if version and len(text) == size and zlib.crc32(text) == checksum:
            with suppress(ValidationError):
                return Header.model_validate_json(text)
    raise UserError(f"The header of {path} is damaged or cut short: copy or export the file again.")
