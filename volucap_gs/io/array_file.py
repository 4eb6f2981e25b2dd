"""Named arrays in a safetensors file, with a checksum."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from volucap_gs.core.checksums import checksum


def _checksum(arrays: Mapping[str, NDArray]) -> str:
    return checksum(b"".join(arrays[name].tobytes() for name in sorted(arrays)))


def write_arrays(path: Path, arrays: Mapping[str, NDArray], **notes: str) -> None:
    arrays = {name: np.ascontiguousarray(each) for name, each in arrays.items()}
    path.write_bytes(safetensors.numpy.save(arrays, notes | {"checksum": _checksum(arrays)}))


def read_arrays(path: Path) -> tuple[dict[str, NDArray], dict[str, str]]:
    """And the notes. Raises ValueError if the file is damaged."""
    try:
        with safe_open(path, "numpy") as file:
            notes, arrays = file.metadata() or {}, {name: file.get_tensor(name) for name in sorted(file.keys())}
    except (SafetensorError, TypeError, AttributeError) as error:  # the last two for a type that NumPy lacks
        raise ValueError(error) from None
    if notes.get("checksum") != _checksum(arrays):
        raise ValueError("the checksum is wrong")
    return arrays, notes
