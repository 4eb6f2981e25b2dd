"""Draws a run's pictures. However long the take, it reads a few frames' splats and one frame's photographs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from heapq import nsmallest
from pathlib import Path

import cv2

from volucap_gs.errors import FrameError
from volucap_gs.formats.take_plates import spread
from volucap_gs.render.backend import Backend
from volucap_gs.render.painter import Painter
from volucap_gs.report.framing import front_of, window_on
from volucap_gs.report.run_pictures import Comparison, RunPictures, still
from volucap_gs.runs.report import Report
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.choices import MaskSource
from volucap_gs.scene.take import Shot
from volucap_gs.scene.view import View
from volucap_gs.stages.corrections import corrected
from volucap_gs.stages.footage import Footage
from volucap_gs.stages.mask_sources import chosen_source
from volucap_gs.stages.plates import with_backdrops
from volucap_gs.stages.sequences import open_sequence
from volucap_gs.train.scoring import mean_psnr

MOST_STILLS, WORST, FEW_CAMERAS = 18, 4, 3
_READ_AT_ONCE = 8
NO_TAKE = "The take is no longer where the run read it, so there are no photographs to compare with."


class _Comparer:
    def __init__(self, footage: Footage, report: Report) -> None:
        self._footage, self._report, self._res = footage, report, report.settings["res"]
        self.source = chosen_source(footage.take, MaskSource(report.settings["masks"]))

    def _views(self, frame: int, painter: Painter, cameras: Sequence[Camera]) -> list[View]:
        """As training saw them. Masks that were made are not made again: SAM would take longer than all else."""
        footage, has_own_mask = self._footage, self.source in (MaskSource.GIVEN, MaskSource.NONE)
        sensors = {}

        def read(camera: Camera, shot: Shot) -> View | None:
            sensors[camera.name] = camera
            if has_own_mask:
                return footage.read_view(camera, shot, self._res)
            window = window_on(painter.positions, camera, self._res)
            return footage.masked_view(camera, shot, self._res, window, None) if window else None

        views = footage.each_view(frame, read, cameras)[0]
        if not has_own_mask:
            views = {name: _cut_out(view, painter) for name, view in views.items()}
        views = {name: view for name, view in views.items() if view.subject_pixels}
        if self._report.settings.get("over_plate") and self.source is not MaskSource.NONE:
            views = with_backdrops(footage, views, sensors)[0]
        return [corrected(view, self._report.cameras.get(name)) for name, view in views.items()]

    def worst_first(
        self, frame: int, painter: Painter, every_camera: bool
    ) -> tuple[dict[str, float], list[Comparison]]:
        """The PSNR of each camera that was tried, and pictures of the lowest."""
        psnrs: dict[str, float] = {}
        lowest: list[View] = []
        with suppress(FrameError):  # its model has gone bad since
            cameras = self._footage.model_of(frame)[0] if frame in self._footage.take.shots else []
            if not every_camera:
                cameras = spread(
                    [each for each in cameras if each.name in self._report.held_out] or cameras, FEW_CAMERAS
                )
            for first in range(0, len(cameras), _READ_AT_ONCE):
                views = self._views(frame, painter, cameras[first : first + _READ_AT_ONCE])
                psnrs.update({view.camera.name: mean_psnr(painter.splats, [view], painter.backend) for view in views})
                lowest = nsmallest(WORST if every_camera else 1, lowest + views, lambda view: psnrs[view.camera.name])
        pictured = [Comparison.of(frame, view, painter, psnrs[view.camera.name]) for view in lowest]
        return dict(sorted(psnrs.items(), key=lambda each: each[1])), pictured


def _cut_out(view: View, painter: Painter) -> View:
    """By the render's outline."""
    return replace(view, matte=cv2.convertScaleAbs(painter.rgba(view.camera)[..., 3], alpha=255), is_masked=True)


def draw_run(folder: Path, report: Report, footage: Footage | None, backend: Backend) -> RunPictures:
    sequence, pictures = open_sequence(folder), RunPictures(lack=None if footage else NO_TAKE)
    records = [record for record in report.frames if record.frame in sequence.frames]
    ranked = sorted((record.psnr, record.frame) for record in records if record.psnr is not None)
    comparer = footage and _Comparer(footage, report)
    worst = [frame for _, frame in ranked[:WORST]] if comparer else []
    shown, angle = spread([record.frame for record in records], MOST_STILLS), None
    # A whole scene has no outside to be seen from.
    camera = footage.cameras[0] if footage and comparer and comparer.source is MaskSource.NONE else None
    for frame in sorted({*shown, *worst}):  # in order, as a coded group is read
        painter = Painter(sequence.at(frame).splats, backend)
        if angle is None and len(painter.positions):
            angle = front_of(painter.positions)
        if frame in shown:
            pictures.stills[frame] = still(painter, angle or 0, camera)
        if comparer and frame in worst and len(painter.positions):
            psnrs, found = comparer.worst_first(frame, painter, every_camera=frame == worst[0])
            if frame == worst[0]:
                pictures.psnr_by_camera, pictures.worst_cameras = psnrs, found
            pictures.worst_frames += found[:1]
    pictures.worst_frames.sort(key=lambda each: worst.index(each.frame))
    return pictures
