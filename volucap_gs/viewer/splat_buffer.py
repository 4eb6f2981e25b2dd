"""Splats in the 32-byte rows that viser's page draws, and a bounded store of frames in that form."""

from collections import OrderedDict
from threading import Lock

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from volucap_gs.geometry.quaternions import rotation_terms
from volucap_gs.geometry.sh import DC
from volucap_gs.geometry.transforms import normalized
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.viewpoint import Extent

ROW = np.dtype([("centre", "<f4", 3), ("group", "<u4"), ("covariance", "<f2", 6), ("rgba", "u1", 4)])
STORE_BYTES = 512_000_000
_SUBJECT_UNITS = 100
_BLOCK = 16384  # splats whose working arrays stay in the processor's cache
_WIDEST = 250  # its square is nearly the most that half precision holds
_UPPER_TRIANGLE = (0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2)


def unit_for(extent: Extent) -> float:
    """The rows' unit, in metres. In metres themselves, half precision would lose every splat under a millimetre."""
    return extent.size / _SUBJECT_UNITS


def rows_of(splats: Splats, unit: float) -> NDArray:
    """The page knows no view-dependent colour."""
    rows = np.zeros(len(splats), ROW)
    for start in range(0, len(splats), _BLOCK):
        block = slice(start, start + _BLOCK)
        _fill(rows[block], splats.rows(block), unit)
    return rows


def _fill(rows: NDArray, splats: Splats, unit: float) -> None:
    rows["centre"] = splats.means / unit
    scales = np.exp(np.minimum(splats.log_scales.T - np.float32(np.log(unit)), np.float32(np.log(_WIDEST))))
    axes = np.array(rotation_terms(*normalized(splats.quats_wxyz).T)).reshape(3, 3, len(splats)) * scales
    for column, (first, second) in enumerate(_UPPER_TRIANGLE):
        rows["covariance"][:, column] = (axes[first] * axes[second]).sum(0)
    rgba = np.column_stack([0.5 + DC * splats.sh[:, 0], expit(splats.opacity_logits)])
    rows["rgba"] = np.rint(255 * rgba.clip(0, 1))


def far_to_near(rows: NDArray, forward: NDArray) -> NDArray:
    """The page draws a new frame in the last one's order until it has sorted it. This makes that order right."""
    if not len(rows):
        return rows
    nearness = rows["centre"] @ -forward.astype(np.float32)
    steps = (nearness - nearness.min()) * (65535 / (np.ptp(nearness) or 1))
    return rows.take(np.argsort(steps.astype(np.uint16), kind="stable"))


class RowStore:
    """Keeps the frames that were shown last, up to a size. A short take loops from memory; a long one streams."""

    def __init__(self, sequence: SplatSequence, unit: float, most_bytes: int = STORE_BYTES) -> None:
        self._sequence, self._unit, self._most_bytes = sequence, unit, most_bytes
        self._kept: OrderedDict[float, NDArray] = OrderedDict()
        self._lock = Lock()

    def at(self, moment: float) -> NDArray:
        with self._lock:
            if moment not in self._kept:
                self._kept[moment] = rows_of(self._sequence.at(moment).splats, self._unit)
            self._kept.move_to_end(moment)
            rows = self._kept[moment]
            while sum(each.nbytes for each in self._kept.values()) > self._most_bytes:
                self._kept.popitem(last=False)
            return rows
