"""From a box or a point to an object's splats in one frame."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from scipy.special import expit

from volucap_gs.edits.objects.following import follow
from volucap_gs.edits.objects.propagation import KNOWN
from volucap_gs.edits.objects.segmentation import ColourModel, segment
from volucap_gs.edits.selection import RowMasks
from volucap_gs.geometry.transforms import normalized
from volucap_gs.geometry.voxels import Voxels
from volucap_gs.scene.box import Box
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats, sanitized
from volucap_gs.scene.viewpoint import Extent

_VOXELS_A_HEIGHT = 60
_BOX_ROUNDS, _COLOUR_ROUNDS = 6, 2
_ALIKE = 2.0  # log odds
_SEED_RADIUS, _MAX_MISS = 1.0, 5.0  # in voxels
_MIN_SOLID = 0.05  # of the surface in a typical voxel
_MAX_SPECK, _SPECK_REACH = 0.005, 8  # of the part's surface, and in voxels
APART = 0.7  # of the surface that was connected
_MIN_FRAMES_APART = 2  # a limb may come loose in one


def voxel_size_of(splats: Splats) -> float:
    """About a finger's length, whether the subject stands or lies."""
    low, high = (extent := Extent([splats])).box
    return max(high[1] - low[1], extent.size / 2) / _VOXELS_A_HEIGHT


def point_along_ray(splats: Splats, origin: NDArray, direction: NDArray) -> NDArray | None:
    """The centre of the splat that shows most along it."""
    splats, direction = sanitized(splats), normalized(direction)
    offsets, scales = splats.means - origin, np.exp(splats.log_scales)
    depths = offsets @ direction
    rows = np.flatnonzero((depths > 0) & (np.linalg.norm(np.cross(offsets, direction), axis=1) < 3 * scales.max(1)))
    if not len(rows):
        return None
    rows = rows[np.argsort(depths[rows])]
    own_from_stage = Rotation.from_quat(splats.quats_wxyz[rows], scalar_first=True).inv()
    centres, rays = (own_from_stage.apply(each) / scales[rows] for each in (offsets[rows], direction))
    alphas = expit(splats.opacity_logits[rows]) * np.exp(-np.square(np.cross(centres, normalized(rays))).sum(1) / 2)
    weights = alphas * np.cumprod(np.append(1, 1 - alphas[:-1]))
    return splats.means[rows[weights.argmax()]] if weights.sum() > 0.2 else None


def in_box(splats: Splats, box: Box, voxel_size: float) -> NDArray:
    """As in GrabCut: what reaches into the box from outside, such as the hand that holds a prop, is left out."""
    is_object = is_inside = box.holds(splats.means)
    for _ in range(_BOX_ROUNDS):
        colours = ColourModel(splats, is_object)
        is_object = segment(splats, np.where(is_object, KNOWN, -KNOWN), colours, voxel_size) & is_inside
    return is_object if is_object.any() else is_inside


def seed_at(splats: Splats, point: NDArray, voxel_size: float) -> NDArray:
    """The splats round the one nearest to the point. There are none if that is far away."""
    distances = np.linalg.norm(splats.means - point, axis=1)
    if distances.min(initial=math.inf) > _MAX_MISS * voxel_size:
        return np.zeros(len(splats), bool)
    return np.linalg.norm(splats.means - splats.means[distances.argmin()], axis=1) < _SEED_RADIUS * voxel_size


def connected_to(splats: Splats, seed: NDArray, voxel_size: float, among: NDArray | bool = True) -> NDArray:
    """Faint splats connect nothing. They, and loose specks, go with the nearest solid part."""
    voxels, areas = Voxels(splats.means, voxel_size), splats.areas * among
    surface = voxels.sums(areas)
    components = voxels.components(surface > _MIN_SOLID * np.average(surface, weights=surface + 1e-30))
    is_core = components == np.bincount(components[seed], areas[seed]).argmax()
    is_loose = (np.bincount(components, areas)[components] < _MAX_SPECK * areas[is_core].sum()) & among
    tree = cKDTree(splats.means[~is_loose & among], balanced_tree=False)
    nearest = tree.query(splats.means[is_loose], distance_upper_bound=_SPECK_REACH * voxel_size)[1]
    is_core[is_loose] = np.append(is_core[~is_loose & among], False)[nearest]
    return is_core & among


def of_like_colour(splats: Splats, seed: NDArray, voxel_size: float) -> NDArray:
    """What lies in the box round the region of the seed's colours."""
    region = seed
    for _ in range(_COLOUR_ROUNDS):
        odds = ColourModel(splats, region).log_odds(splats, splats.rows(~region))
        region = connected_to(splats, seed, voxel_size, (odds > _ALIKE) | seed)
    points = splats.means[region]
    low, high = np.quantile(points, [0.02, 0.98], axis=0, weights=splats.areas[region] + 1e-30, method="inverted_cdf")
    return in_box(splats, Box(low - voxel_size, high + voxel_size), voxel_size)


def surface_share(splats: Splats, chosen: NDArray) -> float:
    return float(np.average(chosen, weights=splats.areas + 1e-30))


def where_apart(
    sequence: SplatSequence, start: SplatFrame, seed: NDArray, voxel_size: float, on_frame: Callable[[int], None]
) -> tuple[SplatFrame, NDArray]:
    """A frame in which the seed is connected to least, and all that it is connected to there.

    A ball's edge is plain in the air, and doubtful in a hand.
    """
    shares, masks = {}, RowMasks()
    for frame, is_seed in follow(sequence, start, seed, voxel_size, lambda _, odds: odds > 0):
        on_frame(frame.number)
        if is_seed.any():
            masks.put(frame.number, mask := connected_to(frame.splats, is_seed, voxel_size))
            shares[frame.number] = surface_share(frame.splats, mask)
    apart = sorted((each for each in shares if shares[each] < APART * shares[start.number]), key=shares.__getitem__)
    if len(apart) >= _MIN_FRAMES_APART:
        smallest = [number for number in apart if APART * shares[number] <= shares[apart[_MIN_FRAMES_APART - 1]]]
        start = sequence.at(smallest[len(smallest) // 2])
    return start, masks.of(start)
