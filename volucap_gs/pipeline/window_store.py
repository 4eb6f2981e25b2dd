"""A run's finished windows, and the checkpoint of the one in training."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from volucap_gs.config.settings import Settings
from volucap_gs.deformation.checkpoint import (
    Checkpoint,
    WindowState,
    read_checkpoint,
    read_window_state,
    write_checkpoint,
)
from volucap_gs.pipeline.run import Run


def token_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class WindowStore:
    """A window is named by the frames that were planned for it."""

    def __init__(self, run: Run) -> None:
        self._run, self._folder = run, run.folder
        self._checkpoint = run.folder.windows_folder / "checkpoint.safetensors"

    def key(self, frames: Sequence[int], ceiling: int) -> str:
        plan, images = self._run.plan, [(frame, self._run.fingerprints[frame]) for frame in frames]
        settings = Settings(**plan.settings).model_dump(mode="json", exclude_defaults=True)
        return token_of(json.dumps([settings, plan.gpu_schedule, plan.held_out, ceiling, images]).encode())

    def _path(self, frames: Sequence[int], suffix: str) -> Path:
        return self._folder.windows_folder / f"{frames[0]:06d}-{frames[-1]:06d}{suffix}"

    def read(self, frames: Sequence[int]) -> bytes:
        return self._path(frames, ".safetensors").read_bytes()

    def finished(self, frames: Sequence[int], key: str) -> WindowState | None:
        try:
            standing = read_window_state(self._path(frames, ".json").read_bytes(), key)
            return standing if standing and standing.token == token_of(self.read(frames)) else None
        except FileNotFoundError:
            return None

    def finish(self, frames: Sequence[int], standing: WindowState, blob: bytes) -> WindowState:
        standing = standing.model_copy(update={"token": token_of(blob)})
        with self._folder.publish(self._path(frames, ".safetensors")) as draft:
            self._folder.deformation_path.unlink(missing_ok=True)  # it would no longer show the run's frames
            draft.write_bytes(blob)
        self._folder.write_text(self._path(frames, ".json"), standing.model_dump_json(indent=2))
        if self.checkpoint(standing.key):
            self._checkpoint.unlink()
        return standing

    def checkpoint(self, key: str) -> Checkpoint | None:
        return read_checkpoint(self._checkpoint, key)

    def save(self, checkpoint: Checkpoint) -> None:
        with self._folder.publish(self._checkpoint) as draft:
            write_checkpoint(draft, checkpoint)

    def keep_only(self, windows: Sequence[Sequence[int]]) -> None:
        wanted = {self._path(frames, "").name for frames in windows}
        for path in self._folder.windows_folder.glob("[0-9]*-[0-9]*.*"):
            if path.stem not in wanted:
                path.unlink()
