"""Writes a calibration check's folder: an overlay per camera, a contact sheet, and the JSON report."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volucap_gs.calibration.consensus import SilhouetteConsensus
from volucap_gs.calibration.diagnosis import POSE_FITS, CameraDiagnosis, Verdict
from volucap_gs.calibration.masks import CheckedMasks
from volucap_gs.calibration.overlay import contact_sheet, overlay, thumbnail
from volucap_gs.core.outputs import OutputSet
from volucap_gs.core.parallel import in_parallel
from volucap_gs.core.publish import atomic_write
from volucap_gs.io.colmap.writer import image_names
from volucap_gs.io.media.images import UnreadableImage, write_image
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.take import Take

REPORT_NAME, SHEET_NAME, OVERLAYS_NAME = "calibration-check.json", "sheet.jpg", "overlays"


def checked_folder(out: Path, take: Take) -> Path:
    """Only an earlier check's files are ever replaced."""
    outputs = OutputSet.in_folder(out, [SHEET_NAME, OVERLAYS_NAME])
    outputs.require_apart_from([take.folder])
    outputs.require_free((out / REPORT_NAME).exists(), "is from elsewhere", "move it away")
    return out


def publish_check(
    folder: Path,
    report: Mapping[str, Any],
    masks: CheckedMasks,
    findings: Mapping[str, CameraDiagnosis],
    consensus: SilhouetteConsensus,
    stage: StageSpace | None,
) -> None:
    with atomic_write(folder / REPORT_NAME, folder) as temp_path:
        temp_path.write_text(json.dumps(report, indent=1), encoding="utf-8")
    usable = sorted(consensus.frames) or range(len(masks.frames))
    index = usable[len(usable) // 2]
    views, shape = masks.dataset.take.shots[masks.frames[index]], consensus.surface(index)
    names = image_names([camera.name for camera in masks.cameras], ".jpg")

    def draw(camera: Camera) -> NDArray:
        size = camera.lens.width, camera.lens.height
        try:
            image = masks.dataset.reader.resized(views[camera.name], size)
        except (KeyError, UnreadableImage):  # the masks were still checked, and can be drawn on black
            image = np.zeros((size[1], size[0], 3), np.uint8)
        drawn = overlay(image, masks.mattes[camera.name][index], camera, shape, stage)
        with atomic_write(folder / OVERLAYS_NAME / names[camera.name], folder) as temp_path:
            write_image(temp_path, drawn)
        verdict = findings[camera.name].verdict if findings else Verdict.FINE
        label = camera.name if verdict is Verdict.FINE else f"{camera.name} {verdict}"
        return thumbnail(drawn, label, is_faulty=verdict not in POSE_FITS)

    sheet = contact_sheet(in_parallel(draw, masks.cameras))
    with atomic_write(folder / SHEET_NAME, folder) as temp_path:
        write_image(temp_path, sheet)
