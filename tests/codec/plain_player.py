"""A slow .vgs player that follows docs/vgs-format.md, and shares no code with the codec."""

import itertools
import json
import struct
import zlib

import numpy as np
import zstandard
from scipy.spatial.transform import Rotation

from volucap_gs.geometry.sh import basis


class Content:
    def __init__(self, packed):
        self.bytes = iter(zstandard.decompress(packed))

    def number(self):
        total = 0
        for shift in range(0, 35, 7):
            byte = next(self.bytes)
            total += (byte & 127) << shift
            if byte < 128:
                return total % 2**32
        raise ValueError("too long")

    def plane(self, rows, columns):
        count, values = self.number(), np.zeros(rows * columns, np.int64)
        skips = [0 if count == len(values) else self.number() for _ in range(count)]
        for end in itertools.accumulate(skip + 1 for skip in skips):
            folded = self.number()
            values[end - 1] = (folded >> 1) ^ -(folded & 1)
        return values.reshape(rows, columns)


def planes(degree):
    """Name, columns, the levels that add up to its step, follow."""
    yield "node", 1, (), 4
    yield from ((f"level{index}", 1, (), 0) for index in range(4))
    yield from [("position", 3, (0, 1), 4), ("rotation", 3, (0, 2), 0), ("size", 3, (0,), 0), ("opacity", 1, (0,), 1)]
    for band in range(degree + 1):
        yield f"luma{band}", 2 * band + 1, (0, 3), int(band == 0)
        yield f"chroma{band}", 4 * band + 2, (0, 3), int(band == 0)


def step(splat, levels):
    return 2 ** min(max(sum(int(splat[f"level{index}"][0]) for index in levels), 0), 15)


def change_survivors(content, table, nodes, degree, node_steps):
    for name, columns, levels, _ in planes(degree):
        for splat, values in zip(table, content.plane(len(table), columns), strict=True):
            splat[name] += values * step(splat, levels)
        if name == "node":
            move(content, table, nodes, node_steps)


def move(content, table, nodes, node_steps):
    for (name, columns), size in zip(
        {"translation": 3, "strain": 9, "node_rotation": 4}.items(), (*node_steps, 1), strict=True
    ):
        for node, values in zip(nodes, content.plane(len(nodes), columns), strict=True):
            node[name] = node[name] + values * size
    for number, node in enumerate(nodes):
        members = [splat["position"] for splat in table if splat["node"][0] == number]
        centre = sum(members) // max(1, len(members))
        for position in members:
            position += node["translation"] + ((node["strain"].reshape(3, 3) @ (position - centre) + 8192) >> 14)


def read_births(content, count, degree):
    born = [{} for _ in range(count)]
    for name, columns, levels, follow in planes(degree):
        prediction = 0
        for splat, values in zip(born, content.plane(count, columns), strict=True):
            splat[name] = prediction + values * step(splat, levels)
            prediction = prediction + (((splat[name] - prediction) * follow) >> 2)
    return born


def sh_mix(rotation, count):
    points = np.array([point for point in itertools.product((-1, 0, 1), repeat=3) if any(point)], float)
    weights = np.array([0, 1 / 21, 4 / 105, 9 / 280])[np.count_nonzero(points, axis=1)]
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return 4 * np.pi * (weights * basis(points)[:, :count].T) @ basis(rotation.apply(points))[:, :count]


def shown(splat, nodes, degree, origin, unit, log_size):
    rotation = Rotation.from_quat(nodes[splat["node"][0]]["node_rotation"], scalar_first=True)
    s, p = 0.125 + np.maximum(splat["size"], 0) / 512, splat["rotation"] / 2048
    k = 2 / (1 + p @ p)
    luma, chroma = (np.concatenate([splat[f"{name}{b}"] for b in range(degree + 1)]) for name in ("luma", "chroma"))
    grey, orange, purple = luma / 512 / 3**0.5, chroma[::2] / 512 / 2**0.5, chroma[1::2] / 512 / 6**0.5
    own = np.stack([grey + purple + orange, grey - 2 * purple, grey + purple - orange], 1)
    return {
        "means": origin + splat["position"] * unit,
        "log_scales": log_size + (s - 0.5 / s),
        "quats_wxyz": (rotation * Rotation.from_quat([k - 1, *(k * p)], scalar_first=True)).as_quat(scalar_first=True),
        "opacity_logits": splat["opacity"][0] / 512,
        "sh": sh_mix(rotation, len(own)).T @ own,
        "id": splat["id"],
    }


def checked(stream, magic, length_type):
    prefix = struct.Struct(f"<4sI{length_type}I")
    found, version, length, checksum = prefix.unpack(stream.read(prefix.size))
    body = stream.read(length)
    assert (found, version, zlib.crc32(body)) == (magic, 1, checksum)
    return body


def play_group(body):
    degree, id_kind, length, *origin, unit, log_size, translation_step, strain_step = struct.unpack_from(
        "<BBH5d2H", body
    )
    table, nodes, at = [], [], 48 + 20 * length
    entries = list(struct.iter_unpack("<5I", body[48:at]))
    counted_ids = itertools.count(2**32 * entries[0][0])
    for number, splats, births, node_count, size in entries:
        content, at = Content(body[at : at + size]), at + size
        if table:
            table = [splat for splat, dies in zip(table, content.plane(len(table), 1), strict=True) if not dies[0]]
        if table:
            change_survivors(content, table, nodes, degree, (translation_step, strain_step))
        if births:
            nodes += [
                {"translation": 0, "strain": 0, "node_rotation": np.array([256, 0, 0, 0])}
                for _ in range(len(nodes), node_count)
            ]
            table += read_births(content, births, degree)
            raw = bytes(itertools.islice(content.bytes, 8 * births * (id_kind == 1)))
            for index, splat in enumerate(table[-births:]):
                splat["id"] = int.from_bytes(raw[index::births], "little", signed=True) if raw else next(counted_ids)
        assert (len(table), next(content.bytes, None)) == (splats, None)
        yield number, [shown(splat, nodes, degree, origin, unit, log_size) for splat in table]


def play(stream):
    """Each frame's number and splats. It only ever reads forwards."""
    for _ in json.loads(checked(stream, b"VGSF", "I"))["groups"]:
        yield from play_group(checked(stream, b"VGSG", "Q"))
