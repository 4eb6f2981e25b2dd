"""A take with one video per camera. A video's first frame is frame 1."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from volucap_gs.core.errors import MissingInput, UserError
from volucap_gs.core.listing import listed
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.io.media.video import VideoInfo, probe_video
from volucap_gs.io.takes.layouts import NumberedFile, check_file_count
from volucap_gs.scene.take import ImageFiles

_RATE_TOLERANCE = 0.01  # relative; a phone's frame rate varies slightly


@dataclass(frozen=True)
class CameraViews:
    views: dict[str, dict[int, ImageFiles]]  # by camera, then frame number
    fps: float | None = None
    start_timecode: str | None = None


def read_videos(files: Mapping[str, Sequence[NumberedFile]], warnings: list[str]) -> CameraViews:
    info: dict[str, VideoInfo] = {}
    for name, (first, *others) in files.items():
        if others:
            raise UserError(f"{first.path} and {others[0].path.name} are both {name}'s video: move one of them away.")
        try:
            info[name] = probe_video(first.path)
        except UnreadableImage as error:
            warnings.append(f"{name} is left out: {error}")
    if not info:
        raise MissingInput(f"No video is usable. {warnings[-1]}")
    check_file_count(first.path.parent, sum(each.length for each in info.values()))
    rate = Counter(each.rate for each in info.values()).most_common(1)[0][0]
    if other_rate := [name for name, each in info.items() if abs(each.rate / rate - 1) > _RATE_TOLERANCE]:
        warnings.append(f"Left out, filmed at another rate than {float(rate):.5g} fps: {listed(other_rate)}.")
    info = {name: each for name, each in info.items() if name not in other_rate}
    timecodes = Counter(each.timecode for each in info.values() if each.timecode)
    timecode = timecodes.most_common(1)[0][0] if timecodes else None
    if offset := [f"{name} at {each.timecode}" for name, each in info.items() if each.timecode not in (timecode, None)]:
        warnings.append(
            f"Not every video starts at {timecode} ({listed(offset)}). Their first frames are taken to be one moment: "
            "if they are not, trim the videos."
        )
    views = {
        name: {index + 1: ImageFiles(files[name][0].path, video_index=index) for index in range(each.length)}
        for name, each in info.items()
    }
    return CameraViews(views, float(rate), timecode)
