"""Text burnt into an image."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_LINES_PER_HEIGHT, _MIN_PX = 40, 8
_BOX_COLOUR = 0, 0, 0, 170


@cache
def _font(pixels: int) -> ImageFont.FreeTypeFont:
    """Monospaced, so that a counter does not jitter. DejaVu has the letters of most names."""
    import matplotlib

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSansMono.ttf"), pixels)


def captioned(image: NDArray, left: str, right: str = "") -> NDArray:
    """[H, W, 3 or 4] uint8, with text in its lower corners. A left text that is too long is cut short."""
    height, width, channels = image.shape
    pixels = max(_MIN_PX, min(height // _LINES_PER_HEIGHT, width // (len(right) + 20)))
    font, pad = _font(pixels), pixels // 2
    room = max(1, int((width - 7 * pad) / font.getlength("0")) - len(right))
    left = " ".join(left.split())
    left = left if len(left) <= room else left[: room - 1] + "\N{HORIZONTAL ELLIPSIS}"
    top = max(0, height - pixels - 2 * pad)
    strip = Image.fromarray(image[top:]).convert("RGBA")
    layer = Image.new("RGBA", strip.size)
    draw = ImageDraw.Draw(layer)
    for text, x in ((left, 2 * pad), (right, width - 2 * pad - font.getlength(right))):
        if text:
            draw.rounded_rectangle((x - pad, 0, x + font.getlength(text) + pad, pixels + pad), pad // 2, _BOX_COLOUR)
            draw.text((x, (pixels + pad) / 2), text, "white", font, "lm")
    return np.concatenate([image[:top], np.asarray(Image.alpha_composite(strip, layer))[..., :channels]])
