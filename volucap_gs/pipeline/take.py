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
from volucap_gs.pipeline.opening import folder_of, new_plan, open_store
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import open_backend
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Listener, RunLog
from volucap_gs.runs.records import Plan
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
    dataset = Dataset.of(take, config.device, config.stage)
    plan, audio = new_plan(config, dataset, "train"), config.outputs.audio
    folder = folder_of(config, plan)
    held_out = choose_holdout(dataset.cameras, dataset.stage.focus, settings.holdout) if dataset.cameras else []
    if len(held_out) > len(dataset.cameras) / 2 and (config.overwrite or not folder.has_results()):
        raise UserError(
            f"--holdout {settings.holdout} would leave too few of the {len(dataset.cameras)} cameras: lower it."
        )
    backend = open_backend(config.device, cores)
    training = {
        "gpu_schedule": backend.device.type != "cpu",
        "held_out": held_out,
        "audio": audio and str(audio.resolve()),
        "audio_checksum": audio and folder.checksums.of(audio),
        "outputs": config.outputs.model_dump(mode="json", exclude_unset=True, exclude={"audio"}),
    }
    return dataset, backend, plan.model_copy(update=training)


def train_take(config: RunConfig, listener: Listener) -> Trained:
    dataset, backend, plan = set_up(config)
    with open_store(config, dataset, plan) as store:
        log = RunLog(listener)
        if not store.records:
            log.warn(*config.take.warnings)  # before the check, which may refuse the take
        dataset = apply_check(
            store, dataset, partial(preflight, config, cache=store.folder.checksums, listener=listener)
        )
        driver = Driver(store, dataset, backend, log)
        return Trained(store.folder.path, driver.run(driver.plan()))
