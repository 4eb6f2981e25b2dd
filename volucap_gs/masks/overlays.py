"""Images that show an operator a mask, and what is wrong with it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.masks.matte import fitted

LACKING, STRAY, EDGE = (0, 200, 255), (255, 40, 40), (80, 255, 80)
_STRENGTH = 0.55


def marked(image: NDArray, matte: NDArray, lacking: NDArray | None = None, stray: NDArray | None = None) -> NDArray:
    """The photograph with the mask's edge and its faults, each given as uint8 of any size."""
    shown = image.copy()
    for region, colour in ((lacking, LACKING), (stray, STRAY)):
        if region is not None:
            inside = fitted(region, shown.shape) >= 128
            shown[inside] = (1 - _STRENGTH) * shown[inside] + _STRENGTH * np.array(colour)
    solid = (fitted(matte, shown.shape) >= 128).view(np.uint8)
    cv2.drawContours(shown, cv2.findContours(solid, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0], -1, EDGE, 1)
    return shown
