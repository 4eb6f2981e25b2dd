"""Writes binary glTF 2.0, which is Y up and in metres like the stage."""

import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volucap_gs.scene.mesh import Mesh
from volucap_gs.scene.sequence import SequenceFacts

VERTICES, INDICES = 34962, 34963  # a buffer view's target
_COMPONENT_TYPES = {"uint8": 5121, "uint16": 5123, "uint32": 5125, "float32": 5126}
_ELEMENT_TYPES = {(): "SCALAR", (3,): "VEC3", (4,): "VEC4", (4, 4): "MAT4"}


class Glb:
    def __init__(self, facts: SequenceFacts) -> None:
        extras = {"fps": facts.fps, "startTimecode": facts.start_timecode}
        self._document: dict[str, Any] = {"asset": {"version": "2.0", "generator": "volucap-gs", "extras": extras}}
        self._data = bytearray()

    def add(self, kind: str, **fields: Any) -> int:
        """Appends to one of the document's lists, and returns the index there."""
        self._document.setdefault(kind, []).append(fields)
        return len(self._document[kind]) - 1

    def accessor(self, values: NDArray, target: int | None = None) -> int:
        values = values.astype("<f4") if values.dtype.kind == "f" else values
        more = {"target": target} if target else {}
        view = self.add("bufferViews", buffer=0, byteOffset=len(self._data), byteLength=values.nbytes, **more)
        self._data += values.tobytes() + bytes(-values.nbytes % 4)
        columns = values.reshape(len(values), -1)
        kinds = {"componentType": _COMPONENT_TYPES[values.dtype.name], "type": _ELEMENT_TYPES[values.shape[1:]]}
        bounds = {"min": columns.min(0).tolist(), "max": columns.max(0).tolist()}
        return self.add("accessors", bufferView=view, count=len(values), **kinds, **bounds)

    def animate(self, name: str, channels: list[tuple[int, str, NDArray, NDArray]], interpolation: str) -> None:
        """A channel is a node, the property that changes, the seconds of its keys, and their values."""
        samplers = [
            {"input": self.accessor(seconds), "output": self.accessor(values), "interpolation": interpolation}
            for _, _, seconds, values in channels
        ]
        targets = [{"sampler": at, "target": {"node": each[0], "path": each[1]}} for at, each in enumerate(channels)]
        self.add("animations", name=name, samplers=samplers, channels=targets)

    def write(self, path: Path, root: int) -> None:
        document = self._document | {"scene": 0, "scenes": [{"nodes": [root]}]}
        document |= {"buffers": [{"byteLength": len(self._data)}]} if self._data else {}
        text = json.dumps(document, separators=(",", ":")).encode()
        chunks: dict[bytes, bytes | bytearray] = {b"JSON": text + b" " * (-len(text) % 4), b"BIN\0": self._data}
        body = b"".join(struct.pack("<I4s", len(data), kind) + data for kind, data in chunks.items() if data)
        path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body)


def write_mesh_sequence(path: Path, meshes: Mapping[int, Mesh], facts: SequenceFacts) -> None:
    """By frame. glTF cannot animate topology, so each frame is a node that is scaled to nothing outside its time."""
    glb, numbers, channels = Glb(facts), list(meshes), []
    seconds = (np.array([*numbers, numbers[-1] + 1]) - numbers[0]) / facts.fps
    for index, (number, (vertices, triangles)) in enumerate(meshes.items()):
        if not len(triangles):
            continue
        indices = glb.accessor(triangles.astype("<u2" if len(vertices) < 2**16 - 1 else "<u4").ravel(), INDICES)
        mesh = glb.add(
            "meshes", primitives=[{"attributes": {"POSITION": glb.accessor(vertices, VERTICES)}, "indices": indices}]
        )
        node = glb.add("nodes", name=f"frame_{number:06d}", mesh=mesh, scale=[int(index == 0)] * 3)
        keys = sorted({0, index, index + 1})
        is_shown = [key == index or (key == index + 1 == len(numbers)) for key in keys]  # the last frame holds
        channels.append((node, "scale", seconds[keys], np.outer(is_shown, np.ones(3))))
    children = {"children": [node for node, *_ in channels]} if channels else {}
    if len(numbers) > 1 and channels:
        glb.animate(facts.name, channels, "STEP")
    glb.write(path, glb.add("nodes", name=facts.name, **children))
