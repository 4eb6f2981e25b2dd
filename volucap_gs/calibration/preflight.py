"""The calibration check that comes before training: it refuses the take, or says which cameras to leave out."""

from collections.abc import Callable, Iterable
from pathlib import Path

from volucap_gs.calibration.check import DEFAULT_FRAME_COUNT, check_take, default_frames, write_check
from volucap_gs.calibration.check_folder import checked_folder
from volucap_gs.calibration.rig_fit import DENSE_RIG
from volucap_gs.core.checksums import ChecksumCache
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.errors import UserError
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Event, Listener, Progressed
from volucap_gs.runs.inputs import TakeInputs
from volucap_gs.runs.plans import changed_settings
from volucap_gs.runs.records import CalibrationCheck
from volucap_gs.runs.store import RunStore
from volucap_gs.scene.take import Layout


def checked_fingerprints(config: RunConfig, frames: Iterable[int], cache: ChecksumCache) -> dict[int, str]:
    """Of the files that the check reads."""
    with_plates = resolve_mask_source(config.take, config.settings.masks) is not MaskSource.GIVEN
    inputs = TakeInputs(config.take, with_plates, cache)
    return {frame: inputs.fingerprint(frame) for frame in frames}


def preflight(
    config: RunConfig, frames: list[int], cache: ChecksumCache, listener: Listener, images: Path | None = None
) -> CalibrationCheck:
    """On a few of `frames`. `images` is a folder for the overlays, which take longer than the check."""
    take, settings = config.take, config.settings
    source = resolve_mask_source(take, settings.masks)
    if source is MaskSource.NONE:
        if take.layout is Layout.COLMAP:  # its cameras were solved from these very images
            return CalibrationCheck()
        if not take.plates:
            return CalibrationCheck(warnings=["The calibration is not checked: that needs masks or a clean plate."])
        settings = settings.model_copy(update={"masks": MaskSource.PLATE})
    # SAM takes seconds for each image, but one frame of a small rig is too little to go by.
    count = 1 if source is MaskSource.SAM and len(take.rig.cameras) >= DENSE_RIG else DEFAULT_FRAME_COUNT
    frames = default_frames(take, frames, count)

    def relay(event: Event) -> None:
        listener(Progressed("checking the calibration", 0.0) if isinstance(event, Progressed) else event)

    try:
        check = check_take(take, settings, frames, config.device, relay)
    except UserError as error:
        return CalibrationCheck(warnings=[f"The calibration could not be checked. {error}"])
    see = "`volucap-gs calib check` draws the fit"
    if images:
        see = f"See {images}"
        try:
            write_check(check, checked_folder(images, take), relay)
        except UserError as error:
            see = str(error).rstrip(".")
    if check.refusal:
        raise UserError(
            f"The calibration does not fit {take.name}. {' '.join(check.problems)} "
            f"{see}; --no-calib-check trains it as it is."
        )
    return CalibrationCheck(
        fingerprints=checked_fingerprints(config, check.masks.frames, cache),
        left_out=[name for name in check.findings if any(name in fault.cameras for fault in check.faults)],
        warnings=[*(fault.as_left_out for fault in check.faults), *check.notes],
    )


def apply_check(
    store: RunStore, dataset: Dataset, make_check: Callable[[list[int]], CalibrationCheck] | None = None
) -> Dataset:
    """The dataset without the cameras that fail the check. The check is stored, and made only when it has to be."""
    check = _reusable_check(store) or store.config.calibration_check
    if (
        not check
        and make_check
        and store.config.checks_calibration
        and not all(map(store.finished.stands, store.frames))
    ):
        check = make_check(list(filter(store.finished.has_footage, store.frames)))
    store.use_calibration_check(check)
    return dataset.without(store.plan.left_out)


def _reusable_check(store: RunStore) -> CalibrationCheck | None:
    config, earlier = store.config, store.earlier_plan
    if store.must_clear or not (earlier and (check := earlier.calibration_check)):
        return None
    if not store.records and (changed_settings(earlier, store.plan.settings) or not config.wants_calibration_check):
        return None
    if all(current := [store.finished.stands(frame) for frame in store.frames]):
        return check
    now = checked_fingerprints(config, filter(store.finished.has_footage, check.fingerprints), store.folder.checksums)
    unchanged = [fingerprint == check.fingerprints[frame] for frame, fingerprint in now.items()]
    if check.left_out and config.wants_calibration_check and not all(unchanged):
        return None  # a fixed mask or plate may bring a camera back
    return check if any(unchanged) or (check.left_out and any(current)) else None
