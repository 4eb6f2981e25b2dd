"""How many views show each part of the surface."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.skinning import Nodes
from volucap_gs.avatar.training.footage import Footage, PosedFrame
from volucap_gs.avatar.training.start import NODE_SPACING
from volucap_gs.avatar.visibility import SurfacePoints
from volucap_gs.scene.humanoid import SEGMENTS
from volucap_gs.scene.pose import segment_distances


def visible_nodes(nodes: Nodes, footage: Footage) -> Iterator[tuple[PosedFrame, int, NDArray, NDArray]]:
    """For each frame and each of its small views, the nodes that face its valid pixels, and those pixels."""
    positions, normals, weights = (each.detach().cpu().numpy() for each in nodes)
    for frame in footage.frames:
        posed = SurfacePoints(positions, normals, NODE_SPACING).posed(weights, frame.bones)
        for index, view in enumerate(frame.small):
            rows, pixels, _ = posed.visible(view.camera)
            is_valid = view.valid.ravel()[pixels]
            yield frame, index, rows[is_valid], pixels[is_valid]


def views_of_nodes(nodes: Nodes, footage: Footage) -> NDArray:
    counts = np.zeros(len(nodes.positions), np.int32)
    for frame, index, rows, pixels in visible_nodes(nodes, footage):
        counts[rows] += ~frame.hidden[index].ravel()[pixels]
    return counts


class Coverage(NamedTuple):
    views: NDArray  # by node
    unseen: dict[str, float]  # by part of the body, the fraction of it

    @classmethod
    def of(cls, avatar: Avatar, footage: Footage) -> Self:
        views, armature = views_of_nodes(avatar.nodes, footage), avatar.armature
        positions = avatar.nodes.positions.cpu().numpy() + armature.standing[0, :, 3]
        gaps = segment_distances(positions, *armature.pose(armature.standing).segments)
        parts = (gaps - [segment.radius for segment in SEGMENTS]).argmin(1)
        unseen, whole = (np.bincount(parts, each, len(SEGMENTS)) for each in (views == 0, None))
        fractions = (unseen / whole.clip(1)).round(3).tolist()
        return cls(views, dict(zip((segment.name for segment in SEGMENTS), fractions, strict=True)))
