"""Data terms for large, medium and small motion: the visual hull, optical flow, and image gradients."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.scene.view import View
from volucap_gs.tracking.deformation_graph import DataTerm
from volucap_gs.tracking.error_map import ImagePair, render_pair, visible_points

_MIN_CONTRAST = 0.02**2  # squared contrast to a pixel, below which a patch says little about where it is
_OCCLUSION = 0.2**2  # a squared difference that is more likely an occlusion than a shift
_WINDOW = 5, 5
_MIN_FLOW_SIDE = 32  # OpenCV's flow needs room for its patches


def displacement_term(steps: NDArray, weights: NDArray) -> DataTerm:
    return DataTerm(weights[:, None, None] * np.eye(3), weights[:, None] * steps)


def hull_term(points: NDArray, hull: NDArray, near: float, reach: float) -> DataTerm:
    """Both sets are [N, 6]: a position, and a colour scaled to a length. Only matches beyond `near` count."""
    count = len(points)
    to_hull, from_hull = KDTree(hull).query(points)[1], KDTree(points).query(hull)[1]
    sources = np.concatenate([np.arange(count), from_hull])
    targets = np.concatenate([to_hull, np.arange(len(hull))])
    steps = hull[targets, :3] - points[sources, :3]
    lengths = np.linalg.norm(steps, axis=1)
    directions = steps / np.maximum(lengths, 1e-9)[:, None]
    # Matches are weighted by distance, to recover fast limbs.
    weights = np.clip(lengths / near - 1, 0, 1) * (lengths < reach)
    weights[count:] *= count / len(hull)
    blocks = 0.3 * np.eye(3) + 0.7 * directions[:, :, None] * directions[:, None]
    term = displacement_term(np.zeros((count, 3)), np.where(lengths[:count] < near, 0.05, 0.0))
    np.add.at(term.information, sources, weights[:, None, None] * blocks)
    np.add.at(term.rhs, sources, weights[:, None] * steps)
    return term


def _optical_flow(seen: ImagePair) -> tuple[NDArray, NDArray]:
    """The flow from the render to the photograph, and the photograph warped back along it."""
    # Alpha counts as brightness, so that dark cloth has an outline.
    mix = np.array([[0.25, 0.4, 0.1, 0.25]], np.float32)
    greys = (cv2.convertScaleAbs(cv2.transform(image, mix), alpha=255) for image in seen)
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    finder.setFinestScale(1)
    flow = finder.calc(*greys, None)  # type: ignore[call-overload]
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return flow, cv2.remap(seen.photograph, flow, None, flags, borderMode=cv2.BORDER_REPLICATE)


def _channel_sum(a: NDArray, b: NDArray) -> NDArray:
    return cv2.transform(cv2.multiply(a, b), np.ones((1, 4), np.float32))


def _lucas_kanade_terms(render: NDArray, photograph: NDArray) -> list[NDArray]:
    """Lucas and Kanade's sums round each pixel: the structure tensor's xx, xy and yy, then the right-hand side."""
    middle, excess = cv2.add(render, photograph), cv2.subtract(render, photograph)
    across, down = (cv2.Sobel(middle, cv2.CV_32F, *order, scale=1 / 16) for order in ((1, 0), (0, 1)))
    robust_weights = 1 / (1 + _channel_sum(excess, excess) / _OCCLUSION)
    pairs = (across, across), (across, down), (down, down), (across, excess), (down, excess)
    return [cv2.blur(robust_weights * _channel_sum(*pair), _WINDOW) for pair in pairs]


def photometric_term(
    splats: SplatTensors, points: NDArray, spacing: float, views: Sequence[View], backend: Backend, with_flow: bool
) -> DataTerm:
    """`points` lie on the splats' surface, about `spacing` apart."""
    information, rhs = np.zeros((len(points), 3, 3)), np.zeros((len(points), 3))
    for view in views:
        indices, rows, columns, depths = visible_points(view, points, spacing, 3 * spacing)
        if not len(indices):
            continue
        seen = render_pair(splats, view, backend)
        photograph, flows = seen.photograph, np.zeros((len(indices), 2))
        if with_flow and min(view.matte.shape) >= _MIN_FLOW_SIDE:
            flow, photograph = _optical_flow(seen)
            flows = flow[rows, columns]
        xx, xy, yy, *gradients = (term[rows, columns] for term in _lucas_kanade_terms(seen.render, photograph))
        confidence = 1 / (xx + yy + _MIN_CONTRAST)
        tensors = np.stack([xx, xy, xy, yy], 1).reshape(-1, 2, 2) * confidence[:, None, None]
        gradient = np.stack(gradients, 1) * confidence[:, None] + np.einsum("nij,nj->ni", tensors, flows)
        lens, (right, down, forward) = view.camera.lens, view.camera.rotation
        slopes = np.stack([(columns + 0.5 - lens.cx) / lens.fx, (rows + 0.5 - lens.cy) / lens.fy], 1)
        sideways = np.stack([right, down]) - slopes[:, :, None] * forward  # [N, 2, 3]: the image's axes in the world
        information[indices] += sideways.transpose(0, 2, 1) @ tensors @ sideways
        rhs[indices] += np.einsum("nij,ni->nj", sideways, gradient * depths[:, None] / (lens.fx, lens.fy))
    scale = 10 / len(views)  # a point is seen by a third of the views, and each fixes one direction of three
    return DataTerm(scale * information, scale * rhs)
