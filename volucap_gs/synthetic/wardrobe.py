"""What people wear, and the painting of it. The finest threads repeat every 3 to 4 mm."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from volucap_gs.synthetic.canvas import Canvas, above, band, coat, oval, ripple, shade, zigzag
from volucap_gs.synthetic.colour import dye

STITCH_WIDTH = 0.0042
STITCH_HEIGHT = 0.0034
TWILL_PERIOD = 0.0036
RIB_PERIOD = 0.009
HEM_TOP = 0.985
CUFF_TOP = 0.925
COLLAR_BOTTOM = 1.478


@dataclass(frozen=True)
class Outfit:
    """Colours are sRGB hex codes."""

    wool: str
    pattern: str
    accent: str
    striped: bool
    trousers: str
    shoes: str
    skin: str
    lips: str
    eyes: str
    hair: str
    has_bun: bool


LEAD = Outfit(
    wool="c2452d",
    pattern="efe2c6",
    accent="1f4f5c",
    striped=False,
    trousers="41618c",
    shoes="e0a32e",
    skin="e3ae8c",
    lips="b85a55",
    eyes="3f6b58",
    hair="5c3820",
    has_bun=True,
)
PARTNER = Outfit(
    wool="23766b",
    pattern="e9dfc0",
    accent="e2a832",
    striped=True,
    trousers="a08a62",
    shoes="7a2e2a",
    skin="9c6746",
    lips="7a4038",
    eyes="402815",
    hair="29211f",
    has_bun=False,
)


def paint_jumper(outfit: Outfit, canvas: Canvas) -> NDArray:
    ribbed = above(HEM_TOP - canvas.height) + above(canvas.height - COLLAR_BOTTOM)
    return _knit(outfit, canvas, ribbed, chest_height=1.27)


def paint_sleeve(outfit: Outfit, canvas: Canvas) -> NDArray:
    return _knit(outfit, canvas, above(CUFF_TOP - canvas.height), chest_height=1.26)


def _knit(outfit: Outfit, canvas: Canvas, ribbed: NDArray, chest_height: float) -> NDArray:
    image = canvas.filled(dye(outfit.wool))
    (_stripes if outfit.striped else _diamonds)(image, outfit, canvas, canvas.height - chest_height)
    coat(image, dye(outfit.accent), ribbed)
    columns = ripple(canvas.around, STITCH_WIDTH)
    rows = ripple(canvas.along + 0.22 * STITCH_HEIGHT * columns, STITCH_HEIGHT)
    heather = 0.11 * canvas.noise(0.003, 0.002) + 0.045 * canvas.noise(0.02, 0.006) + 0.03 * canvas.noise(0.06, 0.05)
    shade(image, 0.3 * columns + 0.26 * rows + heather + 0.2 * ribbed * ripple(canvas.around, RIB_PERIOD))
    return image


def _diamonds(image: NDArray, outfit: Outfit, canvas: Canvas, rise: NDArray) -> None:
    """A broad band of diamonds between zigzags, and dots elsewhere."""
    light, dark = dye(outfit.pattern), dye(outfit.accent)
    repeat = canvas.girth / round(canvas.girth / 0.085)  # a whole number, so that the pattern meets itself
    spread = np.abs(rise)
    across = zigzag(canvas.around, repeat) * repeat / 2
    coat(image, light, band(rise, 0.052))
    coat(image, dark, above(0.041 - across - spread))
    coat(image, light, above(0.025 - across - spread))
    coat(image, dye(outfit.wool), above(0.014 - across - spread))
    coat(image, dark, band(spread - 0.058, 0.006))
    coat(image, light, band(spread - 0.076 - 0.02 * zigzag(canvas.around, repeat / 2), 0.005))
    row = np.round(rise / 0.04)
    dot_across = zigzag(canvas.around + row * repeat / 4, repeat / 2) * repeat / 4
    coat(image, light, above(0.0065 - dot_across - np.abs(rise - row * 0.04)) * (rise < -0.11))


def _stripes(image: NDArray, outfit: Outfit, canvas: Canvas, rise: NDArray) -> None:
    from_stripe = zigzag(rise, 0.075) * 0.0375
    coat(image, dye(outfit.pattern), band(from_stripe, 0.012))
    coat(image, dye(outfit.accent), band(from_stripe - 0.0375, 0.005) * above(ripple(canvas.around, 0.03), 0.3))


def paint_trouser_leg(outfit: Outfit, canvas: Canvas) -> NDArray:
    image = canvas.filled(dye(outfit.trousers))
    coat(image, dye("c9d2dc"), 0.3 * above(0.135 - canvas.height))  # a turn-up shows the cloth's pale side
    from_seam = np.abs(canvas.around) - canvas.girth / 4
    coat(image, dye("d6a55a"), 0.7 * band(np.abs(from_seam) - 0.003, 0.0008))
    shade(image, 0.2 * np.cos(canvas.angle) * above(canvas.height - 0.4, 0.3) * above(0.85 - canvas.height, 0.2))
    return _twill(image, canvas)


def paint_trouser_seat(outfit: Outfit, canvas: Canvas) -> NDArray:
    image = canvas.filled(dye(outfit.trousers))
    coat(image, dye("d6a55a"), 0.7 * band(np.abs(canvas.around - 0.012) - 0.012, 0.0008))
    return _twill(image, canvas)


def _twill(image: NDArray, canvas: Canvas) -> NDArray:
    threads = 0.42 * ripple(0.8 * canvas.around + 0.6 * canvas.along, TWILL_PERIOD) + 0.13 * canvas.noise(0.002, 0.004)
    shade(image, threads + 0.07 * canvas.noise(0.004, 0.04) + 0.06 * canvas.noise(0.05, 0.03))
    return image


def paint_shoe(outfit: Outfit, canvas: Canvas) -> NDArray:
    image, rubber = canvas.filled(dye(outfit.shoes)), dye("e8e4da")
    shade(image, 0.2 * ripple(canvas.around, 0.003) * ripple(canvas.along, 0.003) + 0.05 * canvas.noise(0.01, 0.01))
    instep = band(canvas.sideways, 0.018) * above(canvas.height - 0.058)
    coat(image, rubber, instep * above(ripple(canvas.height, 0.009), 0.5))
    coat(image, rubber, oval(canvas.sideways, canvas.height - 0.02, 0.04, 0.028))
    coat(image, rubber, above(0.026 - canvas.height))
    coat(image, dye("33302e"), band(canvas.height - 0.016, 0.0018))
    coat(image, dye("8a6a48"), above(0.005 - canvas.height))
    return image


def paint_skin(outfit: Outfit, canvas: Canvas) -> NDArray:
    image = canvas.filled(dye(outfit.skin))
    shade(image, 0.025 * canvas.noise(0.002, 0.002) + 0.02 * canvas.noise(0.012, 0.012))
    return image


def paint_ball(canvas: Canvas) -> NDArray:
    image = canvas.filled(dye("ece8dc"))
    for centre, colour in zip((-2 * np.pi / 3, 0, 2 * np.pi / 3), ("2a6fd0", "f0c020", "35a04a"), strict=True):
        coat(image, dye(colour), band(canvas.around - centre * canvas.girth / (2 * np.pi), canvas.girth / 9))
    shade(image, 0.06 * canvas.noise(0.003, 0.003))
    return image


def creases(canvas: Canvas, joint_height: float) -> NDArray:
    """Relief for cloth: long drapes, and folds bunched at an elbow, knee or waist."""
    bunched = np.exp(-(((canvas.height - joint_height) / 0.1) ** 2))
    return 0.0014 * canvas.noise(0.045, 0.14) + (0.0005 + 0.0016 * bunched) * canvas.noise(0.09, 0.026)
