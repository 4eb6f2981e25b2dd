"""The PSNR of renders of decoded splats against renders of their source."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.codec.probe import OrthoCamera, detail_size, directions, render
from volucap_gs.scene.splats import Splats, sanitized

_FORWARDS = directions(5, seed=0.37)  # not the directions that the encoder measured sensitivity from
_VISIBLE_ALPHA = 0.02


class Fidelity(NamedTuple):
    psnr: float  # on the subject, over mid grey
    worst_psnr: float


def _over_grey(image: NDArray) -> NDArray:
    return (image[:, :3] + 0.5 * (1 - image[:, 3:])).clip(0, 1)


def _psnr(source: Splats, coded: Splats) -> float:
    pixel, squares, pixels = detail_size(source), 0.0, 0
    for forward in _FORWARDS:
        camera = OrthoCamera.around(source, forward, pixel)
        one, other = render(source, camera), render(coded, camera)
        subject = np.maximum(one[..., 3], other[..., 3]) > _VISIBLE_ALPHA
        squares += float(np.square(_over_grey(one[subject]) - _over_grey(other[subject])).sum())
        pixels += int(subject.sum())
    return -10 * math.log10(max(squares / max(1, 3 * pixels), 1e-10))


def fidelity(pairs: Iterable[tuple[Splats, Splats]]) -> Fidelity | None:
    """Of (source, coded) frames; None if every source is empty."""
    scores = [_psnr(sanitized(source), sanitized(coded)) for source, coded in pairs if len(source)]
    return Fidelity(float(np.mean(scores)), min(scores)) if scores else None
