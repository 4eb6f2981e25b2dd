"""Plays one closed group."""

from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from volucap_gs.codec.decoder_state import DecoderState
from volucap_gs.codec.group import FrameEntry, Group, Ids
from volucap_gs.codec.layout import NODE_PARTS, NODE_PLANE, NODE_TURN, Plane, look_columns, planes
from volucap_gs.codec.streams import VARINT_BYTES, Damaged, Reader, Sparse
from volucap_gs.codec.values import THREADS, splats_of
from volucap_gs.scene.splat_frame import SplatFrame


@dataclass
class FrameDelta:
    dead_rows: NDArray | None = None
    defections: Sparse | None = None
    node_parts: list[NDArray] = field(default_factory=list)
    survivors: dict[Plane, Sparse] = field(default_factory=dict)
    births: dict[Plane, Sparse] = field(default_factory=dict)
    ids: NDArray | None = None


def read_delta(group: Group, index: int) -> FrameDelta:
    entry, before = group.entries[index], group.entries[index - 1] if index else FrameEntry(0, 0, 0, 0, 0)
    most_values = before.splats + entry.splats * (look_columns(group.sh_degree) + 5) + entry.nodes * NODE_TURN.stop
    reader, changes = Reader(group.frames[index], 2 * VARINT_BYTES * (most_values + 64)), FrameDelta()
    survivors = entry.splats - entry.births
    if before.splats:
        changes.dead_rows = reader.plane(before.splats).dense(before.splats, 1)[:, 0].nonzero()[0]
        if before.splats - len(changes.dead_rows) != survivors:
            raise Damaged("its births and deaths do not add up")
    if survivors:
        changes.defections = reader.plane(survivors)
        for width in (part.stop - part.start for part in NODE_PARTS):
            changes.node_parts.append(reader.plane(before.nodes * width).dense(before.nodes, width))
        changes.survivors = {plane: reader.plane(survivors * plane.width) for plane in planes(group.sh_degree)}
    if entry.births:
        reader.require(entry.births)  # the format's promise, so that a false count allocates nothing
        for plane in (NODE_PLANE, *planes(group.sh_degree)):
            changes.births[plane] = reader.plane(entry.births * plane.width)
        changes.ids = reader.ids(entry.births) if group.ids is Ids.STORED else None
    reader.finish()
    return changes


class GroupDecoder:
    def __init__(self, group: Group) -> None:
        self.group = group
        self._restart()

    def _restart(self) -> None:
        self._table = DecoderState(self.group.sh_degree)
        self._played = self._born = 0
        self._read_ahead: Future[FrameDelta] | None = None

    def frame(self, index: int) -> SplatFrame:
        """Quickest in order: an earlier frame replays the group from its start."""
        group = self.group
        if index < self._played - 1:
            self._restart()
        try:
            with ThreadPoolExecutor(THREADS, "decode") as pool:
                while self._played <= index:
                    self._advance(pool)
                splats = splats_of(self._table, group.grid, group.sh_degree, pool)
        except BaseException:
            self._restart()  # the table is between two frames
            raise
        ids = None if group.ids is Ids.NONE else self._table.ids.copy()
        return SplatFrame(group.entries[index].number, splats, ids, is_key=index == 0)

    def _advance(self, pool: Executor) -> None:
        group, entry = self.group, self.group.entries[self._played]
        changes = self._read_ahead.result() if self._read_ahead else read_delta(group, self._played)
        self._played += 1
        if self._played < len(group.entries):
            self._read_ahead = pool.submit(read_delta, group, self._played)
        if changes.dead_rows is not None:
            self._table.remove(changes.dead_rows)
        if changes.defections:
            self._table.change(NODE_PLANE, changes.defections)
            self._change_survivors(changes, pool)
        if changes.births:
            self._add_births(changes, entry)

    def _change_survivors(self, changes: FrameDelta, pool: Executor) -> None:
        table = self._table
        for part, step, values in zip(NODE_PARTS, self.group.node_steps.by_part, changes.node_parts, strict=True):
            table.nodes[:, part] += step * values
        table.move()

        def change(rows: slice) -> None:
            for plane, values in changes.survivors.items():
                table.change(plane, values, rows)

        list(pool.map(change, table.stretches()))

    def _add_births(self, changes: FrameDelta, entry: FrameEntry) -> None:
        table, first = self._table, self._table.count
        table.append(entry.births)
        table.grow_nodes(entry.nodes)
        for plane, values in changes.births.items():
            table.bear(first, plane, values)
        counted_ids = (self.group.entries[0].number << 32) + self._born + np.arange(entry.births)
        table.ids[first:] = counted_ids if changes.ids is None else changes.ids
        self._born += entry.births
