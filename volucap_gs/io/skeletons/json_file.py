"""The skeleton JSON. docs/skeletons.md describes it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.choices import Axes
from volucap_gs.core.errors import UserError
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.scene.expression import EXPRESSION_NAMES, HIGHEST, LOWEST
from volucap_gs.scene.humanoid import JOINTS, NAMES
from volucap_gs.scene.pose import Motion, Pose, moved_motion
from volucap_gs.scene.sequence import SequenceFacts

VERSION = 1
SUFFIX = ".skeleton.json"


class StoredSkeleton(NamedTuple):
    motion: Motion  # on the stage that it was found on
    facts: SequenceFacts
    axes: Axes
    images: Mapping[int, str]  # by frame, one image's checksum; an export has none, since it may have been edited

    def is_from_footage_on(self, stage_from_calibration: Similarity) -> bool:
        own, other = (each.apply(np.eye(4, 3)) for each in (self.facts.stage_from_calibration, stage_from_calibration))
        return bool(self.images) and np.allclose(own, other, atol=1e-6)


def file_from_stage(facts: SequenceFacts, axes: Axes) -> Similarity:
    """In metres, whatever the calibration's unit."""
    transform = facts.export_from_stage(axes)
    return Similarity(1 / transform.scale) @ transform


def _by_name(values: NDArray, digits: int, names: Sequence[str] = NAMES) -> dict[str, Any]:
    return dict(zip(names, (values.astype(float).round(digits) + 0.0).tolist(), strict=True))


def _described(pose: Pose) -> dict[str, Any]:
    arrays = {"joints": (pose.positions, 5), "rotations": (pose.quats_wxyz, 6), "confidence": (pose.confidence, 2)}
    face = {} if pose.expression is None else {"expression": _by_name(pose.expression, 3, EXPRESSION_NAMES)}
    return {"id": pose.id} | {key: _by_name(*each) for key, each in arrays.items()} | face


def skeleton_json(motion: Motion, facts: SequenceFacts, axes: Axes, images: Mapping[int, str]) -> str:
    motion, stage = moved_motion(motion, file_from_stage(facts, axes)), facts.stage_from_calibration
    rests = {pose.id: pose.rest for poses in motion.values() for pose in poses}
    fields = {
        "version": VERSION,
        "name": facts.name,
        "fps": facts.fps,
        "start_timecode": facts.start_timecode,
        "axes": axes,
        "units": "metres",
        "stage_from_calibration": {name: np.asarray(value).tolist() for name, value in vars(stage).items()},
        "image_checksums": images,
        "hierarchy": [joint._asdict() for joint in JOINTS],
        "performers": [{"id": id, "rest": _by_name(rests[id], 5)} for id in sorted(rests)],
        "frames": {str(frame): list(map(_described, poses)) for frame, poses in motion.items()},
    }
    return json.dumps(fields, separators=(",", ":"))


def write_skeleton_json(
    path: Path, motion: Motion, facts: SequenceFacts, axes: Axes, images: Mapping[int, str]
) -> None:
    path.write_text(skeleton_json(motion, facts, axes, images), encoding="utf-8")


def player_json(motion: Motion) -> str:
    """The part that the web player draws, to the millimetre."""
    frames = {
        frame: [
            {"id": p.id, "joints": _by_name(p.positions, 3), "confidence": _by_name(p.confidence, 1)} for p in poses
        ]
        for frame, poses in motion.items()
    }
    return json.dumps({"hierarchy": [joint._asdict() for joint in JOINTS], "frames": frames}, separators=(",", ":"))


def _array(by_name: Mapping[str, Any], *shape: int) -> NDArray:
    values = np.array([by_name[name] for name in NAMES], float).reshape(len(NAMES), *shape)
    if not np.isfinite(values).all() or (shape == (4,) and not values.any(1).all()):
        raise ValueError
    return values


def _expression(by_name: Mapping[str, Any] | None) -> NDArray | None:
    """What is not named is 0, and what we do not know is left out: other programs write all of ARKit's 52."""
    if by_name is None:
        return None
    values = {name.lower(): value for name, value in by_name.items()}
    return np.asarray_chkfinite([float(values.get(name.lower(), 0)) for name in EXPRESSION_NAMES]).clip(LOWEST, HIGHEST)


def _poses(described: Sequence[Any], rests: Mapping[int, NDArray]) -> list[Pose]:
    return [
        Pose(
            int(each["id"]),
            rests[each["id"]],
            _array(each["joints"], 3)[0],
            _array(each["rotations"], 4),
            _array(each["confidence"]),
            _expression(each.get("expression")),
        )
        for each in described
    ]


def read_skeleton_json(path: Path) -> StoredSkeleton:
    try:
        fields = json.loads(path.read_bytes())
        if fields["version"] != VERSION:
            raise UserError(f"{path} is not a version {VERSION} skeleton: upgrade volucap-gs.")
        scale, rotation, translation = (fields["stage_from_calibration"][name] for name in vars(Similarity()))
        stage = Similarity(
            float(scale), np.reshape(rotation, (3, 3)).astype(float), np.reshape(translation, 3).astype(float)
        )
        facts = SequenceFacts(str(fields["name"]), float(fields["fps"]), fields["start_timecode"], stage)
        if not 0 < facts.fps < np.inf:
            raise UserError(f"{path} has an fps of {facts.fps}: it must be a number above 0.")
        rests = {each["id"]: _array(each["rest"], 3) for each in fields["performers"]}
        motion = {int(frame): _poses(described, rests) for frame, described in fields["frames"].items()}
        axes, images = Axes(fields["axes"]), {int(frame): each for frame, each in fields["image_checksums"].items()}
        motion = dict(sorted(motion.items()))
        return StoredSkeleton(moved_motion(motion, file_from_stage(facts, axes).inverse()), facts, axes, images)
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is no skeleton's JSON: {error}.") from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError, ZeroDivisionError, RecursionError):
        raise UserError(f"{path} is missing, or is no skeleton's JSON: make one with `volucap-gs skeleton`.") from None
