"""Draws a run's pictures. However long the take, it reads a few frames' splats and one frame's photographs."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from volucap_gs.errors import FrameError
from volucap_gs.formats.take_plates import spread
from volucap_gs.render.backend import Backend
from volucap_gs.report.framing import front_of, window_on
from volucap_gs.report.painter import Painter
from volucap_gs.report.run_pictures import Comparison, RunPictures, still
from volucap_gs.runs.report import Report
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.choices import MaskSource
from volucap_gs.scene.take import Shot
from volucap_gs.scene.view import View
from volucap_gs.stages.corrections import corrected
from volucap_gs.stages.footage import Footage
from volucap_gs.stages.mask_sources import chosen_source
from volucap_gs.stages.sequences import open_sequence

MOST_STILLS, WORST, FEW_CAMERAS = 18, 4, 3
_READ_AT_ONCE = 8
NO_TAKE = "The take is no longer where the run read it, so there are no photographs to compare with."


class _Comparer:
    def __init__(self, footage: Footage, report: Report) -> None:
        self._footage, self._report, self._res = footage, report, report.settings["res"]
        self.source = chosen_source(footage.take, MaskSource(report.settings["masks"]))

    def _compared(self, frame: int, painter: Painter, cameras: Sequence[Camera]) -> list[Comparison]:
        """Masks that were made are not made again: SAM would take longer than all else."""
        footage, has_own_mask = self._footage, self.source in (MaskSource.GIVEN, MaskSource.NONE)

        def read(camera: Camera, shot: Shot) -> View | None:
            if has_own_mask:
                return footage.read_view(camera, shot, self._res)
            window = window_on(painter.positions, camera, self._res)
            return footage.masked_view(camera, shot, self._res, window, None) if window else None

        views = footage.each_view(frame, read, cameras)[0]
        seeing = [corrected(view, self._report.cameras.get(name)) for name, view in views.items() if view.matte.size]
        return [found for view in seeing if (found := Comparison.of(frame, view, painter, has_own_mask))]

    def worst_first(self, frame: int, painter: Painter, every_camera: bool) -> list[Comparison]:
        found: list[Comparison] = []
        with suppress(FrameError):  # its model has gone bad since
            cameras = self._footage.model_of(frame)[0] if frame in self._footage.take.shots else []
            if not every_camera:
                cameras = spread(
                    [each for each in cameras if each.name in self._report.held_out] or cameras, FEW_CAMERAS
                )
            for first in range(0, len(cameras), _READ_AT_ONCE):
                found += self._compared(frame, painter, cameras[first : first + _READ_AT_ONCE])
        return sorted(found, key=lambda each: each.psnr)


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
        if comparer and frame in worst:
            found = comparer.worst_first(frame, painter, every_camera=frame == worst[0])
            if frame == worst[0]:
                pictures.worst_cameras = found[:WORST]
                pictures.psnr_by_camera = {each.camera: each.psnr for each in found}
            pictures.worst_frames += found[:1]
    pictures.worst_frames.sort(key=lambda each: worst.index(each.frame))
    return pictures
