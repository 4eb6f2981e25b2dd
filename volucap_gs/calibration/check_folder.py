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
from volucap_gs.io.colmap.writer import image_names
from volucap_gs.io.media.images import UnreadableImage, write_image
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.take import Take

REPORT_NAME, SHEET_NAME, OVERLAYS_NAME = "calibration-check.json", "sheet.jpg", "overlays"


def checked_folder(out: Path, take: Take) -> Path:
    OutputSet.in_folder(out, [SHEET_NAME, OVERLAYS_NAME]).require_apart_from([take.folder])
    return out


def publish_check(
    folder: Path,
    report: Mapping[str, Any],
    masks: CheckedMasks,
    findings: Mapping[str, CameraDiagnosis],
    consensus: SilhouetteConsensus,
    stage: StageSpace | None,
) -> None:
    usable = sorted(consensus.frames) or range(len(masks.frames))
    index = usable[len(usable) // 2]
    views, shape = masks.dataset.take.shots[masks.frames[index]], consensus.surface(index)
    names = image_names([camera.name for camera in masks.cameras], ".jpg")

    def draw(job: tuple[Camera, Path]) -> NDArray:
        camera, temp_path = job
        size = camera.lens.width, camera.lens.height
        try:
            image = masks.dataset.reader.resized(views[camera.name], size)
        except (KeyError, UnreadableImage):  # the masks were still checked, and can be drawn on black
            image = np.zeros((size[1], size[0], 3), np.uint8)
        drawn = overlay(image, masks.mattes[camera.name][index], camera, shape, stage)
        write_image(temp_path, drawn)
        verdict = findings[camera.name].verdict if findings else Verdict.FINE
        label = camera.name if verdict is Verdict.FINE else f"{camera.name} {verdict}"
        return thumbnail(drawn, label, is_faulty=verdict not in POSE_FITS)

    overlays = OutputSet(folder, [folder / OVERLAYS_NAME / names[camera.name] for camera in masks.cameras])
    with overlays.publish() as temp_paths:
        sheet = contact_sheet(in_parallel(draw, list(zip(masks.cameras, temp_paths, strict=True))))
    with OutputSet.in_folder(folder, [SHEET_NAME, REPORT_NAME]).publish() as (sheet_path, report_path):
        write_image(sheet_path, sheet)
        report_path.write_text(json.dumps(report, indent=1), encoding="utf-8")
