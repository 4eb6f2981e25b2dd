"""`prepare`: a COLMAP training folder for each frame, for any trainer."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from volucap_gs.config.settings import Outputs
from volucap_gs.core.errors import FrameError
from volucap_gs.core.parsing import size_text
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import load_frame
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.pipeline.colmap_output import has_model, model_bytes, write_frame_model
from volucap_gs.pipeline.mask_images import publish_mask_images
from volucap_gs.pipeline.overview import input_lines
from volucap_gs.pipeline.run import open_run
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Listener, Planned, Progressed
from volucap_gs.runs.records import FrameRecord, Plan


@dataclass(frozen=True)
class Prepared:
    folder: Path
    frames: list[int]
    failures: dict[int, str]


def prepare_take(request: RunConfig, listener: Listener) -> Prepared:
    load_pycolmap()
    take, settings = request.take, request.settings.without_training()
    request = replace(request, settings=settings, outputs=Outputs(text=request.outputs.text, keep_images=True))
    dataset = Dataset.of(take, request.device)
    plan = Plan(
        job="prepare", take=take.name, source=str(take.folder.resolve()), settings=settings.model_dump(mode="json")
    )
    with open_run(request, dataset, "prepared", plan, listener) as run:
        to_do = [number for number in run.frames if not (run.is_current(number) and has_model(run, number))]
        has_begun = False
        for index, number in enumerate(to_do):
            started = time.perf_counter()
            try:
                frame = load_frame(dataset, number, settings)
            except FrameError as error:
                run.fail(number, error)
                continue
            if not has_begun:
                size = model_bytes(run, frame) * len(to_do)
                lines = {"Disk": f"about {size_text(size)}", "Output": str(run.folder.colmap_folder)}
                listener(Planned(input_lines(run, to_do, frame) | lines))
                run.begin(size)
                has_begun = True
            listener(Progressed(f"frame {number}", index / len(to_do)))
            run.folder.reopen(number)
            write_frame_model(run, frame)
            publish_mask_images(run, frame)
            run.finish(FrameRecord(**frame.described(run.fingerprints[number], time.perf_counter() - started)))
        return Prepared(
            run.folder.colmap_folder, [each for each in run.frames if each not in run.failures], run.failures
        )
