"""Reads any BVH."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from volucap_gs.core.errors import UserError
from volucap_gs.io.skeletons.animation import (
    Animation,
    accumulate_transforms,
    check_counts,
    check_file_size,
    check_finite,
    usual_rate,
)
from volucap_gs.scene.sequence import SequenceFacts

_MAX_HEADER = 2_000_000  # characters
# A name runs to the end of its line, because 3ds Max puts spaces in them.
_TOKEN = re.compile(r"(?:ROOT|JOINT)[ \t]+[^\n{]*|[{}]|[^\s{}]+", re.IGNORECASE)
_MOTION = re.compile(r"\bMOTION\s+Frames\s*:\s*(\d{1,18})\s+Frame\s+Time\s*:\s*(\S+)", re.IGNORECASE)
_TIMECODE = re.compile(r"Timecode_(\d+)_(\d\d)_(\d\d)_(\d+)")
_CHANNELS = [axis + kind for kind in ("position", "rotation", "scale") for axis in "xyz"]


@dataclass
class _Joint:
    name: str
    parent: int
    offset: NDArray = field(default_factory=lambda: np.zeros(3))
    channels: list[str] = field(default_factory=list)


def read_bvh(path: Path) -> Animation:
    check_file_size(path)
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        if not (motion := _MOTION.search(text, 0, _MAX_HEADER)):
            raise ValueError
        joints, count, seconds = _hierarchy(text[: motion.start()]), int(motion[1]), float(motion[2])
    except (ValueError, IndexError, StopIteration):
        raise UserError(f"{path} is no BVH, or its header is damaged: export it again as BVH.") from None
    if not 1e-4 <= seconds <= 10:
        raise UserError(f"{path} has a Frame Time of {motion[2]}: give the seconds of one frame, such as 0.033333.")
    lines = [line for line in text[motion.end() :].split("\n") if line.strip()]
    check_counts(path, len(lines), len(joints))
    widths = [len(joint.channels) for joint in joints]
    values = _values(path, lines, count, sum(widths))
    check_finite(path, values, np.array([joint.offset for joint in joints]))

    rest, frames = np.tile(np.eye(4), (len(joints), 1, 1)), np.tile(np.eye(4), (len(values), len(joints), 1, 1))
    for index, (joint, columns) in enumerate(zip(joints, np.split(values, np.cumsum(widths)[:-1], 1), strict=True)):
        rest[index, :3, 3] = joint.offset
        frames[:, index, :3, :3], frames[:, index, :3, 3] = _rotations(joint, columns), _positions(joint, columns)
    names, parents = [joint.name for joint in joints], [joint.parent for joint in joints]
    timecode = next((":".join(match.groups()) for match in map(_TIMECODE.fullmatch, names) if match), None)
    facts = SequenceFacts(path.stem, usual_rate(1 / seconds), timecode)
    rest, frames = (accumulate_transforms(each, parents) for each in (rest, frames))
    return Animation(names, parents, rest, frames, facts)


def _hierarchy(text: str) -> list[_Joint]:
    """Without the End Sites, which have neither a name nor channels."""
    joints, tokens = list[_Joint](), iter(_TOKEN.findall(text))
    stack: list[tuple[int, _Joint]] = []
    for token in tokens:
        keyword, *name = token.split(maxsplit=1)
        match keyword.upper():
            case "ROOT" | "JOINT":
                joints.append(_Joint(name[0].strip(), stack[-1][0] if stack else -1))
                stack.append((len(joints) - 1, joints[-1]))
            case "END":
                stack.append((stack[-1][0], _Joint("", -1)))
            case "OFFSET":
                stack[-1][1].offset = np.array([float(next(tokens)) for _ in range(3)])
            case "CHANNELS":
                stack[-1][1].channels = [next(tokens).lower() for _ in range(int(next(tokens)))]
            case "}":
                stack.pop()
    channels = {channel for joint in joints for channel in joint.channels}
    if stack or not channels or not channels.issubset(_CHANNELS):
        raise ValueError
    return joints


def _values(path: Path, lines: list[str], count: int, width: int) -> NDArray:
    if not lines:
        raise UserError(f"{path} has no frames: export it again with its animation.")
    if len(lines) < count:
        raise UserError(f"{path} ends after {len(lines)} of its {count} frames: copy or export it again.")
    values = np.empty((len(lines), width))
    for frame, line in enumerate(lines):
        try:
            values[frame] = np.array(line.split(maxsplit=width), float).reshape(width)
        except ValueError:
            raise UserError(
                f"Frame {frame + 1} of {path} is not {width} numbers, one for each channel: copy or export it again."
            ) from None
    return values


def _rotations(joint: _Joint, columns: NDArray) -> NDArray:
    """The channels are intrinsic rotations, in the order listed."""
    rotations = np.eye(3)
    for channel, degrees in zip(joint.channels, columns.T, strict=True):
        if channel.endswith("rotation"):
            rotations = rotations @ Rotation.from_euler(channel[0], degrees[:, None], degrees=True).as_matrix()
    return rotations


def _positions(joint: _Joint, columns: NDArray) -> NDArray:
    positions, added = np.tile(joint.offset, (len(columns), 1)), np.tile(joint.offset, (len(columns), 1))
    for channel, values in zip(joint.channels, columns.T, strict=True):
        if channel.endswith("position"):
            positions[:, "xyz".index(channel[0])] = values
            added[:, "xyz".index(channel[0])] += values
    # Most writers mean a position to replace the offset. Those that mean it to be added write about 0 for a bone.
    is_added = joint.parent >= 0 and np.median(np.linalg.norm(positions, axis=1)) < 0.1 * np.linalg.norm(joint.offset)
    return added if is_added else positions
