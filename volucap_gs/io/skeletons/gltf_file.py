"""A .glb or .gltf file: its JSON, and the numbers in its buffers."""

import base64
import json
import struct
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.errors import UserError
from volucap_gs.io.skeletons.animation import MAX_FRAMES, check_counts, check_file_size, check_finite

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}


class GltfFile:
    """A malformed file raises ValueError, LookupError, TypeError, AttributeError or struct.error."""

    def __init__(self, path: Path) -> None:
        check_file_size(path)
        self.path, self._buffers = path, dict[int, memoryview]()
        text = data = path.read_bytes()
        self._binary_chunk = memoryview(b"")
        if data.startswith(b"glTF"):
            _, total, length = struct.unpack_from("<III", data, 4)
            if total > len(data):
                raise UserError(f"{path} ends after {len(data):,} of its {total:,} bytes: copy or export it again.")
            text, self._binary_chunk = data[20 : 20 + length], memoryview(data)[28 + length :]
        self.document: dict[str, Any] = json.loads(text)
        if not str(self.document["asset"]["version"]).startswith("2"):
            raise UserError(f"{path} is not glTF 2.0: export it again in that version.")

    def accessor(self, index: int) -> NDArray:
        """[count, components], as floats."""
        accessor = self.document["accessors"][index]
        count, width, kind = accessor["count"], _WIDTHS[accessor["type"]], _COMPONENTS[accessor["componentType"]]
        if count > 3 * MAX_FRAMES:  # a cubic spline has three values a key
            check_counts(self.path, count, 1)
        values = self._array(accessor, count, width, kind) if "bufferView" in accessor else np.zeros((count, width))
        if sparse := accessor.get("sparse"):
            rows = self._array(sparse["indices"], sparse["count"], 1, _COMPONENTS[sparse["indices"]["componentType"]])
            values[rows[:, 0].astype(int)] = self._array(sparse["values"], sparse["count"], width, kind)
        check_finite(self.path, values)
        return np.maximum(values / np.iinfo(kind).max, -1) if accessor.get("normalized") else values

    def _array(self, place: Mapping[str, Any], count: int, width: int, kind: str) -> NDArray:
        view, size = self.document["bufferViews"][place["bufferView"]], np.dtype(kind).itemsize
        if any("meshopt" in name for name in view.get("extensions", ())):
            raise UserError(f"{self.path} is compressed with meshopt: export it again without compression.")
        data = self._buffer(view["buffer"])[view.get("byteOffset", 0) :][: view["byteLength"]]
        offset, stride = place.get("byteOffset", 0), view.get("byteStride", width * size)
        if offset < 0 or stride < width * size or offset + (count - 1) * stride + width * size > len(data):
            raise ValueError
        return np.ndarray((count, width), kind, data, offset, (stride, size)).astype(float)

    def _buffer(self, index: int) -> memoryview:
        if index not in self._buffers:
            uri = self.document["buffers"][index].get("uri")
            self._buffers[index] = self._binary_chunk if uri is None else memoryview(self._read(uri))
        return self._buffers[index]

    def _read(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        name, folder = PureWindowsPath(unquote(uri)), self.path.parent.resolve()
        file = folder.joinpath(*name.parts)
        # The name is judged first, because resolving a network path would contact its server.
        if name.anchor or ":" in str(name) or not file.resolve().is_relative_to(folder):
            raise UserError(f"{self.path} keeps its data outside its folder, in {uri[:200]!r}: export it as one .glb.")
        if not file.is_file():
            raise UserError(f"{self.path} needs {file}, which is missing: copy it too, or export one .glb.")
        check_file_size(file)
        return file.read_bytes()
