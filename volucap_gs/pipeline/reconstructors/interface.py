"""What the driver asks of a mode."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Generator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from volucap_gs.config.budget import automatic_steps
from volucap_gs.core.choices import Mode
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import FrameData
from volucap_gs.io.splats.ply import bytes_per_splat
from volucap_gs.pipeline.frame_outputs import model_bytes
from volucap_gs.pipeline.frame_source import FrameSource
from volucap_gs.render.backend import Backend
from volucap_gs.runs.events import RunLog
from volucap_gs.runs.frame_files import FrameSplats
from volucap_gs.runs.frame_plan import GROUP_LENGTH, FramePlan
from volucap_gs.runs.records import Parent
from volucap_gs.runs.store import RunStore
from volucap_gs.train.callbacks import Callbacks, Progress
from volucap_gs.train.from_scratch import TrainOptions
from volucap_gs.train.pruning import PruningOptions

_TRACK_BYTES = 14  # per splat
_CODED_BYTES = {Mode.TRACKED: 5, Mode.INDEPENDENT: 20, Mode.FOUR_D: 8}  # per splat, generously; stored twice


@dataclass(frozen=True)
class Context:
    store: RunStore
    dataset: Dataset
    source: FrameSource
    backend: Backend
    log: RunLog
    callbacks: Callbacks = ()  # for every training loop

    def with_progress(self, on_progress: Callable[[float], None]) -> Callbacks:
        return [*self.callbacks, Progress(on_progress)]

    def train_options(self, frame: FrameData) -> TrainOptions:
        """For this frame from scratch."""
        settings, on_gpu = self.store.config.settings, self.store.plan.gpu_schedule
        is_masked = frame.silhouettes is not None
        # Pruning a whole scene leaves large splats of the background round the performer.
        min_sensitivity = PruningOptions.min_sensitivity if is_masked else 0
        return TrainOptions(
            steps=settings.steps or automatic_steps(frame.splats, on_gpu, is_masked),
            splats=frame.splats,
            max_splats=settings.max_splats,
            exact_count=settings.fill_budget,
            strategy=settings.strategy,
            sh_degree=settings.sh_degree,
            ssim_weight=settings.ssim_weight,
            coarse_to_fine=settings.coarse_to_fine,
            as_published=settings.as_published,
            on_gpu=on_gpu,
            pruning=PruningOptions(min_sensitivity / settings.splat_density**2),
        )


@dataclass(frozen=True)
class Lineage:
    """The fields of a `FrameRecord` that relate it to other frames."""

    is_key: bool = True
    parent: Parent | None = None
    token: str = ""
    standard: float | None = None
    psnr_deviation: float | None = None
    births: int = 0
    deaths: int = 0
    extra_work: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class FrameResult:
    frame: FrameData
    output: FrameSplats
    steps: int
    seconds: float
    neighbour: int | None  # the finished frame that flicker is measured against
    pending: Container[int]  # frames that are still to be made, or to be tracked from: their groups stay open
    lineage: Lineage = field(default_factory=Lineage)


class Estimate(NamedTuple):
    lines: dict[str, str]  # for the printed plan
    disk_bytes: float


class Reconstructor(ABC):
    def __init__(self, context: Context) -> None:
        self.context, self.store, self.source, self.log = context, context.store, context.source, context.log

    def stands(self, number: int) -> bool:
        """Whether the frame has a result that is not to be replaced."""
        return self.store.finished.stands(number)

    @abstractmethod
    def estimate(self, frame: FrameData, to_do: Sequence[int]) -> Estimate:
        """From one frame with a subject."""

    @abstractmethod
    def run(self, plan: FramePlan) -> Generator[FrameResult]:
        """Each result is committed before the next is asked for. A frame that fails is logged and skipped."""

    def publish(self) -> None:  # noqa: B027 (only a mode with a file of its own needs it)
        """Once the frames are finished."""


def disk_needed(store: RunStore, to_do: Sequence[int], frame: FrameData) -> float:
    mode, outputs = store.config.settings.mode, store.config.outputs
    frames, has_ids = max(1, sum(not store.has_ply(number) for number in to_do)), mode is not Mode.INDEPENDENT
    plys = frames if outputs.ply else min(frames, 2 * GROUP_LENGTH + 1 if has_ids else 3)
    ply_bytes = bytes_per_splat(store.files.sh_degree) + _TRACK_BYTES * has_ids
    models = frames * model_bytes(store.config, frame) * outputs.writes_models
    return frame.splats * (plys * ply_bytes + 2 * frames * _CODED_BYTES[mode]) + models
