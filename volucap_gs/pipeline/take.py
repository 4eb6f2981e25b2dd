"""`take` and `train`: from images to a PLY sequence, a `.vgs` and a report."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from volucap_gs.calibration.preflight import apply_check, preflight
from volucap_gs.core.errors import UserError
from volucap_gs.core.malloc import limit_malloc_arenas
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.pipeline.driver import Driver
from volucap_gs.pipeline.opening import open_store
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import open_backend
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Listener, RunLog
from volucap_gs.runs.records import Plan, StoredSimilarity
from volucap_gs.runs.report import Report
from volucap_gs.scene.holdout import choose_holdout


@dataclass(frozen=True)
class Trained:
    folder: Path
    report: Report


def set_up(config: RunConfig, cores: int | None = None) -> tuple[Dataset, Backend, Plan]:
    """Everything that can fail before a folder is made."""
    limit_malloc_arenas()
    take, settings = config.take, config.settings
    if config.outputs.writes_models:
        load_pycolmap()
    dataset = Dataset.of(take, config.device)
    held_out = choose_holdout(dataset.cameras, dataset.stage.focus, settings.holdout)
    if len(held_out) > len(dataset.cameras) / 2:
        raise UserError(
            f"--holdout {settings.holdout} would leave too few of the {len(dataset.cameras)} cameras: lower it."
        )
    backend = open_backend(config.device, cores)
    plan = Plan(
        job="train",
        take=take.name,
        source=str(take.folder.resolve()),
        settings=settings.model_dump(mode="json"),
        gpu_schedule=backend.device.type != "cpu",
        held_out=held_out,
        fps=take.fps,
        audio=str(config.outputs.audio.resolve()) if config.outputs.audio else None,
        start_timecode=take.start_timecode,
        stage_from_calibration=StoredSimilarity.of(dataset.stage.from_calibration),
        sources=config.sources,
    )
    return dataset, backend, plan


def train_take(config: RunConfig, listener: Listener) -> Trained:
    dataset, backend, plan = set_up(config)
    with open_store(config, dataset, plan) as store:
        log = RunLog(listener)
        log.warn(*config.take.warnings)  # before the check, which may refuse the take
        dataset = apply_check(store, dataset, partial(preflight, config, dataset, listener))
        driver = Driver(store, dataset, backend, log)
        return Trained(store.folder.path, driver.run(driver.plan()))
