"""Named arrays in a safetensors file, with a checksum."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from volucap_gs.core.checksums import checksum
from volucap_gs.core.errors import require_known_version

Header = TypeVar("Header", bound=BaseModel)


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


def write_with_header(path: Path, arrays: Mapping[str, NDArray], header: BaseModel) -> None:
    """The header's JSON is one of the arrays, so that the checksum covers it."""
    write_arrays(path, {**arrays, "header": np.frombuffer(header.model_dump_json().encode(), np.uint8)})


def read_with_header(path: Path, kind: type[Header], newest: int) -> tuple[dict[str, NDArray], Header]:
    """A later version is refused by name. Damage raises KeyError, TypeError, ValueError or RecursionError."""
    arrays, _ = read_arrays(path)
    stored = json.loads(arrays["header"].tobytes())
    require_known_version(path, stored["version"], newest)
    return arrays, kind.model_validate(stored)
