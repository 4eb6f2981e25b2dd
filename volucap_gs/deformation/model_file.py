"""The `.4dgs` file: a ZIP of a JSON header and one safetensors file for each window. See docs/4dgs.md."""

import json
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, model_validator

from volucap_gs.codec.layout import MAX_FRAME_NUMBER
from volucap_gs.core.errors import UserError, require_known_version
from volucap_gs.core.listing import listed_ranges
from volucap_gs.deformation.blend import Blend
from volucap_gs.deformation.window import Window
from volucap_gs.geometry.sh import MAX_DEGREE
from volucap_gs.io.splats.stored_frames import find_sidecar
from volucap_gs.runs.records import StoredSimilarity
from volucap_gs.scene.sequence import SequenceFacts, SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame

SUFFIX, VERSION = ".4dgs", 1
_HEADER = "header.json"
_MOST_FRAMES = 10_000_000

_Frames = Annotated[list[Annotated[int, Field(ge=0, le=MAX_FRAME_NUMBER)]], Field(min_length=1)]


class Header(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: Literal["volucap-4dgs"] = "volucap-4dgs"
    version: int = VERSION
    name: str
    fps: PositiveFloat
    start_timecode: str | None
    stage_from_calibration: StoredSimilarity
    sh_degree: int = Field(ge=0, le=MAX_DEGREE)
    windows: list[_Frames] = Field(min_length=1)  # the frames that each was trained on

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        transform, windows = self.stage_from_calibration.loaded(), self.windows
        in_order = all(a < b for frames in windows for a, b in pairwise(frames))
        in_order &= all(a[0] <= b[0] and a[-1] <= b[-1] for a, b in pairwise(windows))
        if not in_order or sum(frames[-1] - frames[0] for frames in windows) > _MOST_FRAMES:
            raise ValueError("the windows are out of order")
        if (transform.rotation.shape, transform.translation.shape) != ((3, 3), (3,)) or not transform.scale > 0:
            raise ValueError("not a similarity")
        return self


def _member(index: int) -> str:
    return f"windows/{index:06d}.safetensors"


def write_model(
    path: Path, facts: SequenceFacts, sh_degree: int, windows: Sequence[list[int]], blobs: Iterable[bytes]
) -> None:
    header = Header(
        name=facts.name,
        fps=facts.fps,
        start_timecode=facts.start_timecode,
        stage_from_calibration=StoredSimilarity.of(facts.stage_from_calibration),
        sh_degree=sh_degree,
        windows=list(windows),
    )
    with zipfile.ZipFile(path, "w") as archive:  # a bare ZipInfo has no date, so equal models are equal files
        archive.writestr(zipfile.ZipInfo(_HEADER), header.model_dump_json())
        for index, blob in enumerate(blobs):
            archive.writestr(zipfile.ZipInfo(_member(index)), blob)


class ModelSequence(SplatSequence):
    """Its frames are all that its windows span, trained on or not. It keeps no file open."""

    is_continuous = True

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._faults_named("header"):
            stored = json.loads(self._member(_HEADER))
            require_known_version(path, stored["version"], VERSION)
            header = Header.model_validate(stored)
        transform = header.stage_from_calibration.loaded()
        self.facts = SequenceFacts(header.name, header.fps, header.start_timecode, transform)
        self.windows, self.sh_degree = header.windows, header.sh_degree
        self.frames = sorted({frame for frames in self.windows for frame in range(frames[0], frames[-1] + 1)})
        self.sound = find_sidecar(path, self.frames[0])
        self._blend = Blend(self.windows, self.window)

    def at(self, frame: float) -> SplatFrame:
        if not self.frames[0] <= frame <= self.frames[-1]:
            raise UserError(f"{self.path} has no frame {frame}: choose from {listed_ranges(self.frames)}.")
        return self._blend.at(frame)

    def packed_window(self, index: int) -> bytes:
        with self._faults_named(f"window {index + 1}"):
            return self._member(_member(index))

    def window(self, index: int) -> Window:
        with self._faults_named(f"window {index + 1} (frames {listed_ranges(self.windows[index])})"):
            window = Window.unpacked(self._member(_member(index)))
            if (window.frames, window.splats.sh_degree) != (self.windows[index], self.sh_degree):
                raise ValueError("it is not the window that the header lists")
        return window

    def _member(self, name: str) -> bytes:
        with zipfile.ZipFile(self.path) as archive:
            member = archive.getinfo(name)
            if member.compress_type != zipfile.ZIP_STORED or member.header_offset < 0:
                raise ValueError("members are stored as they are, so none can unpack to more than the file's size")
            return archive.read(member)

    @contextmanager
    def _faults_named(self, part: str) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, EOFError, KeyError, RuntimeError, TypeError, ValueError):
            raise UserError(
                f"The {part} of {self.path} is damaged or missing: copy it again, or delete it and run take again."
            ) from None
