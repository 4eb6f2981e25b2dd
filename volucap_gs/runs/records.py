"""What a run folder stores about itself. Every file carries the format's version and a checksum."""

import json
import math
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from volucap_gs.core.checksums import checksum
from volucap_gs.core.errors import UserError
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.imaging.correction import Correction

VERSION = 2
Job = Literal["train", "prepare"]
_NOTABLE_GAIN, _NOTABLE_DEGREES, _NOTABLE_PX = 0.08, 0.04, 1.0  # half of a sound real rig is 5% off


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class StoredSimilarity(_Stored):
    scale: float
    rotation: list[list[float]]
    translation: list[float]

    @classmethod
    def of(cls, similarity: Similarity) -> Self:
        rotation, translation = similarity.rotation.tolist(), similarity.translation.tolist()
        return cls(scale=similarity.scale, rotation=rotation, translation=translation)

    def loaded(self) -> Similarity:
        return Similarity(self.scale, np.array(self.rotation), np.array(self.translation))


class CalibrationCheck(_Stored):
    """What the check before training found of a rig that fits as a whole."""

    version: int = VERSION
    fingerprints: dict[int, str] = {}  # of the frames that it looked at
    left_out: list[str] = []  # cameras
    warnings: list[str] = []


class Plan(_Stored):
    version: int = VERSION
    job: Job
    take: str
    source: str  # the take's folder
    settings: dict[str, Any]  # as asked for; a run with others may not share the folder
    sources: dict[str, str] = {}  # the flags and studio settings that found the take's parts
    gpu_schedule: bool = False  # resolved once, so that a run resumed on another device trains alike
    held_out: list[str] = []
    fps: float = 25.0
    start_timecode: str | None = None
    audio: str | None = None  # remembered, so that the sidecar is cut again when the frames change
    audio_checksum: str | None = None
    first_frame: int | None = None  # the take's, where its sound starts; it may have been archived since
    sidecar_first_frame: int | None = None
    frames: list[int] = []  # all that commands have asked for
    image_bytes: dict[int, dict[str, int]] = {}  # of a few cameras in every frame, finished or not
    outputs: dict[str, Any] = {}  # the output options that were given; a rerun keeps them
    warnings: list[str] = []  # about the take, when frames were last made from it
    notes: list[str] = []  # those of the warnings that do not count against the verdict
    stage_from_calibration: StoredSimilarity | None = None
    calibration_check: CalibrationCheck | None = None  # stored, so that every frame is made from the same cameras

    @property
    def left_out(self) -> list[str]:
        return self.calibration_check.left_out if self.calibration_check else []

    @property
    def scoring_cameras(self) -> list[str]:
        """The held-out cameras that fit the calibration. With none, scores are on training cameras."""
        return [name for name in self.held_out if name not in self.left_out]


class PlyRecord(_Stored):
    axes: str
    sh_degree: int  # of the file, padding included
    from_calibration: StoredSimilarity
    bytes: int
    checksum: str | None = None  # none in version 1
    is_decoded: bool = False  # rebuilt from its coded group


class Parent(_Stored):
    """The frame that another was tracked from."""

    frame: int
    token: str


class CameraCorrection(_Stored):
    """How a camera differs from the rest of the rig."""

    gains: tuple[float, float, float]  # red, green, blue: its levels over the typical camera's
    turn_degrees: tuple[float, float, float]  # about its own right, down and forward
    shift_px: float  # how far that rotation moves the subject in its stored images

    def loaded(self) -> Correction:
        return Correction.from_degrees(self.gains, self.turn_degrees)

    @property
    def remark(self) -> str | None:
        """What a technician should look at, if anything."""
        level = math.prod(self.gains) ** (1 / 3)
        tint, angle = max(self.gains) / min(self.gains) - 1, math.hypot(*self.turn_degrees)
        faults = []
        if abs(level - 1) >= _NOTABLE_GAIN:
            faults.append(f"is {abs(level - 1):.0%} {'brighter' if level > 1 else 'darker'} than the rest")
        if tint >= _NOTABLE_GAIN:
            faults.append(f"has a {('red', 'green', 'blue')[self.gains.index(max(self.gains))]} cast of {tint:.0%}")
        aim = math.hypot(*self.turn_degrees[:2], self.turn_degrees[2] / 3)  # a narrow subject says little about roll
        if aim >= _NOTABLE_DEGREES and self.shift_px >= _NOTABLE_PX:
            faults.append(f"is aimed {angle:.2f} degrees ({self.shift_px:.1f} px) off its calibration")
        return f"It {' and '.join(faults)}." if faults else None


class FrameRecord(_Stored):
    """Written last: a frame without one is not finished."""

    version: int = VERSION
    frame: int
    fingerprint: str
    cameras: int
    points: int
    prepare_seconds: float
    warnings: list[str] = []
    notes: list[str] = []  # those of the warnings that do not count against the verdict
    ply: PlyRecord | None = None
    splats: int = 0
    steps: int = 0
    train_seconds: float = 0.0
    device: str | None = None
    psnr: float | None = None
    quarter_size_psnr: float | None = None  # in the same cameras, drawn a quarter as wide
    ssim: float | None = None
    flicker: float | None = None  # against the neighbour that was made before it
    is_key: bool = True  # it stands when the frame that it was tracked from is redone
    parent: Parent | None = None  # none if it was trained from scratch
    token: str = ""  # names this very result
    standard: float | None = None  # the PSNR on training cameras that frames tracked from it should hold
    psnr_deviation: float | None = None  # how far recent frames were from that, in dB
    births: int = 0
    deaths: int = 0
    extra_work: list[str] = []
    keeps_ply: bool = True  # if not, the PLY is only there until the frame's group is coded
    coded_quality: float | None = None  # set once a coded group holds this result
    coded_checksum: str | None = None  # of its bytes in that group
    edit_checksum: str | None = None  # of its PLY, if the user has edited that
    track_bytes: int = 0  # 0 if it has no track file
    track_checksum: str | None = None
    corrections: dict[str, CameraCorrection] = {}  # by camera, on the frame that learned them for the take


class CellLevels(_Stored):
    """A view's mean grey level in the cells of a grid on its sensor, by cell."""

    background: dict[int, float]
    subject: dict[int, float]


class FrameInputs(_Stored):
    """What a finished frame was made from."""

    version: int = VERSION
    fingerprint: str  # its record's
    checksums: dict[str, str]  # by role, such as "image/cam07"
    are_assumed: bool = False  # the frame is older than this file, and its input was only found to fit it
    levels: dict[str, CellLevels] = {}  # by camera


Stored = TypeVar("Stored", Plan, FrameRecord, FrameInputs, CalibrationCheck)


def _checksum_of(fields: dict[str, Any]) -> str:
    return checksum(json.dumps(fields, sort_keys=True).encode())


def record_text(record: Stored) -> str:
    fields = record.model_dump(mode="json") | {"version": VERSION}
    indent = None if isinstance(record, FrameInputs) else 2
    return json.dumps(fields | {"checksum": _checksum_of(fields)}, indent=indent)


def read_record(kind: type[Stored], path: Path) -> Stored | None:
    """None if the file is missing or damaged."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["version"] > VERSION:
            raise UserError(f"{path} was written by a newer volucap-gs: upgrade, or choose another --out.")
        if (fields["version"] > 1 or "checksum" in fields) and fields.pop("checksum") != _checksum_of(fields):
            return None
        return kind.model_validate(fields)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, ValidationError):
        return None
