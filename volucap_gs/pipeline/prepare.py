"""`prepare`: a COLMAP training folder for each frame, for any trainer."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from volucap_gs.config.settings import Outputs
from volucap_gs.core.parsing import size_text
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import FrameData, load_frame
from volucap_gs.dataset.scale import scale_warning
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.pipeline.frame_outputs import model_bytes, write_frame_model, write_mask_images
from volucap_gs.pipeline.opening import new_plan, open_store
from volucap_gs.pipeline.overview import input_lines
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import FrameFinished, Listener, Planned, RunLog
from volucap_gs.runs.footage_faults import footage_faults
from volucap_gs.runs.store import RunStore


@dataclass(frozen=True)
class Prepared:
    folder: Path
    frames: list[int]
    failures: dict[int, str]


def prepare_take(config: RunConfig, listener: Listener) -> Prepared:
    load_pycolmap()
    take, settings = config.take, config.settings.without_training()
    config = replace(config, settings=settings, outputs=Outputs(text=config.outputs.text, keep_images=True))
    dataset = Dataset.of(take, config.device, config.stage)
    plan = new_plan(config, dataset, "prepare").model_copy(
        update={"outputs": {"text": True} if config.outputs.text else {}}
    )
    with open_store(config, dataset, plan) as store:
        log, has_begun, finished = RunLog(listener), False, store.finished
        log.warn(*take.warnings)
        to_do = [n for n in store.frames if finished.may_make(n) and not (finished.stands(n) and store.has_model(n))]
        if not to_do:
            store.begin(0)
        for index, number in enumerate(to_do):
            with log.catch_failure(number):
                fingerprint = store.fingerprint(number)
                frame = load_frame(dataset, number, settings)
                store.require_as_many_views(number, len(frame.views))
                if not has_begun:
                    log.warn(*filter(None, [scale_warning(dataset, frame.hull)]))
                    size = model_bytes(config, frame) * len(to_do)
                    lines = {"Disk": f"about {size_text(size)}", "Output": str(store.folder.colmap_folder)}
                    listener(Planned(input_lines(store, to_do, frame) | lines))
                    store.begin(size)
                    has_begun = True
                log.progress(f"frame {number}", index / len(to_do))
                _commit(store, dataset, frame, fingerprint)
                listener(FrameFinished(store.records[number]))
        log.warn(*map(str, [*finished.reasons(), *footage_faults(finished.inputs)]))
        return Prepared(store.folder.colmap_folder, [n for n in store.frames if n not in log.failures], log.failures)


def _commit(store: RunStore, dataset: Dataset, frame: FrameData, fingerprint: str) -> None:
    started = time.perf_counter()
    write_frame_model(store, dataset, frame)
    write_mask_images(store, frame)
    frame = replace(frame, seconds=frame.seconds + time.perf_counter() - started)
    store.commit(frame.record(fingerprint), frame.levels)
