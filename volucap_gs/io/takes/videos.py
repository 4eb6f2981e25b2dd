"""A take with one video per camera. A video's first frame is frame 1."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from volucap_gs.core.errors import MissingInput, UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.parallel import in_parallel
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.io.media.video import VideoInfo, probe_video
from volucap_gs.io.takes.layouts import NumberedFile, check_file_count
from volucap_gs.scene.take import ImageFiles
from volucap_gs.scene.timing import timecode_frames

_RATE_TOLERANCE = 0.01  # relative; a phone's frame rate varies slightly


@dataclass(frozen=True)
class CameraViews:
    views: dict[str, dict[int, ImageFiles]]  # by camera, then frame number
    fps: float | None = None
    start_timecode: str | None = None
    offsets: dict[str, int] = field(default_factory=dict)  # from the timecodes, and not applied to `views` yet

    def frames_by_camera(self) -> dict[str, set[int]]:
        """With the offsets applied. The take's frames are those of the cameras that have none."""
        frames = {frame for name, views in self.views.items() if name not in self.offsets for frame in views}
        return {name: frames & {n - self.offsets.get(name, 0) for n in views} for name, views in self.views.items()}


def _probe(path: Path) -> VideoInfo | str:
    try:
        return probe_video(path)
    except UnreadableImage as error:
        return str(error)


def read_videos(files: Mapping[str, Sequence[NumberedFile]], warnings: list[str]) -> CameraViews:
    for name, (first, *others) in files.items():
        if others:
            raise UserError(f"{first.path} and {others[0].path.name} are both {name}'s video: move one of them away.")
    probed = dict(zip(files, in_parallel(_probe, [each[0].path for each in files.values()]), strict=True))
    warnings += [f"{name} is left out: {each}" for name, each in probed.items() if isinstance(each, str)]
    info = {name: each for name, each in probed.items() if isinstance(each, VideoInfo)}
    if not info:
        raise MissingInput(f"No video is usable. {warnings[-1]}")
    check_file_count(first.path.parent, sum(each.length for each in info.values()))
    rate = Counter(each.rate for each in info.values()).most_common(1)[0][0]
    if other_rate := [name for name, each in info.items() if abs(each.rate / rate - 1) > _RATE_TOLERANCE]:
        warnings.append(f"Left out, filmed at another rate than {float(rate):.5g} fps: {listed(other_rate)}.")
    info = {name: each for name, each in info.items() if name not in other_rate}
    if drifting := [name for name, each in info.items() if abs(each.rate / rate - 1) * each.length > 0.5]:
        warnings.append(f"Not quite at {float(rate):.5g} fps, so out of sync by the end: {listed(drifting)}.")
    timecode, offsets = _aligned(info, float(rate), warnings)
    views = {
        name: {index + 1: ImageFiles(files[name][0].path, video_index=index) for index in each.indices}
        for name, each in info.items()
    }
    return CameraViews(views, float(rate), timecode, offsets)


def _aligned(info: Mapping[str, VideoInfo], fps: float, warnings: list[str]) -> tuple[str | None, dict[str, int]]:
    """The take starts when half of its cameras have. Returns that timecode, and each camera's frame offset."""
    starts = {name: at for name, each in info.items() if (at := timecode_frames(each.timecode, fps)) is not None}
    if not starts:
        return None, {}
    middle = sorted(starts, key=starts.__getitem__)[len(starts) // 2]
    day = timecode_frames(f"24:00:00{str(info[middle].timecode)[8]}00", fps) or 1
    offsets = {name: (starts[middle] - at + day // 2) % day - day // 2 for name, at in starts.items()}
    # A camera whose clock was never set shares no moment with the others.
    if free := [name for name, offset in offsets.items() if not -info[middle].length < offset < info[name].length]:
        names = listed(f"{name} at {info[name].timecode}" for name in free)
        warnings.append(
            f"Some timecodes are too far from {info[middle].timecode} to align by ({names}), so the videos are taken "
            "to start together: if they do not, give --frame-offset."
        )
    if len(free) >= len(offsets) / 2:
        return info[middle].timecode, {}
    return info[middle].timecode, {name: offset for name, offset in offsets.items() if offset and name not in free}
