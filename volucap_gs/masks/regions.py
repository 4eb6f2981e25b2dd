"""Operations on [H, W] bool images."""

import cv2
import numpy as np
from numpy.typing import NDArray


def _disc(radius: int) -> NDArray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def as_levels(region: NDArray) -> NDArray:
    return region * np.uint8(255)


def grown(region: NDArray, radius: int) -> NDArray:
    return cv2.dilate(region.view(np.uint8), _disc(radius)).view(bool)


def worn(region: NDArray, radius: int) -> NDArray:
    return cv2.erode(region.view(np.uint8), _disc(radius)).view(bool)


def distance_to(region: NDArray) -> NDArray:
    return cv2.distanceTransform((~region).view(np.uint8), cv2.DIST_L2, 3)


def labelled(region: NDArray) -> tuple[int, NDArray]:
    """How many labels there are, and each pixel's. The background's is 0."""
    return cv2.connectedComponents(region.view(np.uint8))


def pieces_touching(region: NDArray, seeds: NDArray) -> NDArray:
    count, labels = labelled(region)
    kept = np.zeros(count, bool)
    kept[labels[seeds & region]] = True
    return kept[labels]


def pieces_mostly_in(region: NDArray, area: NDArray) -> NDArray:
    count, labels = labelled(region)
    inside, whole = (np.bincount(labels[each], minlength=count) for each in (region & area, region))
    return (2 * inside > whole)[labels]


def large_pieces(region: NDArray, least_area: float) -> NDArray:
    if np.count_nonzero(region) < least_area:
        return np.zeros_like(region)
    count, labels = labelled(region)
    return (np.bincount(labels[region], minlength=count) >= max(1, least_area))[labels]


def thick_pieces(region: NDArray, least_area: float) -> NDArray:
    """Without hair and slivers along an edge, which are thinner than any object."""
    if np.count_nonzero(region) < least_area:
        return np.zeros_like(region)
    return large_pieces(region & grown(worn(region, 1), 1), least_area)


def around(region: NDArray, margin: int) -> tuple[slice, slice]:
    """The rows and columns that hold it."""
    left, top, width, height = cv2.boundingRect(region.view(np.uint8))
    return slice(max(0, top - margin), top + height + margin), slice(max(0, left - margin), left + width + margin)
