"""A scenario's actors as one textured mesh, and that mesh posed and lit for a frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from volucap_gs.geometry.transforms import normalized
from volucap_gs.synthetic import scenarios
from volucap_gs.synthetic.canvas import above
from volucap_gs.synthetic.lighting import diffuse_light
from volucap_gs.synthetic.loft import Part, Textures, mesh_of, paint_textures
from volucap_gs.synthetic.options import DemoOptions
from volucap_gs.synthetic.skeleton import Bone

FINEST_TEXEL = 0.0003
COARSEST_TEXEL = 0.001  # any coarser and the threads would alias as they are painted
TEXEL_TIMES_LONG_SIDE = 1.2  # metres; makes a texel about half a pixel wide
SMALLEST_SHADING_SPHERE = 0.03


@dataclass(frozen=True, eq=False)
class Surface:
    """Everything on the stage in one frame, in metres."""

    positions: NDArray  # [V, 3]
    normals: NDArray  # [V, 3]
    light: NDArray  # [V, 3]
    gloss: NDArray  # [V]
    uvs: NDArray  # [V, 2]
    triangles: NDArray  # [T, 4] three vertices, then the part
    textures: Textures


class _Skin:
    """Linear blend skinning between each part's two bones."""

    def __init__(self, parts: list[tuple[int, Part]], points: list[NDArray]) -> None:
        counts = [len(each) for each in points]
        bones = [(part.bone, part.joint.bone if part.joint else part.bone) for _, part in parts]
        self.rest = np.concatenate(points)
        self.actors = np.repeat([actor for actor, _ in parts], counts)
        self.bones = np.repeat(np.array(bones), counts, 0)
        self.upper_weights = np.concatenate(
            [
                above(each[:, 2] - part.joint.height, 2 * part.joint.blend) if part.joint else np.zeros(len(each))
                for (_, part), each in zip(parts, points, strict=True)
            ]
        )

    def posed(self, poses: NDArray) -> tuple[NDArray, NDArray]:
        """Positions [N, 3] and rotations [N, 3, 3], from poses [actors, bones, 4, 4]."""
        lower, upper = (poses[self.actors, bones, :3] for bones in self.bones.T)
        blend = lower + self.upper_weights[:, None, None] * (upper - lower)
        return np.einsum("nij,nj->ni", blend[..., :3], self.rest) + blend[..., 3], blend[..., :3]


class Cast:
    def __init__(self, options: DemoOptions) -> None:
        self._options = options
        parts = [(actor, part) for actor, each in enumerate(scenarios.cast_of(options)) for part in each]
        seeded = [(part, options.seed * len(parts) + number) for number, (_, part) in enumerate(parts)]
        texel_size = min(max(TEXEL_TIMES_LONG_SIDE / options.long_side, FINEST_TEXEL), COARSEST_TEXEL)
        self._textures = paint_textures(seeded, texel_size)

        meshes = [mesh_of(part, seed) for part, seed in seeded]
        counts = [len(mesh.positions) for mesh in meshes]
        self._skin = _Skin(parts, [mesh.positions for mesh in meshes])
        self._normals = np.concatenate([mesh.normals for mesh in meshes])
        self._uvs = np.concatenate([mesh.uvs for mesh in meshes])
        self._gloss = np.repeat([part.gloss for _, part in parts], counts)
        self._triangles = np.concatenate(
            [np.insert(mesh.triangles + sum(counts[:number]), 3, number, 1) for number, mesh in enumerate(meshes)]
        ).astype(np.int32)

        spheres = [_spheres_inside(part) for _, part in parts]
        self._sphere_centres = _Skin(parts, [each[:, :3] for each in spheres])
        self._sphere_radii = np.concatenate(spheres)[:, 3]

    def at(self, frame: int) -> Surface:
        poses = scenarios.poses_of(self._options, frame)
        present = np.array([pose is not None for pose in poses])
        stacked = np.array([np.tile(np.eye(4), (len(Bone), 1, 1)) if pose is None else pose for pose in poses])
        positions, rotations = self._skin.posed(stacked)
        normals = normalized(np.einsum("nij,nj->ni", rotations, self._normals))
        spheres = np.column_stack([self._sphere_centres.posed(stacked)[0], self._sphere_radii])
        light = diffuse_light(positions, normals, spheres[present[self._sphere_centres.actors]])
        triangles = self._triangles[present[self._skin.actors[self._triangles[:, 0]]]]
        return Surface(positions, normals, light, self._gloss, self._uvs, triangles, self._textures)


def _spheres_inside(part: Part) -> NDArray:
    """[S, 4] centres and radii of a chain of spheres that approximates the part for ambient occlusion."""
    spheres: list[tuple[float, float, float, float]] = []
    sections = part.loft.sections_at(np.linspace(0, 1, 100))
    bottom, top = sections[0, 0], sections[-1, 0]
    for z, half_width, half_depth, x, y in sections:
        radius = min(half_width, half_depth)
        fits = SMALLEST_SHADING_SPHERE < radius < 1.1 * min(z - bottom, top - z)
        if fits and (not spheres or z - spheres[-1][2] > 1.2 * radius):
            spheres.append((x, y, z, radius))
    return np.array(spheres).reshape(-1, 4)
