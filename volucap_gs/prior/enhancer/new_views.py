"""Enhanced renders of an avatar, in views and poses that its footage lacks."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.training.footage import Footage
from volucap_gs.body.armature import Bones, Posture, transformed
from volucap_gs.geometry.transforms import normalized
from volucap_gs.imaging.views import cropped_round, downscale
from volucap_gs.prior.enhancer.network import Enhancer
from volucap_gs.prior.enhancer.triplets import rendered_view
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import network_mode
from volucap_gs.scene.humanoid import INDEX
from volucap_gs.scene.view import View
from volucap_gs.scene.viewpoint import Viewpoint, bearing

_POSES, _VIEWS = 12, 4
_DISTANCE, _FOV, _MARGIN = 3.5, 45, 0.05  # metres and degrees
_ELEVATIONS = -30, 45
_MAX_REFERENCES = 24
_FACE_FROM_HEAD, _FACE_RADII = (0, 0.02, 0.07), (0.08, 0.11)  # metres


def _between(avatar: Avatar, one: Bones, other: Bones, weight: float) -> Bones:
    """It stays where the first pose was, and faces the same way."""
    first, second = avatar.armature.pose(one), avatar.armature.pose(other)
    second = replace(second, root=first.root, quats_wxyz=np.vstack([first.quats_wxyz[:1], second.quats_wxyz[1:]]))
    return avatar.armature.bones(first.towards(second, weight))


def _direction(view: View, bones: Bones) -> NDArray:
    """From which the camera sees the pelvis, in the pelvis's own axes."""
    return normalized(bones[0, :, :3].T @ (view.camera.centre - bones[0, :, 3]))


def _with_own_face(enhanced: View, render: View, face: NDArray) -> View:
    """The enhancer would wash out the features. `face` is its place on the stage."""
    (centre,), _ = render.camera.project(face[None])
    offsets = np.indices(render.matte.shape) + 0.5 - centre[::-1, None, None]
    own = np.interp(np.hypot(*offsets) / render.camera.pixels_a_metre_at(face), _FACE_RADII, (1, 0)).astype("f4")
    colour, matte = (
        cv2.blendLinear(a, b, own, 1 - own)
        for a, b in ((render.colour, enhanced.colour), (render.matte, enhanced.matte))
    )
    return replace(render, colour=colour, matte=matte)


def enhanced_footage(
    avatar: Avatar,
    footage: Footage,
    enhancer: Enhancer,
    pixels_a_metre: float,
    folder: Path,
    backend: Backend,
    rng: np.random.Generator,
) -> Footage:
    """At the scale that the enhancer was trained at. Each render's reference is the picture from nearest its side."""
    references, directions, enhanced = [], [], Footage(folder)
    for frame, index in dict.fromkeys(islice(footage.order(1, rng), _MAX_REFERENCES)):
        view, bones = footage.view(frame, index).without_plate, footage.frames[frame].bones
        own_scale = view.camera.pixels_a_metre_at(bones[0, :, 3])
        references.append(downscale(view, max(1, own_scale / pixels_a_metre)))
        directions.append(_direction(view, bones))
    side = round(2 * pixels_a_metre * _DISTANCE * np.tan(np.radians(_FOV / 2)))
    blank = np.zeros((side, side, 3), np.uint8), np.zeros((side, side), np.uint8), np.ones((side, side), bool)
    for number in range(_POSES):
        one, other = (footage.frames[at] for at in rng.integers(len(footage.frames), size=2))
        bones, views = _between(avatar, one.bones, other.bones, rng.random()), []
        points = (splats := avatar.posed(bones, other.expression)).means[::20].cpu().numpy()
        face = transformed(bones[INDEX["head"]], avatar.armature.joints[INDEX["head"]] + _FACE_FROM_HEAD)
        centre = (points.min(0) + points.max(0)) / 2
        for angle in 360 * (np.arange(_VIEWS) + rng.random()) / _VIEWS:
            camera = Viewpoint(centre + _DISTANCE * bearing(angle, rng.uniform(*_ELEVATIONS)), centre, _FOV).camera(
                (side, side)
            )
            render = rendered_view(
                splats, cropped_round(View(camera, *blank, (0, 0, side, side)), points, _MARGIN), backend
            )
            with network_mode():
                cleaned = enhancer.enhanced(render, references[np.argmax(directions @ _direction(render, bones))])
            views.append(_with_own_face(cleaned, render, face))
        enhanced.add_frame(0, number, Posture(bones, other.expression), views)
    return enhanced
