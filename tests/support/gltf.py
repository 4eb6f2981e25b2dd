"""Reads a .glb, and checks it with Khronos's validator."""

import json
import struct

import numpy as np

from tests.support.player import node

VALIDATE = """require('gltf-validator').validateBytes(new Uint8Array(require('fs').readFileSync(process.argv[1])))
.then(({issues}) => {
  if (issues.numErrors + issues.numWarnings) { console.error(issues.messages); process.exit(1) }
})"""


def validate_glb(path):
    node("-e", VALIDATE, path)


def read_glb(path):
    """The document, and a function from an accessor's index to its values."""
    data = path.read_bytes()
    (length,) = struct.unpack_from("<I", data, 12)
    document = json.loads(data[20 : 20 + length])

    def values(index):
        accessor = document["accessors"][index]
        view = document["bufferViews"][accessor["bufferView"]]
        kind = {5121: "u1", 5123: "<u2", 5125: "<u4", 5126: "<f4"}[accessor["componentType"]]
        part = data[28 + length + view["byteOffset"] :][: view["byteLength"]]
        return np.frombuffer(part, kind).reshape(accessor["count"], -1)

    return document, values


def shown_meshes(path, seconds):
    """The vertices and triangles of each node that is not scaled to nothing."""
    (document, values), meshes = read_glb(path), []
    animation = document["animations"][0]
    for channel in animation["channels"]:
        sampler = animation["samplers"][channel["sampler"]]
        if values(sampler["output"])[np.searchsorted(values(sampler["input"])[:, 0], seconds, "right") - 1].all():
            (primitive,) = document["meshes"][document["nodes"][channel["target"]["node"]]["mesh"]]["primitives"]
            meshes.append((values(primitive["attributes"]["POSITION"]), values(primitive["indices"]).reshape(-1, 3)))
    return meshes
