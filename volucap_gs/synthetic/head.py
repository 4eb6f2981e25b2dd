"""The head: one loft, with the face and hair embossed and painted on it."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from volucap_gs.synthetic.canvas import Canvas, above, band, bump, coat, oval, shade
from volucap_gs.synthetic.colour import dye
from volucap_gs.synthetic.loft import Loft, Part
from volucap_gs.synthetic.skeleton import Bone
from volucap_gs.synthetic.wardrobe import Outfit, paint_skin

EYE_HEIGHT = 1.638
EYE_OFFSET = 0.033
NOSE_HEIGHT = 1.603
MOUTH_HEIGHT = 1.57
SKULL = (
    (1.535, 0.040, 0.048, 0, 0.038),
    (1.555, 0.059, 0.071, 0, 0.022),
    (1.585, 0.072, 0.086, 0, 0.011),
    (1.625, 0.079, 0.094, 0, 0.004),
    (1.665, 0.080, 0.096, 0, 0.002),
)
# The hairline's height at each angle round the head, swept to one side over the forehead.
HAIRLINE_ANGLES = (-3.15, -2.3, -1.8, -1.5, -1.2, -0.95, -0.6, -0.35, 0.1, 0.6, 0.95, 1.2, 1.5, 1.8, 2.3, 3.15)
HAIRLINE = (1.56, 1.57, 1.605, 1.645, 1.63, 1.665, 1.695, 1.704, 1.692, 1.676, 1.655, 1.63, 1.645, 1.605, 1.57, 1.56)


def head(outfit: Outfit) -> list[Part]:
    skin = partial(paint_skin, outfit)
    skull = Loft(SKULL, 0.017, 0.078)
    parts = [Part(skull, partial(_paint_head, outfit), Bone.HEAD, relief=_emboss_head, gloss=0.05, spacing=0.005)]
    for side in (-1, 1):
        ear = Loft(
            [(1.607, 0.006, 0.009, 0.078 * side, 0.002), (1.63, 0.008, 0.015, 0.083 * side, -0.004)], 0.01, 0.016
        )
        parts.append(Part(ear, skin, Bone.HEAD, gloss=0.05, spacing=0.006))
    if outfit.has_bun:
        bun = Loft([(1.714, 0.046, 0.044, 0, -0.102), (1.718, 0.046, 0.044, 0, -0.103)], 0.042, 0.042)
        parts.append(Part(bun, partial(_paint_hair, outfit), Bone.HEAD, gloss=0.05, spacing=0.008))
    return parts


def _above_hairline(canvas: Canvas) -> NDArray:
    return canvas.height - np.interp(canvas.angle, HAIRLINE_ANGLES, HAIRLINE).astype(np.float32)


def _emboss_head(canvas: Canvas) -> NDArray:
    x, z = np.abs(canvas.sideways), canvas.height
    face = (
        0.015 * bump(x, z - NOSE_HEIGHT, 0.012, 0.011)
        + 0.009 * bump(x, z - NOSE_HEIGHT - 0.019, 0.009, 0.02)
        - 0.004 * bump(x - EYE_OFFSET, z - EYE_HEIGHT, 0.018, 0.012)
        + 0.003 * bump(x - 0.045, z - 1.6, 0.02, 0.018)
        + 0.003 * bump(x, z - MOUTH_HEIGHT, 0.022, 0.01)
        + 0.003 * bump(x, z - 1.538, 0.018, 0.01) * (np.abs(canvas.angle) < np.pi / 2)
    )
    locks = 0.0012 * canvas.noise(0.016, 0.12) * above(1.735 - z, 0.03)
    return face + above(_above_hairline(canvas) - 0.007, 0.024) * (0.012 + locks)


def _paint_hair(outfit: Outfit, canvas: Canvas) -> NDArray:
    image = canvas.filled(dye(outfit.hair))
    shade(image, 0.3 * canvas.noise(0.002, 0.05) + 0.2 * canvas.noise(0.009, 0.1))
    return image


def _paint_head(outfit: Outfit, canvas: Canvas) -> NDArray:
    image = paint_skin(outfit, canvas)
    x, z = np.abs(canvas.sideways), canvas.height
    coat(image, dye(outfit.lips), 0.35 * bump(x - 0.046, z - 1.602, 0.018, 0.015))
    coat(image, dye(outfit.skin) * 0.3, 0.8 * bump(x - 0.008, z - NOSE_HEIGHT + 0.009, 0.004, 0.002))
    _paint_eyes(image, outfit, x - EYE_OFFSET, z - EYE_HEIGHT)
    _paint_smile(image, outfit, x, z - MOUTH_HEIGHT)
    hair = above(_above_hairline(canvas) + 0.0015 * canvas.noise(0.002, 0.05), 0.003)
    return image + (_paint_hair(outfit, canvas) - image) * hair[..., None]


def _paint_eyes(image: NDArray, outfit: Outfit, x: NDArray, z: NDArray) -> None:
    dark = dye("1c1412")
    coat(image, dye(outfit.skin) * 0.6, 0.6 * bump(x, z - 0.004, 0.019, 0.011))
    upper_lid, lower_lid = 0.0072 - 34 * x * x, -0.006 + 26 * x * x
    opening = above(upper_lid - z) * above(z - lower_lid)
    coat(image, dye("ece6e0"), opening)
    coat(image, dye(outfit.eyes), opening * oval(x, z - 0.001, 0.0074, 0.0074))
    coat(image, dark, oval(x, z - 0.001, 0.0037, 0.0037))
    coat(image, dye("ffffff"), oval(x - 0.002, z - 0.0035, 0.0013, 0.0013))
    coat(image, dark, band(z - upper_lid, 0.0012) * band(x - 0.001, 0.016))
    coat(image, dye(outfit.hair), oval(x - 0.002, z - 0.021 + 12 * (x - 0.003) ** 2, 0.02, 0.0028))


def _paint_smile(image: NDArray, outfit: Outfit, x: NDArray, z: NDArray) -> None:
    from_curve = z - 11 * x * x
    coat(image, dye(outfit.lips), oval(x, from_curve + 0.001, 0.027, 0.0085))
    coat(image, dye(outfit.lips) * 0.25, oval(x, from_curve, 0.027, 0.0036))
    coat(image, dye("f0ebe2"), oval(x, from_curve - 0.0004, 0.019, 0.0028))
