"""Packs splats into viser's 32-byte format, and caches packed frames."""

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

SPLAT_DTYPE = np.dtype([("centre", "<f4", 3), ("group", "<u4"), ("covariance", "<f2", 6), ("rgba", "u1", 4)])
CACHE_BYTES = 512_000_000
_SUBJECT_UNITS = 100
_BLOCK = 16384  # splats whose working arrays stay in the processor's cache
_MAX_SCALE = 250  # its square is just under float16's maximum
_UPPER_TRIANGLE = (0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2)


def buffer_unit(extent: Extent) -> float:
    """The buffer's length unit, in metres. In metres, float16 covariances would lose splats under a millimetre."""
    return extent.size / _SUBJECT_UNITS


def pack_splats(splats: Splats, unit: float) -> NDArray:
    """Only the base colour is packed: viser does not draw SH."""
    buffer = np.zeros(len(splats), SPLAT_DTYPE)
    for start in range(0, len(splats), _BLOCK):
        block = slice(start, start + _BLOCK)
        _fill(buffer[block], splats.rows(block), unit)
    return buffer


def _fill(buffer: NDArray, splats: Splats, unit: float) -> None:
    buffer["centre"] = splats.means / unit
    scales = np.exp(np.minimum(splats.log_scales.T - np.float32(np.log(unit)), np.float32(np.log(_MAX_SCALE))))
    axes = np.array(rotation_terms(*normalized(splats.quats_wxyz).T)).reshape(3, 3, len(splats)) * scales
    for column, (first, second) in enumerate(_UPPER_TRIANGLE):
        buffer["covariance"][:, column] = (axes[first] * axes[second]).sum(0)
    rgba = np.column_stack([0.5 + DC * splats.sh[:, 0], expit(splats.opacity_logits)])
    buffer["rgba"] = np.rint(255 * rgba.clip(0, 1))


def sort_far_to_near(buffer: NDArray, forward: NDArray) -> NDArray:
    """The page draws a new frame in the previous sort order until it has sorted it, so send frames presorted."""
    if not len(buffer):
        return buffer
    nearness = buffer["centre"] @ -forward.astype(np.float32)
    steps = (nearness - nearness.min()) * (65535 / (np.ptp(nearness) or 1))
    return buffer.take(np.argsort(steps.astype(np.uint16), kind="stable"))


class BufferCache:
    """An LRU cache, bounded in bytes. A short take loops from memory; a long one streams."""

    def __init__(self, sequence: SplatSequence, unit: float, max_bytes: int = CACHE_BYTES) -> None:
        self._sequence, self._unit, self._max_bytes = sequence, unit, max_bytes
        self._buffers: OrderedDict[float, NDArray] = OrderedDict()
        self._lock = Lock()

    def at(self, moment: float) -> NDArray:
        with self._lock:
            if moment not in self._buffers:
                self._buffers[moment] = pack_splats(self._sequence.at(moment).splats, self._unit)
            self._buffers.move_to_end(moment)
            buffer = self._buffers[moment]
            while sum(each.nbytes for each in self._buffers.values()) > self._max_bytes:
                self._buffers.popitem(last=False)
            return buffer
