"""Letterboxed images: scaled down slightly and centred between black bars, as 1088x1920 in a 1080x1920 frame."""

from volucap_gs.geometry.lens import Lens
from volucap_gs.io.media.image_reader import ImageReader
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.scene.take import ImageFiles

_MAX_SIZE_DIFFERENCE = 15  # pixels; video codecs pad a side to a multiple of 16
_BLACK = 20  # a row's mean level; allows for compression artefacts


def letterboxed_lens(lens: Lens, files: ImageFiles) -> Lens | None:
    """The lens of the image with its bars, or None if it is not a letterboxed copy of the calibrated image."""
    reader = ImageReader()
    try:
        width, height = reader.size(files)
        differences = sorted((lens.width - width, lens.height - height))
        if differences[0] != 0 or not 0 < differences[1] <= _MAX_SIZE_DIFFERENCE:
            return None
        levels = reader.colour(files).mean(2)
    except UnreadableImage:  # it is reported when its frame is read
        return None
    scale = min(width / lens.width, height / lens.height)
    inner = lens.resized(round(scale * lens.width), round(scale * lens.height))
    left, top = (width - inner.width) // 2, (height - inner.height) // 2
    lines, bar = (levels.mean(1), top) if top else (levels.mean(0), left)
    # A bar's last line may be blended with the image, and a dark studio is no bar.
    if bar < 2 or any(side[: bar - 1].max() > _BLACK or side[bar + 1] < 2 * _BLACK for side in (lines, lines[::-1])):
        return None
    return inner.cropped(-left, -top, width, height)
