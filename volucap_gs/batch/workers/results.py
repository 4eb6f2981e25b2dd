"""The results of the checks. The batch's own process unpickles them, so nothing here imports torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from volucap_gs.core.choices import Mode
from volucap_gs.runs.records import CalibrationCheck, FrameRecord
from volucap_gs.runs.verdict import Verdict


@dataclass(frozen=True)
class DeviceInfo:
    """A worker's device, after a successful test render."""

    host: str
    description: str
    memory: int  # 0 for a CPU
    version: str  # of volucap-gs


@dataclass(frozen=True)
class TakeDigest:
    """A take as one worker sees it."""

    frames: int
    content_hash: str  # of its files' names, sizes and times, and of the settings


@dataclass(frozen=True)
class Preflight:
    name: str
    run: str  # its folder
    mode: Mode
    calibration: str | None
    plates: str | None
    scored_on: str
    all_frames: list[int]
    frames: list[int]  # those asked for
    to_do: list[int]
    records: list[FrameRecord]  # of the other frames
    is_up_to_date: bool  # nothing at all is left to do
    warnings: list[str] = field(default_factory=list)
    verdict: Verdict | None = None  # of the run as it is
    left_out: list[str] = field(default_factory=list)  # cameras, by choice or by the check
    calibration_check: CalibrationCheck | None = None  # for every job on the take
    # The rest are estimated from one frame, and only if there are frames to do.
    sample: int | None = None
    splats: int = 0
    steps: int = 0
    tracked_steps: int = 0
    load_seconds: float = 0.0
    bytes_needed: float = 0.0
    bytes_if_split: float = 0.0


@dataclass(frozen=True)
class TimingProbe:
    """Times from training two frames of a take for a few steps."""

    splats: int
    step_seconds: float
    tracking_seconds: float  # a tracked frame's work apart from its steps


@dataclass(frozen=True)
class Shard:
    """A job's part of a run whose lock the batch holds."""

    ticket: str  # the fencing token that lets it write
    frames: Sequence[int] | None  # with only some of the frames, it leaves the `.vgs` and the report to another job
    opens: bool  # it tries `frames` in their order, and ends with the first that shows a subject
    given_up: Mapping[int, str]  # frames that failed in earlier jobs, and why
    remarks: Mapping[int, str]  # for the records of frames that are tried again
