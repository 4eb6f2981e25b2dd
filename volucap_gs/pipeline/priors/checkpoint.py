"""A network's training on disk, so that `prior train` resumes. Losing it costs only time."""

import json
from pathlib import Path

from volucap_gs.core.checksums import checksum
from volucap_gs.core.errors import UserError
from volucap_gs.core.publish import atomic_write
from volucap_gs.io.array_file import read_arrays, write_arrays
from volucap_gs.prior.optimizer import TrainedWeights
from volucap_gs.train.callbacks import Callback

INTERVAL = 250  # steps
_VERSION = 1


class NetworkCheckpoint(Callback):
    def __init__(self, folder: Path, inputs: object, weights: TrainedWeights, steps: int) -> None:
        """`inputs` are all that the result depends on, in a form that JSON can hold."""
        self._path = folder / f"{checksum(json.dumps([_VERSION, inputs]).encode())}.safetensors"
        self._weights, self._steps = weights, steps

    def resume(self) -> range:
        """The steps that are left."""
        try:
            arrays, notes = read_arrays(self._path)
        except (OSError, ValueError):
            return range(self._steps)
        self._weights.parameters.restore(arrays)
        return range(int(notes["done"]), self._steps)

    def after_step(self, step: int, progress: float) -> None:
        if (done := step + 1) % INTERVAL == 0 or done == self._steps:
            if not all(each.isfinite().all() for each in self._weights.values()):
                raise UserError(f"Training diverged by step {done:,}: run it again with another --seed.")
            with atomic_write(self._path, self._path.parent) as temp:
                write_arrays(temp, self._weights.parameters.state(), done=str(done))

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
