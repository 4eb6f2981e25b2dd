"""Draws a run's images. However long the take, it reads a few frames' splats and one frame's photographs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from heapq import nsmallest
from pathlib import Path

from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.errors import FrameError
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frame_masks import frame_masks
from volucap_gs.dataset.mask_sources import resolve_mask_source
from volucap_gs.dataset.stored_mattes import read_mattes
from volucap_gs.dataset.views import ViewLoader
from volucap_gs.masks.matte import Matte
from volucap_gs.metrics.scoring import mean_psnr
from volucap_gs.render.backend import Backend
from volucap_gs.render.renderer import Renderer
from volucap_gs.report.framing import facing_angle
from volucap_gs.report.run_images import ImageComparison, RunImages, render_still
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.report import Report
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.view import View
from volucap_gs.sequences.opening import open_sequence

MOST_STILLS, WORST, FEW_CAMERAS = 18, 4, 3
_READ_AT_ONCE = 8
NO_TAKE = "The take is no longer where the run read it, so there are no photographs to compare with."


class _Comparer:
    def __init__(self, dataset: Dataset, report: Report, folder: RunFolder) -> None:
        self._dataset, self._report, self._folder = dataset, report, folder
        self._settings = Settings(
            **{name: report.settings[name] for name in report.settings.keys() & Settings.model_fields}
        )
        self._loader = ViewLoader.as_trained(dataset, self._settings, report.cameras)
        self.source = resolve_mask_source(dataset.take, self._settings.masks)

    def _mattes(self, frame: int, cameras: Sequence[Camera]) -> Mapping[str, Matte] | None:
        """The masks that training used. None if they are the stored ones: every repair leaves a warning."""
        dataset, has_warnings = self._dataset, any(each.warnings for each in self._report.frames if each.frame == frame)
        if self.source is MaskSource.GIVEN and not has_warnings:
            return None
        if self.source is MaskSource.SAM:
            if not (stored := read_mattes(self._folder.mattes_path(frame))):
                raise FrameError("its masks were not stored")
            return stored
        masks = frame_masks(dataset, frame, cameras, self._settings, self._report.held_out, with_images=False)
        return masks.mattes if masks else {}

    def _views(self, frame: int, cameras: Sequence[Camera], mattes: Mapping[str, Matte] | None) -> list[View]:
        read = self._loader.read(frame, [each for each in cameras if not mattes or each.name in mattes], mattes)
        views = self._loader.finish(read).views.values()
        return [view for view in views if view.subject_pixels]

    def worst_first(
        self, frame: int, renderer: Renderer, every_camera: bool
    ) -> tuple[dict[str, float], list[ImageComparison]]:
        """The PSNR of each camera that was tried, and images of the lowest."""
        psnrs: dict[str, float] = {}
        lowest: list[View] = []
        with suppress(FrameError):  # its model or its masks are gone
            cameras = self._dataset.model_of(frame)[0] if frame in self._dataset.take.shots else []
            mattes = self._mattes(frame, cameras) if cameras else None
            if not every_camera:
                cameras = sample_evenly(
                    [each for each in cameras if each.name in self._report.held_out] or cameras, FEW_CAMERAS
                )
            for first in range(0, len(cameras), _READ_AT_ONCE):
                views = self._views(frame, cameras[first : first + _READ_AT_ONCE], mattes)
                psnrs.update({view.camera.name: mean_psnr(renderer.splats, [view], renderer.backend) for view in views})
                lowest = nsmallest(WORST if every_camera else 1, lowest + views, lambda view: psnrs[view.camera.name])
        comparisons = [ImageComparison.of(frame, view, renderer, psnrs[view.camera.name]) for view in lowest]
        return dict(sorted(psnrs.items(), key=lambda each: each[1])), comparisons


def draw_run(folder: Path, report: Report, dataset: Dataset | None, backend: Backend) -> RunImages:
    sequence, images = open_sequence(folder), RunImages(problem=None if dataset else NO_TAKE)
    records = [record for record in report.frames if record.frame in sequence.frames]
    ranked = sorted((record.psnr, record.frame) for record in records if record.psnr is not None)
    comparer = dataset and _Comparer(dataset, report, RunFolder(folder, report.take))
    worst = [frame for _, frame in ranked[:WORST]] if comparer else []
    shown, angle = sample_evenly([record.frame for record in records], MOST_STILLS), None
    # A whole scene has no outside to be seen from.
    camera = dataset.cameras[0] if dataset and comparer and comparer.source is MaskSource.NONE else None
    for frame in sorted({*shown, *worst}):  # in order, as a coded group is read
        renderer = Renderer(sequence.at(frame).splats, backend)
        if angle is None and len(renderer.positions):
            angle = facing_angle(renderer.positions)
        if frame in shown:
            images.stills[frame] = render_still(renderer, angle or 0, camera)
        if comparer and frame in worst and len(renderer.positions):
            psnrs, found = comparer.worst_first(frame, renderer, every_camera=frame == worst[0])
            if frame == worst[0]:
                images.psnr_by_camera, images.worst_cameras = psnrs, found
            images.worst_frames += found[:1]
    images.worst_frames.sort(key=lambda each: worst.index(each.frame))
    return images
