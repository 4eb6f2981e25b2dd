"""The order of a frame's planes and their contexts, which adapt through a group. It both encodes and decodes."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from volucap_gs.codec.delta import DamagedData, FrameDelta, Sparse
from volucap_gs.codec.group import NO_FRAME, FrameEntry, Ids
from volucap_gs.codec.layout import (
    COLOUR_LEVEL,
    MAX_LEVEL,
    NO_LEVEL,
    NODE_PARTS,
    NODE_PLANE,
    NODE_ROTATION,
    ROTATION,
    SHAPE_LEVEL,
    Plane,
    attr_columns,
    planes,
)
from volucap_gs.codec.plane_coder import CLASSES, PlaneCoder, RowContexts, new_contexts

_SHAPE_PLANES = 4  # position, rotation, size and opacity
_ANY_COLOUR = 1 << _SHAPE_PLANES
_COLOUR_BITS = 0, 1, 2, 3, 4, 5, 4, 5  # of each colour plane in the colour mask: the two highest bands share theirs
_SHAPE_CLASSES, _COLOUR_CLASSES, _VALUE_CLASSES = (1, 2, 4), (3, 6, 10), (5, 9, 14)  # the bounds between them


def _levels_for(levels: NDArray, plane: Plane) -> NDArray:
    """The exponent of each splat's step in this plane. A plane that has no step gets the first level."""
    exponents = levels[SHAPE_LEVEL]
    if plane.level > SHAPE_LEVEL:
        exponents = np.add(exponents, levels[plane.level], dtype=np.int32)
    return exponents.clip(0, MAX_LEVEL).astype(np.uint8)


def _classes(activities: NDArray, bounds: tuple[int, ...]) -> NDArray:
    """A splat's activity is twice its planes that are known to change in this frame, plus its history."""
    return np.add.reduce([activities >= bound for bound in bounds], dtype=np.uint8)


def _mask_of(given: dict[Plane, Sparse], bits: dict[Plane, int], count: int) -> NDArray:
    """For each splat, the bits of the planes that change it. It is all zeros if nothing is given."""
    mask = np.zeros(count, np.uint8)
    for plane, bit in bits.items() if given else ():
        mask[given[plane].indices // plane.width] |= 1 << bit
    return mask


class ContextModel:
    def __init__(self, sh_degree: int, ids: Ids) -> None:
        self._sh_degree, self._ids, self._before = sh_degree, ids, NO_FRAME
        self._contexts: dict[object, NDArray] = defaultdict(new_contexts)
        self._levels = np.zeros((ROTATION, 0), np.int16)  # a copy of the table's, so that parsing can run ahead
        self._history = np.zeros(0, np.uint8)  # how many planes changed each splat in the frame before

    def encode(self, delta: FrameDelta, entry: FrameEntry) -> bytes:
        values = self._before.splats + entry.splats * (attr_columns(self._sh_degree) + 12)
        coder = PlaneCoder.encoding(values + entry.nodes * NODE_ROTATION.stop + 64)
        self._code(coder, entry, delta)
        return coder.bytes_written().ljust(entry.births, b"\0")

    def decode(self, packed: bytes | memoryview, entry: FrameEntry) -> FrameDelta:
        if len(packed) < entry.births:  # a byte a birth is guaranteed, so a false count allocates nothing
            raise DamagedData("a frame ends too early")
        delta = self._code(coder := PlaneCoder.decoding(packed), entry, FrameDelta())
        if len(packed) != max(coder.bytes_read, entry.births):
            raise DamagedData("a frame's length does not fit its counts")
        return delta

    def _code(self, coder: PlaneCoder, entry: FrameEntry, given: FrameDelta) -> FrameDelta:
        """To decode, `given` is empty."""
        delta, survivors = FrameDelta(), entry.splats - entry.births
        if deaths := self._before.splats - survivors:
            delta.dead_rows = self._rows(coder, "deaths", deaths, given.dead_rows if coder.is_encoding else None)
            self._levels = np.stack([np.delete(levels, delta.dead_rows) for levels in self._levels])
            self._history = np.delete(self._history, delta.dead_rows)
        if survivors:
            delta.reassignments = self._listed(coder, NODE_PLANE, given.reassignments)
            for index, part in enumerate(NODE_PARTS):
                shape, contexts = (self._before.nodes, part.stop - part.start), self._contexts["nodes", index]
                delta.node_parts.append(
                    coder.matrix(contexts, *shape, given.node_parts[index] if coder.is_encoding else None)
                )
            delta.survivors = self._survivors(coder, given.survivors)
        if entry.births:
            delta.births = self._births(coder, entry.births, given.births)
            if self._ids is Ids.STORED:
                delta.ids = self._stored_ids(coder, entry.births, given.ids)
        self._before = entry
        return delta

    def _rows(self, coder: PlaneCoder, name: object, count: int, rows: NDArray | None) -> NDArray:
        """Ascending rows of the table, as the number skipped before each."""
        skips = None if rows is None else np.diff(rows.astype(np.int64), prepend=-1) - 1
        skips = coder.matrix(self._contexts[name, "skips"], count, 1, skips)[:, 0]
        if (skips < 0).any() or skips.sum(dtype=np.int64) + count > len(self._history):
            raise DamagedData("a frame changes a splat that is not there")
        return np.cumsum(skips.astype(np.int64) + 1) - 1

    def _listed(self, coder: PlaneCoder, plane: Plane, given: Sparse | None) -> Sparse:
        """A plane of one column that is nearly all zeros."""
        count = int(coder.matrix(self._contexts["count"], 1, 1, given and np.array([len(given.indices)]))[0, 0])
        if not 0 <= count <= len(self._history):
            raise DamagedData("a frame holds more values than splats")
        rows = self._rows(coder, plane, count, given and given.indices)
        values = coder.matrix(self._contexts[plane, "listed"], count, 1, given and given.values)
        return Sparse(rows.astype(np.uint32), values[:, 0])

    def _survivors(self, coder: PlaneCoder, given: dict[Plane, Sparse]) -> dict[Plane, Sparse]:
        found, count, every = {}, len(self._history), planes(self._sh_degree)
        for plane in every[:ROTATION]:
            found[plane] = changes = self._listed(coder, plane, given.get(plane))
            self._levels[plane.column, changes.indices] += changes.values.astype(np.int16)
        shape, colour = every[ROTATION:][:_SHAPE_PLANES], every[ROTATION:][_SHAPE_PLANES:]
        colour_mask = _mask_of(given, dict(zip(colour, _COLOUR_BITS, strict=False)), count)
        shape_mask = _mask_of(given, {plane: bit for bit, plane in enumerate(shape)}, count)
        shape_mask |= np.uint8(_ANY_COLOUR) * (colour_mask > 0)
        levels = {plane.level: _levels_for(self._levels, plane) for plane in (*shape[:-1], colour[0])}

        def code_mask(name: str, of_rows: RowContexts, mask: NDArray) -> None:
            coded = coder.plane(self._contexts[name], of_rows, 1, Sparse.of(mask) if given else None, is_mask=True)
            mask.put(coded.indices, coded.values.astype(np.uint8))

        of_rows = RowContexts(np.arange(count), levels[SHAPE_LEVEL], _classes(self._history, _SHAPE_CLASSES))
        code_mask("shape mask", of_rows, shape_mask)
        changes, rows = np.bitwise_count(shape_mask & _ANY_COLOUR - 1), np.flatnonzero(shape_mask & _ANY_COLOUR > 0)
        of_rows = RowContexts(rows, levels[COLOUR_LEVEL], _classes(2 * changes + self._history, _COLOUR_CLASSES))
        code_mask("colour mask", of_rows, colour_mask)
        changes += np.bitwise_count(colour_mask)
        classes = _classes(2 * changes + self._history, _VALUE_CLASSES)
        for part, mask, bits in (shape, shape_mask, range(_SHAPE_PLANES)), (colour, colour_mask, _COLOUR_BITS):
            for plane, bit in zip(part, bits, strict=False):
                of_rows = RowContexts(np.flatnonzero(mask & 1 << bit > 0), levels[plane.level], classes)
                found[plane] = coder.plane(self._contexts[plane], of_rows, plane.width, given.get(plane))
        self._history = changes
        return found

    def _births(self, coder: PlaneCoder, count: int, given: dict[Plane, Sparse]) -> dict[Plane, Sparse]:
        found, levels, classes = {}, np.zeros((ROTATION, count), np.int16), np.zeros(count, np.uint8)
        for plane in (NODE_PLANE, *planes(self._sh_degree)):
            of_rows = RowContexts(np.arange(count), _levels_for(levels, plane), classes)
            found[plane] = coder.plane(self._contexts[plane, "births"], of_rows, plane.width, given.get(plane))
            if plane.level == NO_LEVEL and not plane.in_coords:
                levels[plane.column] = found[plane].dense(count, 1)[:, 0]
        self._levels = np.concatenate([self._levels, levels], 1)
        self._history = np.append(self._history, np.full(count, CLASSES, np.uint8))
        return found

    def _stored_ids(self, coder: PlaneCoder, count: int, ids: NDArray | None) -> NDArray:
        """Each half of an id as its difference from the previous one's. Neighbours have nearly the same."""
        halves = (
            None if ids is None else np.diff(ids.astype("<i8").view("<i4").reshape(-1, 2), axis=0, prepend=np.int32(0))
        )
        steps = [
            coder.matrix(self._contexts["ids", half], count, 1, None if halves is None else halves[:, half])
            for half in range(2)
        ]
        return np.cumsum(np.hstack(steps), 0, "<i4").view("<i8")[:, 0]
