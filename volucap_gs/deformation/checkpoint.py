"""A window in training, saved so that a stopped run goes on from there."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel

from volucap_gs.runs.records import CameraCorrection

VERSION = 1


class WindowState(BaseModel):
    """How far a window has come."""

    version: int = VERSION
    key: str  # of the settings and the images that it was trained on
    canonical: int | None = None  # the frame that was warmed up, once one is
    size: float = 1.0  # the subject's
    thinnest: float = 0.0
    frames: list[int] = []  # those that could be read, once all are tracked
    filled: list[int] = []  # and those that show a subject
    step: int = 0  # of the joint training
    steps: int = 0  # of all kinds that render
    seconds: float = 0.0
    corrections: dict[str, CameraCorrection] = {}  # the take's, which no frame's record may hold yet
    token: str = ""  # names the finished window's very bytes


class Checkpoint(NamedTuple):
    standing: WindowState
    arrays: dict[str, NDArray]  # the warmed-up splats, or later the whole model's state


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    arrays = {name: np.ascontiguousarray(values) for name, values in checkpoint.arrays.items()}
    standing = np.frombuffer(checkpoint.standing.model_dump_json().encode(), np.uint8)
    path.write_bytes(safetensors.numpy.save(arrays | {"standing": standing}))


def read_window_state(text: bytes, key: str) -> WindowState | None:
    """None if it is damaged, or of another version or other work."""
    try:
        standing = WindowState.model_validate_json(text)
    except ValueError:
        return None
    return standing if (standing.version, standing.key) == (VERSION, key) else None


def read_checkpoint(path: Path, key: str) -> Checkpoint | None:
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
        standing = read_window_state(arrays.pop("standing").tobytes(), key)
    except (FileNotFoundError, safetensors.SafetensorError, KeyError):
        return None
    return Checkpoint(standing, arrays) if standing else None
