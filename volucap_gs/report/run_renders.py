"""Draws a run's images. However long the take, it reads a few frames' splats and one frame's photographs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from heapq import nsmallest
from pathlib import Path

import cv2

from volucap_gs.core.choices import MaskSource
from volucap_gs.core.errors import FrameError
from volucap_gs.core.sampling import spread
from volucap_gs.dataset.corrections import corrected
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.mask_sources import chosen_source
from volucap_gs.dataset.plates import with_plate_backgrounds
from volucap_gs.metrics.scoring import mean_psnr
from volucap_gs.render.backend import Backend
from volucap_gs.render.renderer import Renderer
from volucap_gs.report.framing import front_of, window_on
from volucap_gs.report.run_images import Comparison, RunImages, still
from volucap_gs.runs.report import Report
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.take import ImageFiles
from volucap_gs.scene.view import View
from volucap_gs.sequences.opening import open_sequence

MOST_STILLS, WORST, FEW_CAMERAS = 18, 4, 3
_READ_AT_ONCE = 8
NO_TAKE = "The take is no longer where the run read it, so there are no photographs to compare with."


class _Comparer:
    def __init__(self, dataset: Dataset, report: Report) -> None:
        self._dataset, self._report, self._res = dataset, report, report.settings["res"]
        self.source = chosen_source(dataset.take, MaskSource(report.settings["masks"]))

    def _views(self, frame: int, renderer: Renderer, cameras: Sequence[Camera]) -> list[View]:
        """As training saw them. Masks that were made are not made again: SAM would take longer than all else."""
        dataset, has_own_mask = self._dataset, self.source in (MaskSource.GIVEN, MaskSource.NONE)
        sensors = {}

        def read(camera: Camera, shot: ImageFiles) -> View | None:
            sensors[camera.name] = camera
            if has_own_mask:
                return dataset.read_view(camera, shot, self._res)
            window = window_on(renderer.positions, camera, self._res)
            return dataset.masked_view(camera, shot, self._res, window, None) if window else None

        views = dataset.each_view(frame, read, cameras)[0]
        if not has_own_mask:
            views = {name: _cut_out(view, renderer) for name, view in views.items()}
        views = {name: view for name, view in views.items() if view.subject_pixels}
        if self._report.settings.get("over_plate") and self.source is not MaskSource.NONE:
            views = with_plate_backgrounds(dataset, views, sensors)[0]
        return [corrected(view, self._report.cameras.get(name)) for name, view in views.items()]

    def worst_first(
        self, frame: int, renderer: Renderer, every_camera: bool
    ) -> tuple[dict[str, float], list[Comparison]]:
        """The PSNR of each camera that was tried, and images of the lowest."""
        psnrs: dict[str, float] = {}
        lowest: list[View] = []
        with suppress(FrameError):  # its model has gone bad since
            cameras = self._dataset.model_of(frame)[0] if frame in self._dataset.take.shots else []
            if not every_camera:
                cameras = spread(
                    [each for each in cameras if each.name in self._report.held_out] or cameras, FEW_CAMERAS
                )
            for first in range(0, len(cameras), _READ_AT_ONCE):
                views = self._views(frame, renderer, cameras[first : first + _READ_AT_ONCE])
                psnrs.update({view.camera.name: mean_psnr(renderer.splats, [view], renderer.backend) for view in views})
                lowest = nsmallest(WORST if every_camera else 1, lowest + views, lambda view: psnrs[view.camera.name])
        pictured = [Comparison.of(frame, view, renderer, psnrs[view.camera.name]) for view in lowest]
        return dict(sorted(psnrs.items(), key=lambda each: each[1])), pictured


def _cut_out(view: View, renderer: Renderer) -> View:
    """By the render's outline."""
    return replace(view, matte=cv2.convertScaleAbs(renderer.rgba(view.camera)[..., 3], alpha=255), is_masked=True)


def draw_run(folder: Path, report: Report, dataset: Dataset | None, backend: Backend) -> RunImages:
    sequence, images = open_sequence(folder), RunImages(lack=None if dataset else NO_TAKE)
    records = [record for record in report.frames if record.frame in sequence.frames]
    ranked = sorted((record.psnr, record.frame) for record in records if record.psnr is not None)
    comparer = dataset and _Comparer(dataset, report)
    worst = [frame for _, frame in ranked[:WORST]] if comparer else []
    shown, angle = spread([record.frame for record in records], MOST_STILLS), None
    # A whole scene has no outside to be seen from.
    camera = dataset.cameras[0] if dataset and comparer and comparer.source is MaskSource.NONE else None
    for frame in sorted({*shown, *worst}):  # in order, as a coded group is read
        renderer = Renderer(sequence.at(frame).splats, backend)
        if angle is None and len(renderer.positions):
            angle = front_of(renderer.positions)
        if frame in shown:
            images.stills[frame] = still(renderer, angle or 0, camera)
        if comparer and frame in worst and len(renderer.positions):
            psnrs, found = comparer.worst_first(frame, renderer, every_camera=frame == worst[0])
            if frame == worst[0]:
                images.psnr_by_camera, images.worst_cameras = psnrs, found
            images.worst_frames += found[:1]
    images.worst_frames.sort(key=lambda each: worst.index(each.frame))
    return images
