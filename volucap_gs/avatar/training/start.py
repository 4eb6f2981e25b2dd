"""The avatar that training starts from: nodes and flat splats on the fitted body, coloured from its atlas."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree
from torch import Tensor

from volucap_gs.avatar.face import Face
from volucap_gs.avatar.skinning import Nodes
from volucap_gs.avatar.visibility import SurfacePoints
from volucap_gs.body.surface import BodySurface, interpolated
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.geometry import sh
from volucap_gs.geometry.morton import morton_order
from volucap_gs.geometry.transforms import normalized
from volucap_gs.geometry.voxels import Voxels
from volucap_gs.scene.humanoid import IS_FINGER, NAMES
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.viewpoint import Viewpoint, bearing

NODE_SPACING = 0.022  # metres
IS_FACE_OR_HAND = IS_FINGER | np.array([name == "head" or name.endswith("wrist") for name in NAMES])
_DETAIL_DENSITY = 2.5  # of the splats there
_WIDTH, _THICKNESS = 0.75, 0.25  # of a splat, in the sides of the area that it stands for
_OPACITY_LOGIT = 1.5


def outer_vertices(surface: BodySurface) -> NDArray:
    """Which can be seen from somewhere: not the inside of the mouth."""
    is_outer, centre = np.zeros(len(surface.vertices), bool), surface.vertices.mean(0)
    points = SurfacePoints(surface.vertices.astype("f4"), surface.normals.astype("f4"), 0)
    for angle in range(0, 360, 45):
        for elevation in (-60, 0, 60):
            camera = Viewpoint(centre + 6 * bearing(angle, elevation), centre).camera((400, 400))
            is_outer[points.visible(camera)[0]] = True
    return is_outer


def node_vertices(surface: BodySurface, is_outer: NDArray) -> NDArray:
    """One for each bone in each voxel, so that every finger has its own."""
    rows = np.flatnonzero(is_outer)
    cells = Voxels(surface.vertices[rows], NODE_SPACING).of_points * len(NAMES) + surface.weights[rows].argmax(1)
    rows = rows[np.unique(cells, return_index=True)[1]]
    return rows[morton_order(surface.vertices[rows])]


def smooth_normals(positions: NDArray, normals: NDArray) -> NDArray:
    """A node stands for the surface round it."""
    nearest = KDTree(positions).query(positions, 6)[1]
    is_alike = np.einsum("nka,na->nk", normals[nearest], normals) > 0
    return normalized((normals[nearest] * is_alike[..., None]).sum(1) + normals)


def nodes_at(surface: BodySurface, vertices: NDArray, device: torch.device) -> Nodes:
    positions = surface.vertices[vertices]
    arrays = positions, smooth_normals(positions, surface.normals[vertices]), surface.weights[vertices]
    return Nodes(*(torch.tensor(each, dtype=torch.float32, device=device) for each in arrays))


class Start(NamedTuple):
    """Canonical splats to train from."""

    splats: Splats
    face: Face | None
    shading: tuple[Tensor, Tensor] | None = None  # a prior's network for it, as `Corrections` hold one

    def within(self, chosen: NDArray, most: int) -> Self:
        """If too many are chosen, fewer and larger ones stand for them."""
        rows = np.flatnonzero(chosen)
        rows = rows[morton_order(self.splats.means[rows])]
        kept = np.array(sample_evenly(rows.tolist(), most))
        splats = self.splats.rows(kept)
        splats = replace(splats, log_scales=splats.log_scales + np.float32(np.log(len(rows) / len(kept)) / 2))
        face = self.face and self.face.rows(torch.tensor(kept, device=self.face.positions.device))
        return self._replace(splats=splats, face=face)


def start_on(
    surface: BodySurface, is_outer: NDArray, atlas: NDArray, count: int, rng: np.random.Generator, device: torch.device
) -> Start:
    detail = (surface.weights @ IS_FACE_OR_HAND)[surface.triangles].mean(1)
    densities = 1 + (_DETAIL_DENSITY - 1) * detail
    shares = np.cumsum(surface.areas * densities * is_outer[surface.triangles].any(1))
    triangles = np.searchsorted(shares, (np.arange(count) + 0.5) / count * shares[-1])  # evenly, so no gap is left
    vertices, barycentrics = surface.triangles[triangles], rng.dirichlet(np.ones(3), count)
    means, normals = (interpolated(each, vertices, barycentrics) for each in (surface.vertices, surface.normals))
    x, y, z = normalized(normals).T
    places = np.einsum("nk,nkc->cn", barycentrics, surface.uvs[triangles])[::-1] * len(atlas) - 0.5
    colours = np.stack([map_coordinates(each, places, order=1, mode="nearest") for each in atlas.transpose(2, 0, 1)], 1)
    sides = np.sqrt(shares[-1] / count / densities[triangles])
    splats = Splats(
        means,
        np.log(sides[:, None] * (_WIDTH, _WIDTH, _THICKNESS)),
        normalized(np.stack([1.001 + z, -y, x, 0 * z], 1)),  # from +Z to the normal
        np.full(count, _OPACITY_LOGIT),
        sh.dc_from_colour(colours[:, None]),
    )
    order = morton_order(means)
    return Start(splats.rows(order), Face.of(surface, vertices[order], barycentrics[order], device))
