"""Finds what hides the performer in every view, and checks it against the other views."""

import numpy as np

from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.occlusion import hidden_in
from volucap_gs.avatar.training.coverage import visible_nodes
from volucap_gs.avatar.training.footage import Footage
from volucap_gs.avatar.visibility import pixels_per_metre
from volucap_gs.body.armature import transformed
from volucap_gs.imaging.morphology import dilate
from volucap_gs.render.backend import Backend

_NEARLY_ALL = 0.8  # of the views that show a node
_RADIUS = 0.05  # metres round it


def find_occlusions(avatar: Avatar, footage: Footage, backend: Backend) -> None:
    """Where nearly all views differ from the avatar inside their masks, it is the avatar that is wrong."""
    for frame in footage.frames:
        frame.hidden = hidden_in(frame.small, avatar.posed(*frame.posture), backend)
    (seen, differing), flagged = np.zeros((2, len(avatar.nodes.positions)), np.int32), []
    for frame, index, rows, pixels in visible_nodes(avatar.nodes, footage):
        seen[rows] += 1
        if (hidden := frame.hidden[index]).any():
            differing[rows] += (hidden & (frame.small[index].matte > 0)).ravel()[pixels]
            flagged.append((frame, index, rows, pixels))
    is_wrong = (differing > _NEARLY_ALL * seen) & (seen >= np.median(seen) / 2)  # a few views may all be occluded
    for frame, index, rows, pixels in flagged:
        view, is_own = frame.small[index], np.zeros_like(frame.hidden[index])
        is_own.flat[pixels[is_wrong[rows]]] = True
        radius = round(_RADIUS * pixels_per_metre(view.camera, transformed(frame.bones, avatar.armature.joints)))
        frame.hidden[index] = frame.hidden[index] & ~(dilate(is_own, radius) & (view.matte > 0))
