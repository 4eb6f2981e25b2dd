"""Decodes one closed group of frames."""

from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from volucap_gs.codec.decoder_state import DecoderState
from volucap_gs.codec.group import FrameEntry, Group, Ids
from volucap_gs.codec.layout import NODE_PARTS, NODE_PLANE, NODE_ROTATION, Plane, attr_columns, planes
from volucap_gs.codec.streams import VARINT_BYTES, DamagedData, PlaneReader, Sparse
from volucap_gs.codec.values import THREADS, decode_splats
from volucap_gs.scene.splat_frame import SplatFrame


@dataclass
class FrameDelta:
    """One parsed frame. Parsing needs no state, so it can run ahead while the previous frame is decoded."""

    dead_rows: NDArray | None = None
    reassignments: Sparse | None = None
    node_parts: list[NDArray] = field(default_factory=list)
    survivors: dict[Plane, Sparse] = field(default_factory=dict)
    births: dict[Plane, Sparse] = field(default_factory=dict)
    ids: NDArray | None = None


def read_delta(group: Group, index: int) -> FrameDelta:
    entry, before = group.entries[index], group.entries[index - 1] if index else FrameEntry(0, 0, 0, 0, 0)
    max_values = before.splats + entry.splats * (attr_columns(group.sh_degree) + 5) + entry.nodes * NODE_ROTATION.stop
    reader, delta = PlaneReader(group.frames[index], 2 * VARINT_BYTES * (max_values + 64)), FrameDelta()
    survivors = entry.splats - entry.births
    if before.splats:
        delta.dead_rows = reader.plane(before.splats).dense(before.splats, 1)[:, 0].nonzero()[0]
        if before.splats - len(delta.dead_rows) != survivors:
            raise DamagedData("its births and deaths do not add up")
    if survivors:
        delta.reassignments = reader.plane(survivors)
        for width in (part.stop - part.start for part in NODE_PARTS):
            delta.node_parts.append(reader.plane(before.nodes * width).dense(before.nodes, width))
        delta.survivors = {plane: reader.plane(survivors * plane.width) for plane in planes(group.sh_degree)}
    if entry.births:
        reader.require(entry.births)  # a byte a birth is guaranteed, so a false count allocates nothing
        for plane in (NODE_PLANE, *planes(group.sh_degree)):
            delta.births[plane] = reader.plane(entry.births * plane.width)
        delta.ids = reader.ids(entry.births) if group.ids is Ids.STORED else None
    reader.finish()
    return delta


class GroupDecoder:
    def __init__(self, group: Group) -> None:
        self.group = group
        self._restart()

    def _restart(self) -> None:
        self._state = DecoderState(self.group.sh_degree)
        self._decoded = self._born = 0
        self._read_ahead: Future[FrameDelta] | None = None

    def frame(self, index: int) -> SplatFrame:
        """Fastest in ascending order: an earlier frame decodes the group again from its start."""
        group = self.group
        if index < self._decoded - 1:
            self._restart()
        try:
            with ThreadPoolExecutor(THREADS, "decode") as pool:
                while self._decoded <= index:
                    self._advance(pool)
                splats = decode_splats(self._state, group.grid, group.sh_degree, pool)
        except BaseException:
            self._restart()  # the state is half updated
            raise
        ids = None if group.ids is Ids.NONE else self._state.ids.copy()
        return SplatFrame(group.entries[index].number, splats, ids, is_key=index == 0)

    def _advance(self, pool: Executor) -> None:
        group, entry = self.group, self.group.entries[self._decoded]
        delta = self._read_ahead.result() if self._read_ahead else read_delta(group, self._decoded)
        self._decoded += 1
        if self._decoded < len(group.entries):
            self._read_ahead = pool.submit(read_delta, group, self._decoded)
        if delta.dead_rows is not None:
            self._state.remove(delta.dead_rows)
        if delta.reassignments:
            self._state.change(NODE_PLANE, delta.reassignments)
            self._change_survivors(delta, pool)
        if delta.births:
            self._add_births(delta, entry)

    def _change_survivors(self, delta: FrameDelta, pool: Executor) -> None:
        state = self._state
        for part, step, values in zip(NODE_PARTS, self.group.node_steps.by_part, delta.node_parts, strict=True):
            state.nodes[:, part] += step * values
        state.move()

        def change(rows: slice) -> None:
            for plane, values in delta.survivors.items():
                state.change(plane, values, rows)

        list(pool.map(change, state.row_chunks()))

    def _add_births(self, delta: FrameDelta, entry: FrameEntry) -> None:
        state, first = self._state, self._state.count
        state.append(entry.births)
        state.grow_nodes(entry.nodes)
        for plane, values in delta.births.items():
            state.set_births(first, plane, values)
        counted_ids = (self.group.entries[0].number << 32) + self._born + np.arange(entry.births)
        state.ids[first:] = counted_ids if delta.ids is None else delta.ids
        self._born += entry.births
