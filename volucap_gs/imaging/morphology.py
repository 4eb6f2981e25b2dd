"""Morphology and connected components. A region is [H, W] bool."""

import cv2
import numpy as np
from numpy.typing import NDArray


def _element(radius: int, square: bool) -> NDArray:
    return cv2.getStructuringElement(cv2.MORPH_RECT if square else cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def as_levels(region: NDArray) -> NDArray:
    return region * np.uint8(255)


def max_channel(image: NDArray) -> NDArray:
    return np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2])


def dilate(image: NDArray, radius: int, square: bool = False) -> NDArray:
    """Dilation of a region or a uint8 image, by a disc or a square."""
    return cv2.dilate(image.view(np.uint8), _element(radius, square)).view(image.dtype)


def erode(image: NDArray, radius: int, square: bool = False) -> NDArray:
    """Erosion of a region or a uint8 image, by a disc or a square."""
    return cv2.erode(image.view(np.uint8), _element(radius, square)).view(image.dtype)


def window_minimum(shape: tuple[int, ...], pixels: NDArray, values: NDArray, radius: int) -> NDArray:
    """For points at these flat pixel indices, the least value of any point within `radius`. On depths, a z-buffer."""
    image = np.full(shape, values.max(initial=0), values.dtype)
    np.minimum.at(image.reshape(-1), pixels, values)
    return cv2.erode(image, _element(radius, square=True)).reshape(-1)[pixels]


def distance_to(region: NDArray) -> NDArray:
    return cv2.distanceTransform((~region).view(np.uint8), cv2.DIST_L2, 3)


def label_components(region: NDArray) -> tuple[int, NDArray]:
    """The number of labels, and each pixel's. The background's is 0."""
    return cv2.connectedComponents(region.view(np.uint8))


def components_touching(region: NDArray, seeds: NDArray) -> NDArray:
    count, labels = label_components(region)
    kept = np.zeros(count, bool)
    kept[labels[seeds & region]] = True
    return kept[labels]


def components_mostly_in(region: NDArray, area: NDArray) -> NDArray:
    count, labels = label_components(region)
    inside, whole = (np.bincount(labels[each], minlength=count) for each in (region & area, region))
    return (2 * inside > whole)[labels]


def large_components(region: NDArray, min_area: float) -> NDArray:
    if np.count_nonzero(region) < min_area:
        return np.zeros_like(region)
    count, labels = label_components(region)
    return (np.bincount(labels[region], minlength=count) >= max(1, min_area))[labels]


def thick_components(region: NDArray, min_area: float) -> NDArray:
    """The large components after an opening, which removes hair and slivers along an edge."""
    if np.count_nonzero(region) < min_area:
        return np.zeros_like(region)
    return large_components(region & dilate(erode(region, 1), 1), min_area)


def bounding_slices(region: NDArray, margin: int) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(region.view(np.uint8))
    return slice(max(0, top - margin), top + height + margin), slice(max(0, left - margin), left + width + margin)
