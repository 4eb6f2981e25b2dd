"""SAM's masks of a finished frame. The report needs them, and they take too long to make again."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
import zstandard

from volucap_gs.masks.matte import Matte

VERSION = 1


def write_mattes(path: Path, mattes: Mapping[str, Matte]) -> None:
    arrays = {f"{name}/packed": np.frombuffer(matte.packed, np.uint8) for name, matte in mattes.items()}
    arrays |= {f"{name}/shape": np.array(matte.shape) for name, matte in mattes.items()}
    path.write_bytes(safetensors.numpy.save(arrays | {"version": np.array([VERSION])}))


def read_mattes(path: Path) -> dict[str, Matte]:
    """None of them if the file is missing or damaged."""
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
        names = [key.removesuffix("/packed") for key in arrays if key.endswith("/packed")]
        levels = {
            name: np.frombuffer(zstandard.decompress(arrays[f"{name}/packed"].tobytes()), np.uint8) for name in names
        }
        return {name: Matte.of(each.reshape(arrays[f"{name}/shape"])) for name, each in levels.items()}
    except (OSError, KeyError, ValueError, safetensors.SafetensorError, zstandard.ZstdError):
        return {}
