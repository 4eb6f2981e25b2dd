"""An unfinished avatar's training on disk, so that the command resumes. Losing it costs only time."""

import json
from pathlib import Path

from volucap_gs.avatar.training.trainer import AvatarTrainer
from volucap_gs.core.checksums import checksum
from volucap_gs.core.publish import atomic_write
from volucap_gs.io.array_file import read_arrays, write_arrays
from volucap_gs.pipeline.avatars.evaluation import Scores

_VERSION = 1


class Checkpoint:
    def __init__(self, folder: Path, inputs: object) -> None:
        """`inputs` are all that the result depends on, in a form that JSON can hold."""
        self._path = folder / f"{checksum(json.dumps([_VERSION, inputs]).encode())}.safetensors"
        self.scores: dict[str, Scores] = {}  # by finished stage

    def resume(self, trainer: AvatarTrainer, stages: int) -> bool:
        """Unless there is none that is whole, or it has gone beyond these stages."""
        try:
            arrays, notes = read_arrays(self._path)
            scores = {name: Scores(*each) for name, each in json.loads(notes["scores"]).items()}
        except (OSError, KeyError, ValueError):
            return False
        if arrays["position"].tolist() > [stages, 0]:
            return False
        trainer.restore(arrays)
        self.scores = scores
        return True

    def save(self, trainer: AvatarTrainer) -> None:
        with atomic_write(self._path, self._path.parent) as temp:
            write_arrays(temp, trainer.state(), scores=json.dumps(self.scores))

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
