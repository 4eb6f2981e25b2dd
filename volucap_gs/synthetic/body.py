"""The shapes of a dressed person 1.75 m tall, at rest, and of a ball. The face and hair are embossed and painted."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from volucap_gs.synthetic import skeleton, wardrobe
from volucap_gs.synthetic.canvas import Canvas, above, band, bump, coat, oval, shade
from volucap_gs.synthetic.colour import dye
from volucap_gs.synthetic.loft import Joint, Loft, Part
from volucap_gs.synthetic.skeleton import Bone, Limb
from volucap_gs.synthetic.wardrobe import Outfit, paint_skin

Profile = tuple[tuple[float, float, float, float], ...]  # z, half width, half depth, centre y

BALL_RADIUS = 0.11
SKIN_GLOSS = 0.05
JUMPER: Profile = (
    (0.935, 0.172, 0.116, -0.004),
    (0.980, 0.168, 0.114, -0.003),
    (1.010, 0.171, 0.120, 0.0),
    (1.110, 0.153, 0.109, 0.004),
    (1.270, 0.163, 0.120, 0.008),
    (1.370, 0.180, 0.102, 0.0),
    (1.424, 0.178, 0.080, -0.004),
    (1.456, 0.118, 0.067, -0.008),
    (1.476, 0.062, 0.060, -0.005),
    (1.512, 0.058, 0.059, -0.002),
)
NECK: Profile = ((1.49, 0.047, 0.049, -0.002), (1.59, 0.046, 0.05, 0.002))
SEAT: Profile = ((0.87, 0.150, 0.098, -0.006), (0.92, 0.163, 0.108, -0.006), (0.97, 0.155, 0.104, -0.004))
SLEEVE: Profile = (
    (0.868, 0.029, 0.031, 0.0),
    (0.920, 0.032, 0.034, 0.0),
    (0.950, 0.042, 0.043, 0.0),
    (1.100, 0.048, 0.049, 0.0),
    (1.280, 0.054, 0.057, 0.0),
    (1.378, 0.053, 0.059, 0.0),
)
TROUSER_LEG: Profile = (
    (0.095, 0.048, 0.054, 0.0),
    (0.132, 0.049, 0.055, 0.0),
    (0.150, 0.046, 0.052, 0.0),
    (0.360, 0.058, 0.064, -0.008),
    (0.500, 0.059, 0.063, 0.002),
    (0.700, 0.076, 0.083, 0.003),
    (0.850, 0.084, 0.096, -0.004),
    (0.920, 0.078, 0.090, -0.004),
)
SHOE: Profile = (
    (0.004, 0.051, 0.135, 0.058),
    (0.025, 0.051, 0.135, 0.058),
    (0.046, 0.047, 0.126, 0.052),
    (0.064, 0.042, 0.094, 0.024),
    (0.095, 0.037, 0.052, 0.0),
)
PALM: Profile = (
    (0.776, 0.012, 0.042, 0.0),
    (0.812, 0.016, 0.041, 0.002),
    (0.848, 0.018, 0.027, 0.0),
    (0.868, 0.019, 0.024, 0.0),
)
FINGER_ROOTS_AND_LENGTHS = ((0.029, 0.078), (0.01, 0.086), (-0.01, 0.08), (-0.029, 0.064))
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


def person(outfit: Outfit) -> list[Part]:
    jumper = Part(
        _loft(JUMPER, 0, 0.008, 0.006),
        partial(wardrobe.paint_jumper, outfit),
        Bone.ROOT,
        Joint(Bone.CHEST, 1.15, 0.14),
        partial(wardrobe.creases, joint_height=1.07),
    )
    skin = partial(wardrobe.paint_skin, outfit)
    neck = Part(_loft(NECK, 0, 0.01, 0.01), skin, Bone.CHEST, Joint(Bone.HEAD, 1.54, 0.03), gloss=SKIN_GLOSS)
    seat = Part(_loft(SEAT, 0, 0.06, 0.02), partial(wardrobe.paint_trouser_seat, outfit), Bone.ROOT)
    parts = [jumper, neck, seat, *head(outfit)]
    for arm, leg in ((skeleton.LEFT_ARM, skeleton.LEFT_LEG), (skeleton.RIGHT_ARM, skeleton.RIGHT_LEG)):
        parts += [_sleeve(outfit, arm), *_hand(outfit, arm), *_leg(outfit, leg)]
    return parts


def ball() -> list[Part]:
    equator = Loft([(z, BALL_RADIUS, BALL_RADIUS, 0, 0) for z in (-0.001, 0.001)], BALL_RADIUS, BALL_RADIUS)
    return [Part(equator, wardrobe.paint_ball, Bone.ROOT, gloss=0.12, spacing=0.008)]


def _loft(profile: Profile, x: float, bottom_cap: float, top_cap: float) -> Loft:
    return Loft([(z, width, depth, x, y) for z, width, depth, y in profile], bottom_cap, top_cap)


def _sleeve(outfit: Outfit, arm: Limb) -> Part:
    elbow = arm.heights[1]
    return Part(
        _loft(SLEEVE, arm.x, 0.005, 0.05),
        partial(wardrobe.paint_sleeve, outfit),
        arm.lower,
        Joint(arm.upper, elbow, 0.045),
        partial(wardrobe.creases, joint_height=elbow),
        spacing=0.011,
    )


def _hand(outfit: Outfit, arm: Limb) -> list[Part]:
    """The palm faces the thigh and the thumb points forward."""
    curled_x = arm.x - 0.008 * arm.side
    lofts = [_loft(PALM, arm.x, 0.014, 0.02)]
    for y, length in FINGER_ROOTS_AND_LENGTHS:
        tip, knuckle = (0.78 - length, 0.0075, 0.0078, curled_x, 1.55 * y), (0.78, 0.0098, 0.0102, arm.x, y)
        lofts.append(Loft([tip, knuckle], 0.008, 0.01))
    thumb = [(0.772, 0.0085, 0.0095, curled_x, 0.073), (0.8, 0.011, 0.013, curled_x, 0.054)]
    lofts.append(Loft([*thumb, (0.83, 0.014, 0.018, arm.x, 0.018)], 0.009, 0.014))
    skin = partial(wardrobe.paint_skin, outfit)
    return [Part(loft, skin, arm.tip, gloss=SKIN_GLOSS, spacing=0.007) for loft in lofts]


def _leg(outfit: Outfit, leg: Limb) -> list[Part]:
    knee = leg.heights[1]
    trouser_leg = Part(
        _loft(TROUSER_LEG, leg.x, 0.005, 0.05),
        partial(wardrobe.paint_trouser_leg, outfit),
        leg.lower,
        Joint(leg.upper, knee, 0.07),
        partial(wardrobe.creases, joint_height=knee),
    )
    shoe = _loft(SHOE, leg.x, 0.004, 0.025)
    return [trouser_leg, Part(shoe, partial(wardrobe.paint_shoe, outfit), leg.tip, gloss=0.04, spacing=0.01)]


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
