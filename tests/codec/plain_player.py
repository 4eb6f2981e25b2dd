"""A slow .vgs player that follows docs/vgs-format.md, and shares no code with the codec."""

import itertools
import json
import struct
import zlib
from bisect import bisect_right

import numpy as np
import zstandard
from scipy.spatial.transform import Rotation

from volucap_gs.geometry.sh import basis


class Version1:
    def __init__(self, packed, contexts):
        self.unread = iter(zstandard.decompress(packed))

    def number(self):
        total = 0
        for shift in range(0, 35, 7):
            byte = next(self.unread)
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

    def matrix(self, model, rows, columns):
        return self.plane(rows, columns)

    def deaths(self, table, count):
        return np.flatnonzero(self.plane(len(table), 1)) if table else []

    def changes(self, table, name, columns, levels):
        return self.plane(len(table), columns)

    def births(self, born, name, columns, levels):
        return self.plane(len(born), columns)

    def ids(self, count):
        raw = bytes(itertools.islice(self.unread, 8 * count))
        return [int.from_bytes(raw[index::count], "little", signed=True) for index in range(count)]


BOUNDS = [*range(13), 14, 16, 20, 24, 28, 32, 40, 48, 64, 96, *(2**bits for bits in range(7, 17))]


class Context:
    def __init__(self, before):
        self.counts = [1 + (width >> 8) for width in np.diff(before.starts).tolist()] if before else [1] * 64
        self.left = self.interval = 0

    def rebuild(self):
        total = sum(self.counts)
        sums = itertools.accumulate(self.counts[:-1], initial=0)
        self.starts = [s + (below * (32704 * 32768 // total) >> 15) for s, below in enumerate(sums)] + [32768]
        self.counts = [count - (count >> 1) * (total > 16384) for count in self.counts]
        self.left = self.interval = min(self.interval + 1 + (self.interval >> 1), 512)


class Version2:
    def __init__(self, packed, contexts):
        self.unread, self.contexts = iter(struct.unpack_from(f"<{len(packed) // 2}H", packed)), contexts
        self.state, self.flags = next(self.unread) + (next(self.unread) << 16), None

    def take(self, start, width):
        self.state = width * (self.state >> 15) + self.state % 32768 - start
        if self.state < 2**16:
            self.state = self.state << 16 | next(self.unread)

    def raw(self, count):
        bits = self.state % 32768 >> 15 - count
        self.take(bits << 15 - count, 1 << 15 - count)
        return bits

    def symbol(self, context):
        if not context.left:
            context.rebuild()
        symbol = bisect_right(context.starts, self.state % 32768) - 1
        self.take(context.starts[symbol], context.starts[symbol + 1] - context.starts[symbol])
        context.left -= 1
        context.counts[symbol] += 16
        return symbol

    def value(self, symbol):
        if symbol == 63:
            return int.from_bytes(bytes(self.raw(8) for _ in range(4)), "little", signed=True)
        low, high = BOUNDS[(symbol + 1) // 2 :][:2]
        return (low + self.raw((high - low).bit_length() - 1)) * (1 if symbol % 2 else -1)

    def plane(self, model, levels_and_classes, columns, is_mask=False):
        values, recent, context = np.zeros((len(levels_and_classes), columns), np.int64), 0, None
        for row, own in zip(values, levels_and_classes, strict=True):
            largest = 0
            for column in range(columns):
                place = 3 if largest else 0 if column == 0 else 2 if column == columns - 1 else 1
                magnitude = bisect_right([24, 48, 128, 272], (recent + 16 * largest) >> 1 if largest else recent)
                key = model, own, place, magnitude
                context = self.contexts[key] = self.contexts.get(key) or Context(context)
                symbol = self.symbol(context)
                row[column] = symbol if is_mask else self.value(symbol)
                largest = max(largest, 3 * symbol.bit_count() if is_mask else (symbol + 1) // 2)
            recent += (16 * largest - recent) >> 3
        return values

    def matrix(self, model, rows, columns):
        return self.plane(model, [(0, 0)] * rows, columns)

    def rows(self, model, count):
        return np.cumsum(self.matrix((model, "rows"), count, 1) + 1) - 1

    def deaths(self, table, count):
        return self.rows("deaths", count)

    def changes(self, table, name, columns, levels):
        values = np.zeros((len(table), columns), np.int64)
        if not levels:
            count = self.matrix("count", 1, 1)[0, 0]
            rows = self.rows(name, count)
            values[rows] = self.matrix(name, count, 1)
            return values
        self.flags = self.flags or iter(self.masks(table))
        rows = np.flatnonzero(next(self.flags))
        values[rows] = self.plane(name, [(level(table[row], levels), table[row]["class"]) for row in rows], columns)
        return values

    def masks(self, table):
        """Which splats each plane changes."""
        of_rows = [(level(splat, (0,)), bisect_right([1, 2, 4], splat["history"])) for splat in table]
        shape, colour = self.plane("shape", of_rows, 1, True)[:, 0], np.zeros(len(table), np.int64)
        rows, history = np.flatnonzero(shape & 16), np.array([splat["history"] for splat in table])
        activities = 2 * np.bitwise_count(shape & 15) + history
        of_rows = [(level(table[row], (0, 3)), bisect_right([3, 6, 10], activities[row])) for row in rows]
        colour[rows] = self.plane("colour", of_rows, 1, True)[:, 0]
        for splat, changes in zip(table, np.bitwise_count(shape & 15) + np.bitwise_count(colour), strict=True):
            splat["class"], splat["history"] = bisect_right([5, 9, 14], 2 * changes + splat["history"]), int(changes)
        return [shape >> bit & 1 for bit in range(4)] + [colour >> bit & 1 for bit in (0, 1, 2, 3, 4, 5, 4, 5)]

    def births(self, born, name, columns, levels):
        of_rows = [(level(splat, levels or (0,)) if "level0" in splat else 0, 0) for splat in born]
        return self.plane((name, "births"), of_rows, columns)

    def ids(self, count):
        low, high = (np.cumsum(self.matrix(half, count, 1)) for half in ("low", "high"))
        return (high << 32 | low % 2**32).tolist()


def planes(degree):
    """Name, columns, the levels that add up to its step, follow."""
    yield "node", 1, (), 4
    yield from ((f"level{index}", 1, (), 0) for index in range(4))
    yield from [("position", 3, (0, 1), 4), ("rotation", 3, (0, 2), 0), ("size", 3, (0,), 0), ("opacity", 1, (0,), 1)]
    for band in range(degree + 1):
        yield f"luma{band}", 2 * band + 1, (0, 3), int(band == 0)
        yield f"chroma{band}", 4 * band + 2, (0, 3), int(band == 0)


def level(splat, levels):
    return min(max(sum(int(splat[f"level{index}"][0]) for index in levels), 0), 15)


def step(splat, levels):
    return 2 ** level(splat, levels)


def change_survivors(content, table, nodes, degree, node_steps):
    for name, columns, levels, _ in planes(degree):
        for splat, values in zip(table, content.changes(table, name, columns, levels), strict=True):
            splat[name] += values * step(splat, levels)
        if name == "node":
            move(content, table, nodes, node_steps)


def move(content, table, nodes, node_steps):
    for (name, columns), size in zip(
        {"translation": 3, "strain": 9, "node_rotation": 4}.items(), (*node_steps, 1), strict=True
    ):
        for node, values in zip(nodes, content.matrix(name + " of nodes", len(nodes), columns), strict=True):
            node[name] = node[name] + values * size
    for number, node in enumerate(nodes):
        members = [splat["position"] for splat in table if splat["node"][0] == number]
        centre = sum(members) // max(1, len(members))
        for position in members:
            position += node["translation"] + ((node["strain"].reshape(3, 3) @ (position - centre) + 8192) >> 14)


def read_births(content, count, degree):
    born = [{"history": 4} for _ in range(count)]
    for name, columns, levels, follow in planes(degree):
        prediction = 0
        for splat, values in zip(born, content.births(born, name, columns, levels), strict=True):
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
    assert (found, version in (1, 2), zlib.crc32(body)) == (magic, True, checksum)
    return version, body


def play_group(version, body):
    degree, id_kind, length, *origin, unit, log_size, translation_step, strain_step = struct.unpack_from(
        "<BBH5d2H", body
    )
    table, nodes, at = [], [], 48 + 20 * length
    entries = list(struct.iter_unpack("<5I", body[48:at]))
    contexts = {}
    counted_ids = itertools.count(2**32 * entries[0][0])
    for number, splats, births, node_count, size in entries:
        content, at = (Version1, Version2)[version - 1](body[at : at + size], contexts), at + size
        dead = set(content.deaths(table, len(table) + births - splats))
        table = [splat for row, splat in enumerate(table) if row not in dead]
        if table:
            change_survivors(content, table, nodes, degree, (translation_step, strain_step))
        if births:
            nodes += [
                {"translation": 0, "strain": 0, "node_rotation": np.array([256, 0, 0, 0])}
                for _ in range(len(nodes), node_count)
            ]
            table += read_births(content, births, degree)
            for splat, own in zip(table[-births:], content.ids(births) if id_kind == 1 else counted_ids, strict=False):
                splat["id"] = own
        assert len(table) == splats
        assert next(content.unread, None) is None or size == births
        yield number, [shown(splat, nodes, degree, origin, unit, log_size) for splat in table]


def play(stream):
    """Each frame's number and splats. It only ever reads forwards."""
    for _ in json.loads(checked(stream, b"VGSF", "I")[1])["groups"]:
        yield from play_group(*checked(stream, b"VGSG", "Q"))
