"""Each frame's observations on disk, so that the command resumes. Losing them costs only time."""

import json
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np

from volucap_gs.config.settings import InputSettings, Settings
from volucap_gs.core.checksums import ChecksumCache, checksum
from volucap_gs.core.publish import atomic_write
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.io.array_file import read_arrays, write_arrays
from volucap_gs.runs.inputs import Kind, TakeInputs
from volucap_gs.skeleton.contours import Contours
from volucap_gs.skeleton.detection import Detection
from volucap_gs.skeleton.landmarks import COUNT
from volucap_gs.skeleton.observations import Observations

_VERSION = 2
_MISSING, _FACE = "missing ", "face "


class ObservationCache:
    def __init__(self, folder: Path, dataset: Dataset, settings: Settings) -> None:
        self._folder, self._checksums = folder, ChecksumCache(folder / "checksums.json")
        self._inputs, stage = TakeInputs(dataset.take, True, self._checksums), dataset.stage.from_calibration
        chosen = settings.model_dump_json(include={*InputSettings.model_fields, "res"})
        self._shared = (
            _VERSION,
            chosen,
            [each.name for each in dataset.cameras],
            stage.apply(np.eye(4, 3)).round(6).tolist(),
        )

    def fingerprint(self, frame: int) -> str:
        return checksum(json.dumps([self._shared, self._inputs.fingerprint(frame)]).encode())

    def image_checksum(self, frame: int) -> str:
        """Of one of the frame's images."""
        checksums = self._inputs.of(frame)
        return next(filter(None, (checksums.get(Kind.IMAGE.role(name)) for name in self._inputs.take.shots[frame])), "")

    def _path(self, frame: int) -> Path:
        return self._folder / f"{frame:06d}.safetensors"

    def read(self, frame: int) -> Observations | None:
        """None unless it is whole, and of the frame's present inputs."""
        with suppress(OSError, KeyError, ValueError):
            arrays, notes = read_arrays(self._path(frame))
            if notes["fingerprint"] == self.fingerprint(frame):
                faces = (arrays.get(f"{_FACE}{index}") for index in count())
                people = list(map(Detection, arrays["points"], arrays["confidence"], faces))
                missing = {
                    name.removeprefix(_MISSING): each for name, each in arrays.items() if name.startswith(_MISSING)
                }
                contours = Contours(*(arrays[name] for name in Contours._fields))
                return Observations(people, contours, missing, json.loads(notes["warnings"]))
        return None

    def write(self, frame: int, fingerprint: str, seen: Observations) -> None:
        arrays = seen.contours._asdict() | {_MISSING + name: each for name, each in seen.missing.items()}
        arrays["points"] = np.reshape([each.points for each in seen.people], (-1, COUNT, 3))
        arrays["confidence"] = np.reshape([each.confidence for each in seen.people], (-1, COUNT))
        arrays |= {f"{_FACE}{index}": each.face for index, each in enumerate(seen.people) if each.face is not None}
        with atomic_write(self._path(frame), self._folder) as temp:
            write_arrays(temp, arrays, fingerprint=fingerprint, warnings=json.dumps(seen.warnings))
        self._checksums.save(self._folder)
