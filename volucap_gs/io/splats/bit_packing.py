"""Quantization that SPZ and compressed PLY share."""

import numpy as np
from numpy.typing import NDArray


def as_bytes(values: NDArray) -> NDArray:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def packed_fields(fields: NDArray, widths: tuple[int, ...]) -> NDArray:
    """Packs [..., fields] integers into uint32, the first in the highest bits."""
    words = np.zeros(fields.shape[:-1], "<u4")
    for field, width in zip(np.moveaxis(fields, -1, 0), widths, strict=True):
        words = words << width | field.astype("<u4")
    return words


def smallest_three(quats: NDArray) -> tuple[NDArray, NDArray]:
    """The index of each unit quaternion's largest component, made positive, and the other three scaled to -1..1."""
    largest = np.abs(quats).argmax(1)
    is_largest = np.arange(4) == largest[:, None]
    others = quats[~is_largest].reshape(-1, 3) * np.sign(quats[is_largest])[:, None]
    return largest, (others * np.sqrt(2)).clip(-1, 1)
