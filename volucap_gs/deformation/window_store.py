"""A run's finished windows, and the checkpoint of the one in training."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel

from volucap_gs.config.settings import Settings
from volucap_gs.core.errors import UserError
from volucap_gs.core.manifest import Ownership, set_aside
from volucap_gs.deformation.model_file import ModelSequence
from volucap_gs.runs.records import CameraCorrection
from volucap_gs.runs.store import RunStore

VERSION = 1


class WindowState(BaseModel):
    """A window's training progress."""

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
    token: str = ""  # the hash of the finished window's file


class Checkpoint(NamedTuple):
    state: WindowState
    arrays: dict[str, NDArray]  # the warmed-up splats, or later the whole model's state


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    arrays = {name: np.ascontiguousarray(values) for name, values in checkpoint.arrays.items()}
    state = np.frombuffer(checkpoint.state.model_dump_json().encode(), np.uint8)
    path.write_bytes(safetensors.numpy.save(arrays | {"standing": state}))


def read_window_state(text: bytes, key: str) -> WindowState | None:
    """None if it is damaged, or of another version or other work."""
    try:
        state = WindowState.model_validate_json(text)
    except ValueError:
        return None
    return state if (state.version, state.key) == (VERSION, key) else None


def read_checkpoint(path: Path, key: str) -> Checkpoint | None:
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
        state = read_window_state(arrays.pop("standing").tobytes(), key)
    except (FileNotFoundError, safetensors.SafetensorError, KeyError):
        return None
    return Checkpoint(state, arrays) if state else None


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class WindowStore:
    """A window is named by the frames that were planned for it."""

    def __init__(self, store: RunStore) -> None:
        self._store, self._folder = store, store.folder
        self._checkpoint = store.folder.windows_folder / "checkpoint.safetensors"
        self._recovered: dict[tuple[int, ...], tuple[WindowState, bytes]] = {}  # until `save_recovered`

    def key(self, frames: Sequence[int], max_splats: int) -> str:
        plan, images = self._store.plan, [(frame, self._store.fingerprint(frame)) for frame in frames]
        settings = Settings(**plan.settings).model_dump(mode="json", exclude_defaults=True)
        return digest(json.dumps([settings, plan.gpu_schedule, plan.held_out, max_splats, images]).encode())

    def _path(self, frames: Sequence[int], suffix: str) -> Path:
        return self._folder.windows_folder / f"{frames[0]:06d}-{frames[-1]:06d}{suffix}"

    def read(self, frames: Sequence[int]) -> bytes:
        recovered = self._recovered.get(tuple(frames))
        return recovered[1] if recovered else self._path(frames, ".safetensors").read_bytes()

    def finished(self, frames: Sequence[int], key: str) -> WindowState | None:
        try:
            state = read_window_state(self._path(frames, ".json").read_bytes(), key)
            return state if state and state.token == digest(self.read(frames)) else None
        except FileNotFoundError:
            return None

    def recovered(self, frames: Sequence[int], key: str) -> WindowState | None:
        """A window whose own files are damaged, from the model. That is removed whenever a window changes."""
        store, path = self._store, self._folder.deformation_path
        with suppress(UserError, OSError, ValueError):
            if all(map(store.finished.stands, frames)) and self._folder.manifest().ownership(path) is Ownership.OURS:
                model = ModelSequence(path)
                blob, records = model.packed_window(model.windows.index(list(frames))), map(store.records.get, frames)
                steps = max(record.steps for record in records if record)
                state = WindowState(key=key, frames=list(frames), steps=steps, token=digest(blob))
                self._recovered[tuple(frames)] = state, blob
                return state
        return None

    def save_recovered(self) -> None:
        while self._recovered:
            frames, (state, blob) = self._recovered.popitem()
            self._write(frames, state, blob)

    def _write(self, frames: Sequence[int], state: WindowState, blob: bytes) -> None:
        with self._folder.publish(self._path(frames, ".safetensors")) as temp:
            temp.write_bytes(blob)
        self._folder.write_text(self._path(frames, ".json"), state.model_dump_json(indent=2))

    def finish(self, frames: Sequence[int], state: WindowState, blob: bytes) -> WindowState:
        state, folder = state.model_copy(update={"token": digest(blob)}), self._folder
        folder.require_ticket()
        for edited in folder.manifest().remove([folder.deformation_path], folder.scratch):  # it is out of date now
            set_aside(edited, folder.path)
        self._write(frames, state, blob)
        if self.checkpoint(state.key):
            self._checkpoint.unlink()
        return state

    def checkpoint(self, key: str) -> Checkpoint | None:
        return read_checkpoint(self._checkpoint, key)

    def save(self, checkpoint: Checkpoint) -> None:
        with self._folder.publish(self._checkpoint) as temp:
            write_checkpoint(temp, checkpoint)

    def keep_only(self, windows: Sequence[Sequence[int]]) -> None:
        wanted = {self._path(frames, "").name for frames in windows}
        for path in self._folder.windows_folder.glob("[0-9]*-[0-9]*.*"):
            if path.stem not in wanted:
                path.unlink()
