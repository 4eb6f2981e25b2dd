"""The calibration check that comes before training: it refuses the take, or says which cameras to leave out."""

from pathlib import Path

from volucap_gs.calibration.check import USUAL_FRAMES, check_take, checked_frames, publish
from volucap_gs.calibration.check_folder import checked_folder
from volucap_gs.calibration.rig_fit import DENSE_RIG
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import select_frames
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.mask_sources import chosen_source
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Event, Listener, Progressed
from volucap_gs.runs.records import CalibrationCheck
from volucap_gs.scene.take import Layout


def checked_fingerprint(request: RunConfig, dataset: Dataset, frame: int) -> str:
    """Of the files that the check reads."""
    return dataset.fingerprint(frame, chosen_source(request.take, request.settings.masks) is not MaskSource.GIVEN)


def preflight(request: RunConfig, dataset: Dataset, listener: Listener, images: Path | None = None) -> CalibrationCheck:
    """`images` is a folder for the overlays, which take longer than the check."""
    take, settings = request.take, request.settings
    source = chosen_source(take, settings.masks)
    if source is MaskSource.NONE:
        if take.layout is Layout.COLMAP:  # its cameras were solved from these very images
            return CalibrationCheck()
        if not take.plates:
            return CalibrationCheck(warnings=["The calibration is not checked: that needs masks or a clean plate."])
        settings = settings.model_copy(update={"masks": MaskSource.PLATE})
    # SAM takes seconds for each image, but one frame of a small rig is too little to go by.
    count = 1 if source is MaskSource.SAM and len(take.rig.cameras) >= DENSE_RIG else USUAL_FRAMES
    frames = checked_frames(take, select_frames(request.frames, take.frames), count)

    def tell(event: Event) -> None:
        listener(Progressed("checking the calibration", 0.0) if isinstance(event, Progressed) else event)

    try:
        check = check_take(take, settings, frames, request.device, tell)
    except UserError as error:
        return CalibrationCheck(warnings=[f"The calibration could not be checked. {error}"])
    see = "`volucap-gs calib check` draws the fit"
    if images:
        see = f"See {images}"
        try:
            publish(check, checked_folder(images, take), tell)
        except UserError as error:
            see = str(error).rstrip(".")
    if check.refusal:
        raise UserError(
            f"The calibration does not fit {take.name}. {' '.join(check.problems)} "
            f"{see}; --no-calib-check trains it as it is."
        )
    return CalibrationCheck(
        fingerprints={frame: checked_fingerprint(request, dataset, frame) for frame in check.masks.frames},
        left_out=[name for name in check.findings if any(name in fault.cameras for fault in check.faults)],
        warnings=[*(fault.as_left_out for fault in check.faults), *check.notes],
    )
