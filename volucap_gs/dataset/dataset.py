"""A take on its stage, and its images as views."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.errors import FrameError, UserError
from volucap_gs.core.names import folded
from volucap_gs.core.parallel import in_parallel
from volucap_gs.dataset.plate_cache import PlateCache
from volucap_gs.dataset.sizes import fitted_lens, with_padding_of
from volucap_gs.geometry.lens import Lens
from volucap_gs.imaging.undistort import Warp
from volucap_gs.imaging.views import cut_view, subject_window
from volucap_gs.io.colmap.sequence import read_frame_model
from volucap_gs.io.media.image_reader import ImageReader, jpeg_reduction
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.io.skeletons.json_file import read_skeleton_json
from volucap_gs.masks.matte import Matte
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.points import Points
from volucap_gs.scene.pose import Motion
from volucap_gs.scene.stage import StageSpace, find_focus, find_stage, hints_for, likely_convention_error
from volucap_gs.scene.take import ImageFiles, Take
from volucap_gs.scene.view import View

_SAME_WORLD = 0.02  # of the cameras' distance: how far a frame's own model may move the typical camera

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Dataset:
    take: Take
    stage: StageSpace
    cameras: tuple[Camera, ...]  # on the stage
    device: str = "auto"  # for SAM
    reader: ImageReader = field(default_factory=ImageReader)
    recent_mattes: dict[int, dict[str, Matte]] = field(default_factory=dict)  # SAM's, by frame; only a cache

    @classmethod
    def of(cls, take: Take, device: str = "auto", stage: StageSpace | None = None) -> Self:
        stage = stage or find_stage(take.rig.stage_cameras, _focus_of(take), hints_for(take.rig, take.hints))
        return cls(take, stage, tuple(camera.moved(stage.from_calibration) for camera in take.rig.cameras), device)

    def without(self, names: Collection[str]) -> Self:
        """These cameras give no views, but their files still count in the fingerprints: fixing one redoes frames."""
        return replace(self, cameras=tuple(each for each in self.cameras if each.name not in names)) if names else self

    @property
    def stage_cameras(self) -> list[Camera]:
        """All of the calibration's, on the stage."""
        return [camera.moved(self.stage.from_calibration) for camera in self.take.rig.stage_cameras]

    @cached_property
    def motion(self) -> Motion:
        """The take's skeleton. It only words warnings, so one that is missing, damaged or another's is empty."""
        with suppress(UserError):
            stored = read_skeleton_json(self.take.skeleton) if self.take.skeleton else None
            if stored and stored.is_from_footage_on(self.stage.from_calibration):
                return stored.motion
        return {}

    @cached_property
    def backgrounds(self) -> PlateCache:
        return PlateCache(self.take, self.reader)

    def model_of(self, frame: int) -> tuple[Sequence[Camera], Points | None]:
        """The frame's cameras, and any points that came with them, on the stage."""
        take, to_stage = self.take, self.stage.from_calibration
        if frame not in take.shots:
            raise FrameError("its images are gone")
        if frame not in take.models:
            return self.cameras, take.points and take.points.moved(to_stage)
        try:
            posed, points = read_frame_model(take.models[frame], frame)
        except UserError as error:
            raise FrameError(str(error)) from error
        cameras, shifts = [], []
        for camera in self.cameras:
            if own := posed.get(folded(camera.name)):
                lens = own.lens.without_distortion() if take.undistorted else own.lens
                cameras.append(replace(own.moved(to_stage), name=camera.name, lens=lens))
                shifts.append(np.linalg.norm(cameras[-1].centre - camera.centre))
        if not shifts or np.median(shifts) > _SAME_WORLD * self.stage.radius:
            raise FrameError(
                f"the cameras in {take.models[frame]} are not where {take.calibration} has them; "
                "export every frame from one alignment"
            )
        return cameras, points and points.moved(to_stage)

    def each_view(
        self, frame: int, work: Callable[[Camera, ImageFiles], Result | None], cameras: Sequence[Camera] | None = None
    ) -> tuple[dict[str, Result], list[str]]:
        """`work` on every camera in parallel, its lens fitted to the image. Unusable views are left out and named."""

        def attempt(camera: Camera) -> tuple[Result | None, str | None]:
            if (shot := self.take.shots[frame].get(camera.name)) is None:
                return None, f"{camera.name} is left out: it has no image or no mask."
            try:
                return work(camera.with_lens(fitted_lens(camera.lens, self.reader.size(shot), shot.image)), shot), None
            except UnreadableImage as error:
                return None, f"{camera.name} is left out: {error}"

        cameras = self.model_of(frame)[0] if cameras is None else cameras
        outcomes = dict(zip((camera.name for camera in cameras), in_parallel(attempt, cameras), strict=True))
        results = {name: result for name, (result, _) in outcomes.items() if result is not None}
        return results, [warning for _, warning in outcomes.values() if warning]

    def stored_matte(self, camera: Camera, shot: ImageFiles) -> NDArray:
        """The override, or else the given mask."""
        path = shot.override or shot.mask
        levels = self.reader.matte(shot)
        fitted_lens(camera.lens, (levels.shape[1], levels.shape[0]), path or shot.image)
        return with_padding_of(camera.lens, levels)

    def read_view(self, camera: Camera, shot: ImageFiles, long_side: int, window: Lens | None = None) -> View:
        """With its stored mask as it is, if it has one. Cropped to the subject, unless a window is given."""
        levels = self.stored_matte(camera, shot) if self.take.masked or shot.override else None
        return self._view(camera, shot, long_side, window, levels, None)

    def masked_view(
        self, camera: Camera, shot: ImageFiles, long_side: int, window: Lens | None, matte: Matte | None
    ) -> View:
        levels, unknown = (matte.levels(), matte.unknown) if matte else (None, None)
        return self._view(camera, shot, long_side, window, levels, unknown)

    def plate_view(self, camera: Camera, window: Lens) -> NDArray | None:
        """[H, W, 3] uint8 RGB: the clean plate, resampled as the view's colour is. None without a usable plate.

        It shares its memory with the next frame's, so it must not be written to.
        """
        if not window.width or not window.height:
            return np.zeros((0, 0, 3), np.uint8) if camera.name in self.take.plates else None
        try:
            return self.backgrounds.views.at(camera, window)
        except UnreadableImage:
            return None

    def _view(
        self,
        camera: Camera,
        shot: ImageFiles,
        long_side: int,
        window: Lens | None,
        levels: NDArray | None,
        unknown: NDArray | None,
    ) -> View:
        lens = camera.lens
        if window is None:
            whole = lens.capped(long_side).without_distortion()
            window = whole if levels is None else subject_window(lens, levels, long_side, unknown)
        shrink = jpeg_reduction(lens.fx / window.fx)
        colour = np.zeros((0, 0, 3), np.uint8)
        if window.width and window.height:
            colour = self.reader.colour_in_buffer(shot, shrink, Warp(lens, window).rows_read())
        return cut_view(camera, window, colour, levels, shrink if colour.shape[1] < lens.width else 1, unknown)


def _focus_of(take: Take) -> np.ndarray:
    if len(take.rig.cameras) < 2:
        raise UserError(f"{take.calibration} has only one usable camera: splats need at least two, and want dozens.")
    cameras = take.rig.stage_cameras
    focus = find_focus(cameras)
    if take.points is not None:  # a solved model, perhaps of a room whose cameras look everywhere
        return np.median(take.points.positions, 0) if focus is None else focus
    convention_error = likely_convention_error(cameras)
    if focus is None or convention_error:
        cause = f", probably because {convention_error}" if convention_error else ""
        raise UserError(
            f"The cameras in {take.calibration} share no volume{cause}: "
            "export the aligned cameras again, or run `volucap-gs calib check`."
        )
    return focus
