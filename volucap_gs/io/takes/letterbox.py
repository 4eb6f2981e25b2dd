"""Images that an editor has shrunk a little and set between black bars, as 1088x1920 in a frame of 1080x1920."""

from volucap_gs.geometry.lens import Lens
from volucap_gs.io.media.image_reader import ImageReader
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.scene.take import ImageFiles

_MOST_LOST = 15  # pixels of one side, as between a size and the next whole block of a video coder
_BLACK = 20  # a row's mean level; video blacks ring a little


def letterboxed(lens: Lens, shot: ImageFiles) -> Lens | None:
    """The lens of the whole image, if its bars show that it holds the calibrated one."""
    reader = ImageReader()
    try:
        width, height = reader.size(shot)
        lost = sorted((lens.width - width, lens.height - height))
        if lost[0] != 0 or not 0 < lost[1] <= _MOST_LOST:
            return None
        levels = reader.colour(shot).mean(2)
    except UnreadableImage:  # it is named when its frame is read
        return None
    scale = min(width / lens.width, height / lens.height)
    inner = lens.resized(round(scale * lens.width), round(scale * lens.height))
    left, top = (width - inner.width) // 2, (height - inner.height) // 2
    lines, bar = (levels.mean(1), top) if top else (levels.mean(0), left)
    # A bar's last line may be blended with the image, and a dark studio is no bar.
    if bar < 2 or any(side[: bar - 1].max() > _BLACK or side[bar + 1] < 2 * _BLACK for side in (lines, lines[::-1])):
        return None
    return inner.cropped(-left, -top, width, height)
