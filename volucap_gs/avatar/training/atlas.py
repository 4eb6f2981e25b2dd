"""The texture atlas: gathered from the pixels that show each texel, with its holes filled from their surroundings."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from volucap_gs.avatar.training.footage import Footage
from volucap_gs.avatar.visibility import SurfacePoints
from volucap_gs.body.surface import BodySurface
from volucap_gs.body.texels import TexelLayout
from volucap_gs.imaging.morphology import erode
from volucap_gs.scene.view import MATTE_THRESHOLD

SIDE = 256
_TEXEL_SPACING = 0.012  # metres, where they are sparsest
_VIEWS = 160
_MIN_COSINE = 0.35  # nearer the outline, a small error of pose picks up what lies behind
_BIN_LEVELS, _BINS = 32, 8
_OUTLIER_LEVELS = 40.0
_FILL_NEIGHBOURS, _FILL_NORMAL_LENGTH = 24, 0.02


class _Samples(NamedTuple):
    """Of one view."""

    camera: str
    texels: NDArray
    colours: NDArray  # uint8
    weights: NDArray


def _gathered(texels: SurfacePoints, weights: NDArray, footage: Footage) -> list[_Samples]:
    samples = []
    for frame, views in footage.some_small_views(_VIEWS):
        posed = texels.posed(weights, frame.bones)
        for view in views:
            rows, pixels, cosines = posed.visible(view.camera)
            is_usable = (erode(view.matte >= MATTE_THRESHOLD, 1) & view.valid).ravel()[pixels] & (cosines > _MIN_COSINE)
            colours = view.colour.reshape(-1, 3)[pixels[is_usable]]
            samples.append(_Samples(view.camera.name, rows[is_usable], colours, cosines[is_usable] ** 2))
    return samples


def _weighted_by_agreement(samples: list[_Samples]) -> list[_Samples]:
    """A colour that some cameras see much more of than the others do is that of an object in front of them."""
    bins = [np.ravel_multi_index(tuple((each.colours // _BIN_LEVELS).T), (_BINS,) * 3) for each in samples]
    counts: dict[str, NDArray] = defaultdict(lambda: np.zeros(_BINS**3))
    for each, own in zip(samples, bins, strict=True):
        counts[each.camera] += np.bincount(own, minlength=_BINS**3)
    shares = {
        name: gaussian_filter(each.reshape((_BINS,) * 3), 0.5).ravel() / max(1, each.sum()) + 1e-4
        for name, each in counts.items()
    }
    usual = np.quantile(list(shares.values()), 0.3, axis=0)
    trust = {name: np.clip(1.5 * usual / each, 0.05, 1) ** 3 for name, each in shares.items()}
    return [
        each._replace(weights=each.weights * trust[each.camera][at]) for each, at in zip(samples, bins, strict=True)
    ]


def _robust_means(samples: list[_Samples], count: int) -> tuple[NDArray, NDArray]:
    """Each texel's colour, and whether it was seen."""
    texels, colours, given = (np.concatenate(each) for each in list(zip(*samples, strict=True))[1:])
    colours, weights, means = np.ascontiguousarray(colours.T, np.float32), given, np.zeros((3, count))
    for _ in range(3):
        totals = np.bincount(texels, weights, count).clip(1e-12)
        means = np.array([np.bincount(texels, weights * each, count) / totals for each in colours], np.float32)
        weights = given / (1 + np.square((colours - means[:, texels]) / _OUTLIER_LEVELS).sum(0))
    return means.T / 255, np.bincount(texels, minlength=count) > 0


def _filled(colours: NDArray, is_seen: NDArray, texels: SurfacePoints) -> NDArray:
    """On the surface, since neighbours in the atlas may lie far apart. The normal keeps limbs apart."""
    if not is_seen.any():
        return np.full_like(colours, 0.5)
    places, filled = np.hstack([texels.positions, _FILL_NORMAL_LENGTH * texels.normals]), colours.copy()
    nearest = KDTree(places[is_seen]).query(places[~is_seen], range(1, 1 + min(_FILL_NEIGHBOURS, is_seen.sum())))[1]
    filled[~is_seen] = colours[is_seen][nearest].mean(1)
    return filled


def gather_atlas(surface: BodySurface, footage: Footage) -> NDArray:
    """[SIDE, SIDE, 3] float32 from 0 to 1, with v as the row. Each island's edge is repeated outwards."""
    layout = TexelLayout.of(surface, SIDE)
    positions, normals, weights = (layout.at(each) for each in (surface.vertices, surface.normals, surface.weights))
    texels = SurfacePoints(positions, normals, _TEXEL_SPACING)
    samples = _weighted_by_agreement(_gathered(texels, weights, footage))
    return layout.image(_filled(*_robust_means(samples, len(positions)), texels).astype(np.float32))
