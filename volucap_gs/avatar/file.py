"""The `.avatar` file: safetensors, with a JSON header among its arrays. See docs/avatars.md."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from volucap_gs.avatar import face, pose_space, shading
from volucap_gs.avatar.binding import NODES_PER_POINT, Binding
from volucap_gs.avatar.face import Face
from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.pose_space import PoseSpace
from volucap_gs.avatar.skinning import OUTPUT_COUNT, Corrections, Nodes
from volucap_gs.avatar.training.footage import PosedFrame
from volucap_gs.body.armature import Armature
from volucap_gs.core.choices import Part, PriorUse
from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import natural_order
from volucap_gs.io.array_file import read_with_header, write_with_header
from volucap_gs.render.backend import SplatTensors
from volucap_gs.scene.expression import EXPRESSION_NAMES
from volucap_gs.scene.humanoid import JOINTS

VERSION = 1
_J = len(JOINTS)
# By array, its type and shape. A word is a size that must be the same wherever it appears.
_LAYOUT: dict[str, tuple] = {
    "armature.joints": ("f8", _J, 3),
    "armature.rest_from_bind": ("f8", _J, 3, 3),
    "splats.means": ("f4", "splats", 3),
    "splats.log_scales": ("f2", "splats", 3),
    "splats.quats_wxyz": ("f2", "splats", 4),
    "splats.opacity_logits": ("f2", "splats"),
    "splats.sh_dc": ("f2", "splats", 1, 3),
    "binding.nodes": ("u2", "splats", NODES_PER_POINT),
    "binding.weights": ("f2", "splats", NODES_PER_POINT),
    "nodes.positions": ("f4", "nodes", 3),
    "nodes.normals": ("f4", "nodes", 3),
    "nodes.weights": ("f2", "nodes", _J),
    "pose_space.means": ("f4", _J, 9),
    "pose_space.components": ("f4", _J, pose_space.COMPONENTS, 9),
    "pose_space.deviations": ("f4", _J, pose_space.COMPONENTS),
    "corrections.codes": ("f4", _J, pose_space.COMPONENTS, "rank"),
    "corrections.gains": ("f2", "nodes", "rank"),
    "corrections.heads": ("f4", "rank", OUTPUT_COUNT),
    "corrections.shading_weights": ("f4", shading.FEATURES, "hidden"),
    "corrections.shading_heads": ("f4", "hidden", 3),
    "face.blend_shapes": ("f2", len(EXPRESSION_NAMES), "vertices", sum(face.CHANNELS)),
    "face.positions": ("f4", "vertices", 3),
    "face.binding.nodes": ("u2", "splats", 3),
    "face.binding.weights": ("f2", "splats", 3),
}


class TrainedOn(BaseModel):
    take: str
    frames: list[int]
    cameras: list[str]

    @classmethod
    def of(cls, take: str, frames: Sequence[PosedFrame]) -> Self:
        cameras = sorted({view.camera.name for frame in frames for view in frame.small}, key=natural_order)
        return cls(take=take, frames=[frame.number for frame in frames], cameras=cameras)


class PriorRecord(BaseModel):
    name: str
    use: PriorUse


class Header(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: Literal["volucap-avatar"] = "volucap-avatar"
    version: int = VERSION
    name: str
    pelvis_height: float
    is_coarse: bool
    trained_on: list[TrainedOn]
    part: Part = Part.BODY
    has_face: bool = False
    prior: PriorRecord | None = None

    @property
    def layout(self) -> dict[str, tuple]:
        absent = ("corrections",) * self.is_coarse + ("face",) * (not self.has_face)
        return {name: each for name, each in _LAYOUT.items() if not name.startswith(absent)}


def write_avatar(
    path: Path,
    avatar: Avatar,
    name: str,
    trained_on: list[TrainedOn],
    part: Part = Part.BODY,
    prior: PriorRecord | None = None,
) -> None:
    header = Header(
        name=name,
        pelvis_height=avatar.armature.pelvis_height,
        is_coarse=avatar.corrections is None,
        trained_on=trained_on,
        part=part,
        prior=prior,
        has_face=avatar.face is not None,
    )
    arrays: dict[str, NDArray] = {}
    for key, (kind, *_) in header.layout.items():
        values = attrgetter(key)(avatar)
        arrays[key] = np.asarray(values.detach().cpu() if isinstance(values, torch.Tensor) else values).astype(kind)
    write_with_header(path, arrays, header)


def _require_layout(arrays: Mapping[str, NDArray], layout: Mapping[str, tuple]) -> None:
    sizes: dict[str, int] = {}
    for key, (kind, *shape) in layout.items():
        array = arrays[key]
        pairs = zip(shape, array.shape, strict=True)
        expected = tuple(sizes.setdefault(each, size) if isinstance(each, str) else each for each, size in pairs)
        if (array.dtype, array.shape) != (kind, expected) or not array.size or not np.isfinite(array).all():
            raise ValueError(key)
    if arrays["binding.nodes"].max() >= sizes["nodes"] or np.linalg.det(arrays["armature.rest_from_bind"]).min() < 0.9:
        raise ValueError
    if "vertices" in sizes and arrays["face.binding.nodes"].max() >= sizes["vertices"]:
        raise ValueError


def _avatar_of(arrays: Mapping[str, NDArray], header: Header) -> Avatar:
    def tensors(part: str, *fields: str) -> list[torch.Tensor]:
        return [torch.from_numpy(arrays[f"{part}.{field}"].astype(np.float32)) for field in fields]

    def summing_to_1(weights: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize(weights, p=1)  # rounding would otherwise move the splats

    def binding(part: str) -> Binding:
        bound_to, bound_by = tensors(part, "nodes", "weights")
        return Binding(bound_to.long(), summing_to_1(bound_by))

    def read_face() -> Face:
        blend_shapes, positions = tensors("face", "blend_shapes", "positions")
        return Face(blend_shapes, positions, binding("face.binding"))

    splats, nodes = tensors("splats", *SplatTensors._fields[:-1]), Nodes(*tensors("nodes", *Nodes._fields))
    return Avatar(
        Armature(arrays["armature.joints"], arrays["armature.rest_from_bind"], header.pelvis_height),
        SplatTensors._make([*splats, torch.zeros(len(splats[0]), 0, 3)]),
        nodes._replace(weights=summing_to_1(nodes.weights)),
        binding("binding"),
        PoseSpace(*(arrays[f"pose_space.{field}"] for field in PoseSpace._fields)),
        None if header.is_coarse else Corrections(*tensors("corrections", *Corrections._fields)),
        read_face() if header.has_face else None,
    )


def read_avatar(path: Path) -> tuple[Avatar, Header]:
    """On the CPU."""
    if not path.is_file():
        raise UserError(f"{path} is not a file: make an avatar with `volucap-gs avatar build`.")
    try:
        arrays, header = read_with_header(path, Header, VERSION)
        _require_layout(arrays, header.layout)
    except (KeyError, TypeError, ValueError, RecursionError):
        raise UserError(f"{path} is damaged, or is no avatar: copy it again, or build it again.") from None
    return _avatar_of(arrays, header), header
