"""The integer codes that a decoder keeps for each splat. docs/vgs-format.md is the specification."""

from typing import NamedTuple

from volucap_gs.geometry.sh import coefficient_count

VERSION = 2
MAX_SPLATS = 1 << 25
MAX_FRAME_NUMBER = (1 << 31) - 1
MAX_GROUP_FRAMES = 1024
MAX_LEVEL = 15

# Columns of `coords`, int32.
POSITION, NODE = 0, 3
# Columns of `attrs`, int16. The last three levels are offsets from the first.
SHAPE_LEVEL, POSITION_LEVEL, ROTATION_LEVEL, COLOUR_LEVEL = range(4)
ROTATION, SIZE, OPACITY, COLOUR = 4, 7, 10, 11
NO_LEVEL = -1
# Columns of `nodes`, int32.
NODE_TRANSLATION, NODE_STRAIN, NODE_ROTATION = slice(0, 3), slice(3, 12), slice(12, 16)
NODE_PARTS = NODE_TRANSLATION, NODE_STRAIN, NODE_ROTATION

# The code that stands for 1.
ATTR_ONE, ROTATION_ONE, NODE_ROTATION_ONE = 512, 2048, 256
STRAIN_BITS = 14
MIN_SIZE = 0.125


class Plane(NamedTuple):
    """Neighbouring columns that are coded together."""

    in_coords: bool
    column: int
    width: int
    level: int = NO_LEVEL  # the column that sets each splat's step
    follow: int = 0  # in quarters: how far the prediction for the next birth moves towards this one's code


NODE_PLANE = Plane(True, NODE, 1, follow=4)


def attr_columns(sh_degree: int) -> int:
    return COLOUR + 3 * coefficient_count(sh_degree)


def planes(sh_degree: int) -> list[Plane]:
    """In the order of the file. Levels come first, as they set the steps of the rest."""
    found = [Plane(False, column, 1) for column in range(ROTATION)]
    found += [
        Plane(True, POSITION, 3, POSITION_LEVEL, 4),
        Plane(False, ROTATION, 3, ROTATION_LEVEL),
        Plane(False, SIZE, 3, SHAPE_LEVEL),
        Plane(False, OPACITY, 1, SHAPE_LEVEL, 1),
    ]
    chroma = COLOUR + coefficient_count(sh_degree)
    for band in range(sh_degree + 1):
        follow = 0 if band else 1
        found.append(Plane(False, COLOUR + band**2, 2 * band + 1, COLOUR_LEVEL, follow))
        found.append(Plane(False, chroma + 2 * band**2, 4 * band + 2, COLOUR_LEVEL, follow))
    return found
