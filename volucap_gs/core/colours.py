"""Background colours as operators type them."""

import re

from PIL import ImageColor

from volucap_gs.core.errors import UserError

Colour = tuple[int, int, int]

USUAL_BACKGROUND: Colour = 58, 60, 66  # contrasts with both dark and white cloth


def parse_colour(text: str) -> Colour:
    """Hex needs no #, which starts a comment in most shells."""
    typed = text.strip()
    if re.fullmatch(r"[0-9a-fA-F]{6}", typed):
        typed = f"#{typed}"
    elif match := re.fullmatch(r"(\d+)[,; ]+(\d+)[,; ]+(\d+)", typed):
        typed = f"rgb({','.join(match.groups())})"
    try:
        red, green, blue = ImageColor.getrgb(typed.replace(" ", ""))  # type: ignore[misc]
        if max(red, green, blue) <= 255:
            return red, green, blue
    except ValueError:
        pass
    raise UserError(f"--background {text!r} is not a colour: give one like white, 00b140 or 0,177,64.")
