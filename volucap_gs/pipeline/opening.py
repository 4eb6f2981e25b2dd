"""Opens a run's store on a dataset, for `take`, `train` and `prepare`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from volucap_gs.config.crop import make_crop_filter
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.errors import FrameError
from volucap_gs.core.notices import Note
from volucap_gs.core.parsing import select_frames
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import load_frame
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.dataset.views import uses_plates
from volucap_gs.pipeline.earlier_runs import warn_of_unused_remedies
from volucap_gs.pipeline.frame_outputs import shows_same_images
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.frame_files import FrameFiles
from volucap_gs.runs.inputs import TakeInputs
from volucap_gs.runs.records import Job, Plan, StoredSimilarity
from volucap_gs.runs.store import RunStore

_FIT_SLACK_DB = 1.5


def new_plan(config: RunConfig, dataset: Dataset, job: Job) -> Plan:
    take = config.take
    return Plan(
        job=job,
        take=take.name,
        source=str(take.folder.resolve()),
        settings=config.settings.model_dump(mode="json"),
        sources=config.sources,
        fps=take.fps,
        start_timecode=take.start_timecode,
        warnings=list(take.warnings),
        notes=[text for text in take.warnings if isinstance(text, Note)],
        stage_from_calibration=StoredSimilarity.of(dataset.stage.from_calibration) if job == "train" else None,
    )


def folder_of(config: RunConfig, plan: Plan) -> RunFolder:
    return RunFolder(config.folder_for(plan.job), config.take.name)


def _fits(dataset: Dataset, store: RunStore, number: int) -> bool | None:
    """Whether a finished frame scores on the take's images about as it did when it was made."""
    record, earlier = store.records[number], store.earlier_plan
    if record.psnr is None or earlier is None:
        return None if record.ply else shows_same_images(store, dataset, number)
    from volucap_gs.pipeline.evaluation import stored_psnr  # `prepare` loads no torch

    try:
        frame = load_frame(dataset, number, store.config.settings, earlier.held_out, with_images=False)
    except FrameError:
        return None
    return stored_psnr(store, frame) > record.psnr - _FIT_SLACK_DB


def read_store(config: RunConfig, dataset: Dataset, plan: Plan, folder: RunFolder) -> RunStore:
    """Takes no lock."""
    take, settings = config.take, config.settings
    is_masked = resolve_mask_source(take, settings.masks) is not MaskSource.NONE
    crop = make_crop_filter(settings.crop, dataset.stage, dataset.stage_cameras, is_masked) if take.shots else None
    files, inputs = (
        FrameFiles(folder, config, dataset.stage, crop),
        TakeInputs(take, uses_plates(take, settings), folder.checksums),
    )
    if not folder.has_results():
        warn_of_unused_remedies(config, folder.path)
    return RunStore(config, folder, plan, files, inputs, partial(_fits, dataset))


@contextmanager
def open_store(config: RunConfig, dataset: Dataset, plan: Plan) -> Iterator[RunStore]:
    folder = folder_of(config, plan)
    if not folder.has_results():
        select_frames(config.frames, config.take.frames)  # a mistyped range should leave no folder behind
    with folder.locked():
        try:
            yield read_store(config, dataset, plan, folder)
        finally:
            folder.checksums.save(folder.scratch)
