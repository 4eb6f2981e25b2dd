"""An avatar of tubes, which needs no body model, and views of it."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from tests.support.skeletons import standing, t_pose
from volucap_gs.avatar.file import write_avatar
from volucap_gs.avatar.skinning import Nodes
from volucap_gs.avatar.training import start
from volucap_gs.avatar.training.footage import Footage, PosedFrame
from volucap_gs.avatar.training.model import AvatarModel
from volucap_gs.avatar.training.trainer import STAGES
from volucap_gs.body.armature import Armature, Posture
from volucap_gs.body.surface import BodySurface
from volucap_gs.geometry import sh
from volucap_gs.render.renderer import Renderer
from volucap_gs.scene.expression import EXPRESSION_NAMES
from volucap_gs.scene.humanoid import INDEX, NAMES, SEGMENTS
from volucap_gs.scene.view import View
from volucap_gs.scene.viewpoint import Viewpoint, bearing

_ROUND, _ALONG = 13, 14
_CENTRE = np.array([0, 0.9, 0])


@cache
def tube_body(thighs=1):
    """In a T-pose. Each tube follows one bone, and has its own square of the atlas."""
    armature = Armature(t_pose(), np.tile(np.eye(3), (len(NAMES), 1, 1)), t_pose()[0, 1])
    along, turn = np.meshgrid(np.linspace(0, 1, _ALONG), np.linspace(0, 1, _ROUND), indexing="ij")
    grid = np.arange(along.size).reshape(along.shape)
    quads = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], -1).reshape(-1, 4)
    parts = []
    for index, (segment, first, last) in enumerate(zip(SEGMENTS, *standing(1).segments, strict=True)):
        radii = (
            segment.radius * (thighs if "thigh" in segment.name else 1) * np.sin(np.pi * along.clip(0.01, 0.99)) ** 0.3
        )
        ring = np.stack([radii * np.cos(2 * np.pi * turn), radii * np.sin(2 * np.pi * turn), 0 * turn], -1)
        vertices = Rotation.align_vectors(last - first, [0, 0, 1])[0].apply(ring.reshape(-1, 3))
        uvs = (0.05 + 0.9 * np.stack([turn, along], -1).reshape(-1, 2) + divmod(index, 4)) / 4
        weights = np.eye(len(NAMES), dtype="f4")[[INDEX[segment.start]] * along.size]
        parts.append(
            (vertices + first + along.reshape(-1, 1) * (last - first), weights, quads + index * along.size, uvs[quads])
        )
    vertices, *others = map(np.concatenate, zip(*parts, strict=True))
    return BodySurface(armature, vertices, *others, _expression_offsets(vertices, armature))


def _expression_offsets(vertices, armature):
    """The front of the head goes down with the jaw, and sideways with the gaze."""
    from_head, offsets = (
        vertices - armature.joints[INDEX["head"]],
        np.zeros((len(EXPRESSION_NAMES), *vertices.shape), "f4"),
    )
    is_face = (np.linalg.norm(from_head, axis=1) < 0.12) & (from_head[:, 2] > 0.01) & (from_head[:, 1] > -0.05)
    offsets[EXPRESSION_NAMES.index("jawOpen"), is_face, 1] = -0.03
    offsets[EXPRESSION_NAMES.index("gazeLeft"), is_face, 0] = 0.03
    return offsets


def pattern(points):
    """Greens and blues, at points of the T-pose."""
    waves = np.sin(points @ [[45, 10], [30, -40], [-20, 45]])
    return np.column_stack([np.full(len(points), 0.15), 0.5 + 0.3 * waves])


def bones_of(bend=0.0, seed=0, **placing):
    return tube_body().armature.bones(standing(1, bend=bend, seed=seed, **placing))


def tube_avatar(cpu, splats=4000, thighs=1, corrections=None, has_face=False):
    """`corrections` is the size of their weights, which are random; None for a coarse avatar."""
    body, rng = tube_body(thighs), np.random.default_rng(0)
    everywhere = np.ones(len(body.vertices), bool)
    plain, face, _ = start.start_on(body, everywhere, np.zeros((2, 2, 3)), splats, rng, cpu.device)
    painted = replace(plain, sh=sh.dc_from_colour(pattern(plain.means))[:, None], opacity_logits=np.full(splats, 4))
    nodes = Nodes(*(torch.tensor(each, dtype=torch.float32) for each in (body.vertices, body.normals, body.weights)))
    frames = [PosedFrame(0, seed, Posture(bones_of(0.2, seed)), bones_of(0.2, seed)) for seed in range(8)]
    model = AvatarModel(
        start.Start(painted, face if has_face else None), body.armature, nodes, frames, (1, 0, 1), cpu, rng
    )
    model.use(STAGES[corrections is not None].options)
    if (avatar := model.avatar()).corrections:
        for heads in avatar.corrections.heads, avatar.corrections.shading_heads:
            heads.data += corrections * torch.tensor(rng.normal(size=heads.shape), dtype=torch.float32)
    return avatar


def write_tube_avatar(path, cpu, **options):
    write_avatar(path, tube_avatar(cpu, **options), path.stem, [])
    return path


def views_of(splats, cpu, angles=range(0, 360, 45), side=150):
    renderer, views = Renderer(splats.to_splats(), cpu), []
    for index, angle in enumerate(angles):
        viewpoint = Viewpoint(_CENTRE + 4 * bearing(angle, 30 * (index % 2) - 5), _CENTRE)
        camera = replace(viewpoint.camera((side, side)), name=f"CAM{index}")
        image = renderer.image(camera, None)
        colour, matte = image[..., :3].copy(), image[..., 3].copy()
        views.append(View(camera, colour, matte, np.ones(matte.shape, bool), (0, 0, side, side)))
    return views


def footage_of(avatar, poses, folder, cpu, change=lambda views: None, skeletons=None, **more):
    footage = Footage(folder)
    for number, bones in enumerate(poses):
        change(views := views_of(avatar.posed(bones), cpu, **more))
        footage.add_frame(0, number, Posture(bones if skeletons is None else skeletons[number]), views)
    return footage
