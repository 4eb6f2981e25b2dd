"""Time still needed, from what was measured: a take's own frames, or else a few timed steps on each device."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from statistics import fmean, harmonic_mean

from volucap_gs.batch.workers.results import Preflight, TimingProbe
from volucap_gs.core.choices import Mode
from volucap_gs.runs.frame_plan import TRACKED_COST
from volucap_gs.runs.records import FrameRecord


@dataclass(frozen=True)
class Estimate:
    first: float  # seconds that no second worker can shorten
    rest: float
    source: str

    @property
    def seconds(self) -> float:
        return self.first + self.rest


def _from_trial(survey: Preflight, trial: TimingProbe) -> tuple[float, float]:
    """Seconds for a frame from scratch and for a tracked one, taking work to grow as the splats do."""
    scale = survey.splats / max(1, trial.splats)
    tracked = scale * (trial.tracking_seconds + survey.tracked_steps * trial.step_seconds)
    return scale * survey.steps * trial.step_seconds, tracked


@dataclass
class Throughput:
    from_scratch: list[float] = field(default_factory=list)
    tracked: list[float] = field(default_factory=list)

    def add(self, record: FrameRecord, seconds: float = 0.0) -> None:
        if record.splats:
            seconds = seconds or max(record.train_seconds, record.prepare_seconds)
            (self.tracked if record.parent else self.from_scratch).append(seconds)

    def estimate(
        self, survey: Preflight, frames: int, needs_opening: bool, trials: Collection[TimingProbe]
    ) -> Estimate | None:
        is_tracked = survey.mode is not Mode.INDEPENDENT
        own = self.tracked if is_tracked else self.from_scratch
        if not frames:
            return Estimate(0.0, 0.0, "nothing left to train")
        if own and not needs_opening:
            return Estimate(0.0, frames * fmean(own), "its finished frames")
        if trials and survey.splats:
            scratch, tracked = map(harmonic_mean, zip(*(_from_trial(survey, each) for each in trials), strict=True))
            source = "timed steps"
        elif self.from_scratch:
            scratch = fmean(self.from_scratch)
            tracked, source = scratch * TRACKED_COST, "its first frame"
        else:
            return None
        if survey.mode not in (Mode.TRACKED, Mode.INDEPENDENT):
            source += ", for its tracking alone"
        each = max(survey.load_seconds, tracked if is_tracked else scratch)  # the next frame loads meanwhile
        return Estimate((survey.load_seconds + scratch) * needs_opening, (frames - needs_opening) * each, source)


def batch_seconds(takes: Iterable[tuple[Estimate, int]], workers: int) -> float:
    """Each take comes with the most workers that it can keep busy."""
    listed = list(takes)
    slowest = max((estimate.first + estimate.rest / max(1, most) for estimate, most in listed), default=0.0)
    return max(slowest, sum(estimate.seconds for estimate, _ in listed) / max(1, workers))
