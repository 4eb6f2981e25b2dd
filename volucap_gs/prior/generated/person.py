"""A random person in a random studio, as a body with a fit's errors and some photographs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.body import joint_limits
from volucap_gs.body.armature import Bones, Posture, blended_bones, transformed
from volucap_gs.body.kinematics import Articulation
from volucap_gs.body.model import GARMENTS, load_body
from volucap_gs.body.surface import BodySurface, shaped_surface
from volucap_gs.body.texels import TexelLayout
from volucap_gs.geometry import quaternions
from volucap_gs.imaging.views import cropped_round
from volucap_gs.prior.generated.outfit import Outfit
from volucap_gs.scene.expression import BLEND_SHAPES, EXPRESSION_NAMES, GAZE, HIGHEST, LOWEST
from volucap_gs.scene.humanoid import JOINTS, NAMES, SEGMENTS
from volucap_gs.scene.pose import Pose
from volucap_gs.scene.view import View
from volucap_gs.scene.viewpoint import Viewpoint, bearing
from volucap_gs.synthetic.cast import Surface
from volucap_gs.synthetic.generate import cut_out
from volucap_gs.synthetic.lighting import diffuse_light
from volucap_gs.synthetic.loft import textures_of

_IS_LEG = np.array([NAMES[joint].endswith(("hip", "knee", "ankle", "toes")) for joint in joint_limits.JOINT])
_ACTIONS = [*dict.fromkeys(name.removesuffix("Left").removesuffix("Right") for name in BLEND_SHAPES[3:]), "jawOpen"]
_MAX_SHAPE_ERROR = 0.9  # of a fit, in standard deviations
_FOV, _MARGIN = 40, 0.06  # degrees, metres
_FINEST_TEXTURE = 1536


def _fitted(shape: NDArray, bare: BodySurface, rng: Generator, models: Path | None) -> BodySurface:
    """The body that a skeleton would give: of the right size, a rough build, and usual clothes."""
    wrong = shape + rng.uniform(0, _MAX_SHAPE_ERROR) * rng.normal(size=len(shape))
    wrong[0], wrong[-len(GARMENTS) :] = shape[0], 0
    change = shaped_surface(wrong, bare.armature.pelvis_height, models).vertices - bare.vertices
    # A bone that is too long is no error of the surface, since the poses are fitted too.
    change -= bare.weights @ (bare.weights.T @ change / bare.weights.sum(0)[:, None].clip(1e-6))
    return replace(bare, vertices=bare.vertices + change)


class Person:
    def __init__(self, rng: Generator, pixels_a_metre: int, models: Path | None) -> None:
        """`pixels_a_metre` is the scale of their pictures."""
        model, self._rng, self._side = load_body(models), rng, round(2.35 * pixels_a_metre)
        shape = rng.normal(0, 0.9, model.shape_count).clip(-2, 2)
        shape[-len(GARMENTS) :] = -0.5  # no clothes
        bare = shaped_surface(shape, float(model.rest_joints(shape)[0, 1]), models)
        outfit = Outfit(bare, dict(zip(model.names, model.bind_points(shape), strict=False)), rng, models)
        self._dressed = replace(bare, vertices=outfit.vertices())
        self.fitted = _fitted(shape, bare, rng, models)
        self._textures = textures_of([outfit.texture(TexelLayout.of(bare, min(4 * pixels_a_metre, _FINEST_TEXTURE)))])
        # A vertex on a seam is drawn once for each of its places in the texture.
        corners = np.column_stack([bare.triangles.ravel(), bare.uvs.reshape(-1, 2)])
        corners, rows = np.unique(corners, axis=0, return_inverse=True)
        self._drawn, self._uvs = corners[:, 0].astype(int), corners[:, 1:]
        self._triangles = np.insert(rows.reshape(-1, 3), 3, 0, 1).astype(np.int32)
        self._lamps_from_stage = Rotation.from_euler("yx", [rng.uniform(0, 360), 90], degrees=True).as_matrix()
        self._contrast, self._exposure = rng.uniform(0.6, 1.3), rng.uniform(0.8, 1.1) * rng.normal(1, 0.02, 3)
        self._gloss = np.full(len(self._drawn), rng.uniform(0, 0.04))

    def random_pose(self) -> Bones:
        rng, armature = self._rng, self.fitted.armature
        spreads = np.where(joint_limits.JOINT > 0, joint_limits.SPREAD, 0) * np.where(_IS_LEG, 0.35, 0.6)
        angles = (joint_limits.USUAL + spreads * rng.normal(size=len(spreads))).clip(
            joint_limits.LOW, joint_limits.HIGH
        )
        heading = Rotation.from_euler("y", rng.uniform(0, 360), degrees=True).as_matrix()
        quats = quaternions.from_matrix(Articulation(np.zeros(3), heading, angles).local_rotations)
        bones = armature.bones(Pose(1, armature.rest, np.zeros(3), quats, np.ones(len(JOINTS))))
        bones[:, 1, 3] -= self._posed(bones).vertices[:, 1].min()
        return bones

    def random_expression(self) -> NDArray:
        """A few actions at once, each alike on both sides."""
        rng, expression = self._rng, np.zeros(len(EXPRESSION_NAMES))
        for action in rng.choice(_ACTIONS, 3, replace=False):
            expression[[name.startswith(action) for name in EXPRESSION_NAMES]] = rng.uniform(0.2, 0.8)
        expression[-len(GAZE) :] = rng.normal(0, (0.2, 0.1))
        return expression.clip(LOWEST, HIGHEST)

    def _posed(self, bones: Bones, expression: NDArray | None = None) -> BodySurface:
        body = self._dressed
        vertices = body.vertices + (0 if expression is None else np.tensordot(expression, body.expression_offsets, 1))
        return replace(body, vertices=transformed(blended_bones(body.weights, bones), vertices))

    def lit(self, bones: Bones, expression: NDArray | None) -> Surface:
        posed, turn = self._posed(bones, expression), self._lamps_from_stage.T
        positions, normals = posed.vertices[self._drawn], posed.normals[self._drawn]
        starts, ends = posed.armature.pose(bones).segments
        centres = (starts + np.array([0.15, 0.5, 0.85])[:, None, None] * (ends - starts)).reshape(-1, 3)
        spheres = np.column_stack([centres @ turn, np.tile([0.9 * each.radius for each in SEGMENTS], 3)])
        light = self._exposure * diffuse_light(positions @ turn, normals @ turn, spheres) ** self._contrast
        return Surface(positions, normals, light, self._gloss, self._uvs, self._triangles, self._textures)

    def views(self, posture: Posture, count: int) -> list[View]:
        """From cameras all round."""
        surface, rng, side, views = self.lit(*posture), self._rng, self._side, []
        centre = (surface.positions.min(0) + surface.positions.max(0)) / 2
        for index, angle in enumerate(360 * (np.arange(count) + rng.random(count)) / count):
            position = centre + rng.uniform(2.9, 3.5) * bearing(angle, rng.uniform(-15, 35))
            camera = replace(Viewpoint(position, centre, _FOV).camera((side, side)), name=f"CAM{index + 1:02d}")
            rgba = cut_out(surface, camera)
            view = View(camera, rgba[..., :3], rgba[..., 3], np.ones((side, side), bool), (0, 0, side, side))
            views.append(cropped_round(view, surface.positions[::20], _MARGIN))
        return views
