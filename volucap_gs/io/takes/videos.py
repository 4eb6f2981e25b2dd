"""One video a camera, as shots. A video's first frame is frame 1."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.io.media.video import VideoFacts, video_facts
from volucap_gs.io.takes.layouts import Numbered, require_few_files
from volucap_gs.scene.take import ImageFiles

_SAME_RATE = 0.01  # as a share; a phone's frame rate wanders a little


@dataclass(frozen=True)
class Clips:
    shots: dict[str, dict[int, ImageFiles]]  # by camera, then frame number
    fps: float | None = None
    start_timecode: str | None = None


def read_clips(files: Mapping[str, Sequence[Numbered]], warnings: list[str]) -> Clips:
    facts: dict[str, VideoFacts] = {}
    for name, (first, *others) in files.items():
        if others:
            raise UserError(f"{first.path} and {others[0].path.name} are both {name}'s video: move one of them away.")
        try:
            facts[name] = video_facts(first.path)
        except UnreadableImage as error:
            warnings.append(f"{name} is left out: {error}")
    if not facts:
        raise UserError(f"No video is usable. {warnings[-1]}")
    require_few_files(first.path.parent, sum(each.length for each in facts.values()))
    rate = Counter(each.rate for each in facts.values()).most_common(1)[0][0]
    if strays := [name for name, each in facts.items() if abs(each.rate / rate - 1) > _SAME_RATE]:
        warnings.append(f"Left out, filmed at another rate than {float(rate):.5g} fps: {listed(strays)}.")
    facts = {name: each for name, each in facts.items() if name not in strays}
    timecodes = Counter(each.timecode for each in facts.values() if each.timecode)
    timecode = timecodes.most_common(1)[0][0] if timecodes else None
    if late := [f"{name} at {each.timecode}" for name, each in facts.items() if each.timecode not in (timecode, None)]:
        warnings.append(
            f"Not every video starts at {timecode} ({listed(late)}). Their first frames are taken to be one moment: "
            "if they are not, trim the videos."
        )
    shots = {
        name: {index + 1: ImageFiles(files[name][0].path, video_index=index) for index in range(each.length)}
        for name, each in facts.items()
    }
    return Clips(shots, float(rate), timecode)
