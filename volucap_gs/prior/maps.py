"""What some pictures say about each texel: the texture and geometry maps that a prior reads."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates
from torch import Tensor

from volucap_gs.avatar.visibility import SurfacePoints, pixels_per_metre
from volucap_gs.imaging.morphology import distance_to, erode
from volucap_gs.imaging.views import downscale_to
from volucap_gs.prior.texels import TexelBody
from volucap_gs.scene.view import MATTE_THRESHOLD, View

CANDIDATES = 5  # colours that a texel may take
TEXTURE_CHANNELS, GEOMETRY_CHANNELS = 3 * CANDIDATES + 6, 9
_SPACING = 0.01  # metres between the points of the depth test
_OUTLINE, _FAR, _UNIT = 0.008, 0.1, 0.02  # metres


class Samples(NamedTuple):
    """Of one picture. Rows are the texels."""

    colours: NDArray  # [T, 3]
    weights: NDArray  # 0 where it is not seen
    room: NDArray  # metres to the mask's edge, negative outside
    excess: NDArray  # how far the mask reaches past the body's outline
    on_outline: NDArray


def _signed_distances(region: NDArray) -> NDArray:
    return (distance_to(~region) - distance_to(region) + 0.5 - region).clip(-1e4, 1e4)


def sample_picture(texels: SurfacePoints, view: View) -> Samples:
    """`texels` are posed."""
    view, count = downscale_to(view.without_plate, len(texels.positions)), len(texels.positions)
    camera, texels = view.camera, texels._replace(spacing=_SPACING)
    metres = 1 / pixels_per_metre(camera, texels.positions)
    in_mask = metres * _signed_distances((view.matte >= MATTE_THRESHOLD) | ~view.valid).ravel()
    body = erode(np.isfinite(texels.depth_map(camera)), texels.radius_in(camera), square=True)
    in_body = metres * _signed_distances(body).ravel()
    samples = Samples(np.zeros((count, 3), "f4"), *np.zeros((4, count), "f4"))
    rows, pixels, _ = camera.pixels_in_image(texels.positions.T)
    samples.room[:], samples.room[rows] = _FAR, in_mask[pixels].clip(-_FAR, _FAR)
    samples.excess[rows] = (in_mask[pixels] - in_body[pixels]).clip(-_FAR, _FAR)
    samples.on_outline[rows] = (1 - in_body[pixels] / max(_OUTLINE, metres)).clip(0, 1) * view.valid.ravel()[pixels]
    rows, pixels, cosines = texels.visible(camera)
    is_inside = (in_mask[pixels] / metres - 0.5).clip(0, 1) * erode(view.valid, 1).ravel()[pixels]
    samples.weights[rows] = cosines**2 * is_inside
    places = camera.project(texels.positions[rows])[0].T[::-1] - 0.5
    for channel, plane in enumerate(view.colour.transpose(2, 0, 1)):
        samples.colours[rows, channel] = map_coordinates(plane, places, np.float32, order=1, mode="nearest") / 255
    return samples


def _mean(sums: Tensor) -> Tensor:
    """Of values whose weights are the last column."""
    return sums[:, :-1] / sums[:, -1:].clamp(min=1e-12)


def _confidence(weights: Tensor) -> Tensor:
    return weights / (weights + 0.3)


class Maps(NamedTuple):
    candidates: Tensor  # [T, CANDIDATES, 3]
    texture: Tensor  # [T, TEXTURE_CHANNELS]
    geometry: Tensor  # [T, GEOMETRY_CHANNELS]

    @classmethod
    @torch.no_grad()
    def of(cls, body: TexelBody, pictures: Iterable[tuple[Samples, Tensor]]) -> Self:
        """Each picture comes with its [T, 3] shading, which is divided out."""
        grid, zeros = body.grid, body.positions.new_zeros
        sums, squares, outline, room = (
            zeros(len(grid), 4),
            zeros(len(grid), 1),
            zeros(len(grid), 2),
            zeros(len(grid)) + _FAR,
        )
        for samples, shading in pictures:
            colours, weights, own_room, excess, on_outline = (
                torch.from_numpy(each).to(sums.device) for each in samples
            )
            colours = colours / shading
            sums += weights[:, None] * torch.cat([colours, torch.ones_like(squares)], 1)
            squares += weights[:, None] * colours.square().sum(1, keepdim=True)
            outline += torch.stack([on_outline * excess, on_outline], 1)
            room = torch.minimum(room, own_room)
        at_anchors, texels_at_anchors = grid.at_anchors(sums), grid.at_anchors(torch.ones_like(squares))
        counts = grid.near @ texels_at_anchors
        near, outline = (
            grid.anchors.interpolate(grid.near @ each / counts) for each in (at_anchors, grid.at_anchors(outline))
        )
        local = grid.anchors.interpolate(at_anchors / texels_at_anchors.clamp(min=1e-6)) + 0.02 * near
        # Where a candidate has no colour of its own, it has that of its surroundings.
        own, ring, mirrored = (each + 1e-3 * near for each in (sums, grid.round_rings(sums), sums[grid.mirrors]))
        each_sums = own, local, near, ring, mirrored
        candidates = torch.stack(list(map(_mean, each_sums)), 1)
        spread = (
            (_mean(torch.cat([squares, sums[:, 3:]], 1)) - _mean(sums).square().sum(1, keepdim=True)).clamp(0).sqrt()
        )
        changes = 3 * (candidates - candidates[:, 2:3])
        changes[:, 2] = 2 * candidates[:, 2] - 1
        texture = torch.cat([changes.flatten(1), *(2 * _confidence(each[:, 3:]) for each in each_sums), 4 * spread], 1)
        standardised = (body.positions - body.positions.mean(0)) / body.positions[:, 1].std()
        silhouette = _mean(outline + outline.new_tensor([0, 1e-3])) / _UNIT, 2 * _confidence(10 * outline[:, 1:])
        geometry = torch.cat([standardised, body.normals, (room[:, None] / _UNIT).tanh(), *silhouette], 1)
        return cls(candidates, texture, geometry)
