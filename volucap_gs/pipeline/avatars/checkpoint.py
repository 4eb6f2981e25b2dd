"""An unfinished avatar's training on disk, so that the command resumes. Losing it costs only time."""

import json
from pathlib import Path

from numpy.typing import NDArray

from volucap_gs.avatar.training.trainer import STAGES, AvatarTrainer
from volucap_gs.core.checksums import checksum
from volucap_gs.core.publish import atomic_write
from volucap_gs.io.array_file import read_arrays, write_arrays
from volucap_gs.pipeline.avatars.evaluation import Scores

_VERSION = 2


class Checkpoint:
    """Each stage has its own file, so that a coarse build and a full one share the first."""

    def __init__(self, folder: Path, inputs: object) -> None:
        """`inputs` are all that the result depends on, in a form that JSON can hold."""
        key = checksum(json.dumps([_VERSION, inputs]).encode())
        self._paths = [folder / f"{key}-{stage.name}.safetensors" for stage in STAGES]
        self.scores: dict[str, Scores] = {}  # by finished stage

    def latest(self, stages: int) -> dict[str, NDArray] | None:
        """The trainer's state, from the latest of these stages whose file is whole."""
        for path in reversed(self._paths[:stages]):
            try:
                arrays, notes = read_arrays(path)
                self.scores = {name: Scores(*each) for name, each in json.loads(notes["scores"]).items()}
            except (OSError, KeyError, ValueError):
                continue
            return arrays
        return None

    def save(self, trainer: AvatarTrainer, stage: int) -> None:
        with atomic_write(path := self._paths[stage], path.parent) as temp:
            write_arrays(temp, trainer.state(), scores=json.dumps(self.scores))

    def remove(self) -> None:
        for path in self._paths:
            path.unlink(missing_ok=True)
