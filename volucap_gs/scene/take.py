"""A take: its rig and the paths of its images. Nothing here loads an image."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from volucap_gs.core.choices import ColourMatrix
from volucap_gs.scene.camera import Rig
from volucap_gs.scene.points import Points
from volucap_gs.scene.stage import NO_HINTS, StageHints
from volucap_gs.scene.timing import DEFAULT_FPS


class Layout(StrEnum):
    CAMERA_FOLDERS = "a folder a camera"
    FRAME_FOLDERS = "a folder a frame"
    STILLS = "an image a camera"
    PATTERN = "by pattern"
    VIDEOS = "a video a camera"
    COLMAP = "a COLMAP folder a frame"


@dataclass(frozen=True)
class Decoding:
    """What a file does not settle about its own pixels."""

    orientation: int = 1  # the EXIF orientation to apply
    mask_orientation: int = 1
    bit_depth: int = 16  # of the values in a 16-bit image
    colour_matrix: ColourMatrix | None = None  # for a video that states none


@dataclass(frozen=True)
class ImageFiles:
    """One camera's files for one frame."""

    image: Path
    mask: Path | None = None  # without one, the image's own alpha is the given mask
    video_index: int | None = None  # from 0, if `image` is a video
    override: Path | None = None  # an operator's corrected mask, used as it is
    mask_index: int | None = None  # from 0, if `mask` is a video
    decoding: Decoding = Decoding()


@dataclass(frozen=True, eq=False)
class Take:
    name: str
    folder: Path
    calibration: Path  # the file or model folder that the rig came from
    rig: Rig  # in the calibration's world; only cameras that have images
    shots: Mapping[int, Mapping[str, ImageFiles]]  # by frame number, then camera name; a camera may lack a frame
    layout: Layout = Layout.CAMERA_FOLDERS
    masked: bool = True  # whether it came with masks
    plates: Mapping[str, tuple[ImageFiles, ...]] = field(default_factory=dict)  # images of the empty stage, by camera
    overrides: Path | None = None  # the folder of corrected masks, which need not exist yet
    skeleton: Path | None = None  # where its skeleton is, if one has been found
    points: Points | None = None  # those that came with the calibration's COLMAP model
    models: Mapping[int, Path] = field(default_factory=dict)  # by frame, where each has a COLMAP model of its own
    undistorted: bool = False
    mapping: str | None = None
    hints: StageHints = NO_HINTS
    fps: float = DEFAULT_FPS
    start_timecode: str | None = None  # of the first frame, if the videos carry one
    skipped: tuple[str, ...] = ()  # the calibration's cameras that the operator chose to leave out
    frame_offsets: Mapping[str, int] = field(default_factory=dict)  # by camera: its files' numbers less their frames'
    warnings: tuple[str, ...] = ()

    @property
    def frames(self) -> list[int]:
        return sorted(self.shots)
