"""Estimates of the time left, from a take's finished frames or else from a few timed steps on each device."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from statistics import fmean, harmonic_mean

from volucap_gs.batch.workers.results import Preflight, TimingProbe
from volucap_gs.core.choices import Mode
from volucap_gs.runs.frame_plan import TRACKED_COST
from volucap_gs.runs.records import FrameRecord


@dataclass(frozen=True)
class Estimate:
    serial: float  # seconds for the first key frame, which more workers cannot shorten
    parallel: float
    source: str

    @property
    def seconds(self) -> float:
        return self.serial + self.parallel


def _scale_timing(preflight: Preflight, timing: TimingProbe) -> tuple[float, float]:
    """Seconds for a frame from scratch and for a tracked one, assuming that time is linear in the splat count."""
    scale = preflight.splats / max(1, timing.splats)
    tracked = scale * (timing.tracking_seconds + preflight.tracked_steps * timing.step_seconds)
    return scale * preflight.steps * timing.step_seconds, tracked


@dataclass
class Throughput:
    from_scratch: list[float] = field(default_factory=list)
    tracked: list[float] = field(default_factory=list)

    def add(self, record: FrameRecord, seconds: float = 0.0) -> None:
        if record.splats:
            seconds = seconds or max(record.train_seconds, record.prepare_seconds)
            (self.tracked if record.parent else self.from_scratch).append(seconds)

    def estimate(
        self, preflight: Preflight, frames: int, needs_key_frame: bool, timings: Collection[TimingProbe]
    ) -> Estimate | None:
        is_tracked = preflight.mode is not Mode.INDEPENDENT
        own = self.tracked if is_tracked else self.from_scratch
        if not frames:
            return Estimate(0.0, 0.0, "nothing left to train")
        if own and not needs_key_frame:
            return Estimate(0.0, frames * fmean(own), "its finished frames")
        if timings and preflight.splats:
            scaled = (_scale_timing(preflight, each) for each in timings)
            scratch, tracked = map(harmonic_mean, zip(*scaled, strict=True))
            source = "timed steps"
        elif self.from_scratch:
            scratch = fmean(self.from_scratch)
            tracked, source = scratch * TRACKED_COST, "its first frame"
        else:
            return None
        if preflight.mode not in (Mode.TRACKED, Mode.INDEPENDENT):
            source += ", for its tracking alone"
        each = max(preflight.load_seconds, tracked if is_tracked else scratch)  # the next frame loads meanwhile
        return Estimate((preflight.load_seconds + scratch) * needs_key_frame, (frames - needs_key_frame) * each, source)


def batch_seconds(takes: Iterable[tuple[Estimate, int]], workers: int) -> float:
    """Each take comes with the most workers that it can keep busy."""
    listed = list(takes)
    slowest = max((estimate.serial + estimate.parallel / max(1, most) for estimate, most in listed), default=0.0)
    return max(slowest, sum(estimate.seconds for estimate, _ in listed) / max(1, workers))
