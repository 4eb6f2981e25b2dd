"""Opens a run's store on a dataset, for `take`, `train` and `prepare`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from volucap_gs.config.crop import make_crop_filter
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.parsing import select_frames
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.dataset.views import uses_plates
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.frame_files import FrameFiles
from volucap_gs.runs.records import Plan
from volucap_gs.runs.store import RunStore


def folder_of(config: RunConfig, plan: Plan) -> RunFolder:
    return RunFolder(config.out_folder(config.settings.mode if plan.job == "train" else "prepared"), config.take.name)


def read_store(config: RunConfig, dataset: Dataset, plan: Plan, folder: RunFolder) -> RunStore:
    """Takes no lock."""
    take, settings = config.take, config.settings
    is_masked = resolve_mask_source(take, settings.masks) is not MaskSource.NONE
    crop = make_crop_filter(settings.crop, dataset.stage, dataset.stage_cameras, is_masked)
    fingerprint = partial(dataset.fingerprint, with_plates=uses_plates(take, settings))
    return RunStore(config, folder, plan, FrameFiles(folder, config, dataset.stage, crop), fingerprint)


@contextmanager
def open_store(config: RunConfig, dataset: Dataset, plan: Plan) -> Iterator[RunStore]:
    select_frames(config.frames, config.take.frames)  # a mistyped range should leave no folder behind
    folder = folder_of(config, plan)
    with folder.locked():
        yield read_store(config, dataset, plan, folder)
