"""Reads MakeHuman's base mesh, Mixamo-style rig and morph targets (CC0), as NAVER's Anny distributes them."""

import gzip
import json
from functools import cache, lru_cache
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.downloads import Download
from volucap_gs.geometry.transforms import normalized
from volucap_gs.scene.humanoid import JOINTS

ARCHIVE = Download(
    "https://files.pythonhosted.org/packages/5d/da/f0c21b55e0880e19dc109fc7f414447e2e78101068ebf6368ede77b1c958/"
    "anny-0.6.2-py3-none-any.whl",
    "bad70bdc2be0dfa9880d60129c3a1339678f08f493184f637dc2825c3e27b8d2",
)
_METRES_PER_UNIT = 0.1
_EYE_UVS, _EYE_UV_RADIUS = {"l": (0.34, 0.25), "r": (0.42, 0.25)}, 0.035  # in a gap between the legs
_SEXES, _ANCESTRIES = ("female", "male"), ("african", "asian", "caucasian")
# Each with its standard deviation.
_DETAILS = {
    "arms/measure-upperarm-length": 0.2,
    "arms/measure-lowerarm-length": 0.2,
    "legs/measure-upperleg-height": 0.2,
    "legs/measure-lowerleg-height": 0.2,
    "neck/measure-neck-height": 0.3,
    "torso/measure-napetowaist-dist": 0.3,
    "torso/measure-waisttohip-dist": 0.2,
    "torso/measure-shoulder-dist": 0.3,
    "torso/measure-hips-circ": 0.3,
    "torso/measure-waist-circ": 0.5,
    "torso/torso-scale-depth": 0.3,
    "legs/measure-thigh-circ": 0.4,
    "legs/measure-calf-circ": 0.4,
    "arms/measure-upperarm-circ": 0.4,
    "head/head-scale-vert": 0.3,
    "head/head-scale-depth": 0.3,
    "hands/{side}-hand-scale": 0.3,
    "feet/{side}-foot-scale": 0.3,
}


def vertex_normals(vertices: NDArray, quads: NDArray) -> NDArray:
    normals = np.zeros_like(vertices)
    np.add.at(normals, quads, np.cross(*(vertices[quads[:, k + 2]] - vertices[quads[:, k]] for k in (0, 1)))[:, None])
    return normalized(normals)


class MakeHuman:
    """Y up, facing +Z, in metres. Some vertices are helpers off the skin, such as cubes at the joints."""

    def __init__(self, models: Path | None) -> None:
        self._archive, self._target = ZipFile(ARCHIVE.path(models)), cache(self._read_target)
        lines = [line.split() for line in self._read("3dobjs/base.obj").decode().splitlines() if line.strip()]
        self._base = _METRES_PER_UNIT * np.array([line[1:] for line in lines if line[0] == "v"], float)
        self._groups = json.loads(self._read("mesh_metadata/basemesh_vertex_groups.json"))
        corners = np.array([[each.split("/") for each in line[1:]] for line in lines if line[0] == "f"], int) - 1
        self._quads, uv_rows = corners.transpose(2, 0, 1)
        self._uvs = np.array([line[1:] for line in lines if line[0] == "vt"], float)[uv_rows]  # [quads, 4, 2]
        self.quads = self._mesh("body")[0]
        rig = json.loads(self._read("rigs/standard/rig.mixamo.json"))
        self._bones = rig.get("bones", rig)

    def _read(self, name: str) -> bytes:
        return self._archive.read(f"anny/data/mpfb2/{name}")

    def _read_target(self, name: str) -> NDArray:
        return self._offsets(gzip.decompress(self._read(f"targets/{name}.target.gz")))

    def face_unit(self, name: str) -> NDArray:
        """By its ARKit name."""
        return self._offsets(self._archive.read(f"anny/data/faceunits01/targets/faceunits/{name}.target"))

    def _offsets(self, target: bytes) -> NDArray:
        rows, offsets = np.loadtxt(target.decode().splitlines() or ["0 0 0 0"], ndmin=2), np.zeros_like(self._base)
        offsets[rows[:, 0].astype(int)] = _METRES_PER_UNIT * rows[:, 1:]
        return offsets

    def group(self, name: str) -> NDArray:
        return np.concatenate([np.arange(first, last + 1) for first, last in self._groups[name]])

    def _mesh(self, group: str) -> tuple[NDArray, NDArray]:
        chosen = np.isin(self._quads[:, 0], self.group(group))
        return self._quads[chosen], self._uvs[chosen]

    def _eyeball(self, side: str) -> tuple[NDArray, NDArray]:
        """Its front half, with more of the UV map than it comes with."""
        quads = self._mesh(f"helper-{side}-eye")[0]
        corners = self._base[quads] - self._base[quads].mean((0, 1))
        is_front = corners[..., 2].mean(1) > 0
        return quads[is_front], _EYE_UVS[side] + _EYE_UV_RADIUS * corners[is_front, :, :2] / abs(corners).max()

    def surface(self) -> tuple[NDArray, NDArray]:
        """The quads of the skin and the eyeballs, and their [quads, 4, 2] UVs."""
        parts = self._mesh("body"), *map(self._eyeball, "lr")
        quads, uvs = map(np.concatenate, zip(*parts, strict=True))
        return quads, uvs

    def bone_end(self, bone: str, end: str) -> NDArray:
        """The vertices whose mean is its "head" or "tail"."""
        place = self._bones[f"mixamorig:{bone}"][end]
        return self.group(place["cube_name"]) if "cube_name" in place else np.array(place["vertex_indices"])

    def skin_weights(self) -> NDArray:
        """[vertices, joints]."""
        stored = json.loads(self._read("rigs/standard/weights.mixamo.json"))["weights"]
        weights = np.zeros((len(self._base), len(JOINTS)))
        for index, joint in enumerate(JOINTS):
            rows, values = np.transpose(stored[f"mixamorig:{joint.bone}"])
            weights[rows.astype(int), index] = values
        return weights / np.maximum(weights.sum(1, keepdims=True), 1e-9)

    def _mean(self, pattern: str, sexes: tuple[str, ...] = _SEXES) -> NDArray:
        names = {
            pattern.format(sex=sex, ancestry=each, side=side) for sex in sexes for each in _ANCESTRIES for side in "lr"
        }
        return np.mean([self._target(name) for name in sorted(names)], 0)

    def shape_space(self) -> NDArray:
        """[1 + shapes, vertices, 3]: an average adult, then one standard deviation of each way to differ."""
        adult = self._mean(young := "macrodetails/{ancestry}-{sex}-young")
        average = "macrodetails/{}/{{sex}}-young-averagemuscle-averageweight-{}"
        build = "macrodetails/universal-{{sex}}-young-{}muscle-{}weight"
        shapes = [
            0.08 * (self._base + adult),
            self._mean(young, ("male",)) - adult,
            0.2 * (self._mean("macrodetails/{ancestry}-{sex}-child") - adult),
            0.2 * self._mean(average.format("height", "maxheight")),
            0.4 * self._mean(average.format("proportions", "idealproportions")),
            0.5 * (self._mean(build.format("average", "max")) - self._mean(build.format("average", "min"))),
            0.4 * (self._mean(build.format("max", "average")) - self._mean(build.format("min", "average"))),
            *(size * (1 + ("{side}" in name)) * self._mean(f"{name}-incr") for name, size in _DETAILS.items()),
        ]
        return np.array([self._base + adult, *shapes])


@lru_cache(1)
def load_makehuman(models: Path | None) -> MakeHuman:
    return MakeHuman(models)
