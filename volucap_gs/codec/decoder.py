"""Plays one closed group."""

from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np

from volucap_gs.codec.decoder_state import DecoderState
from volucap_gs.codec.frame_delta import FrameDelta, read_delta
from volucap_gs.codec.group import FrameEntry, Group, Ids
from volucap_gs.codec.layout import NODE_PARTS, NODE_PLANE
from volucap_gs.codec.values import THREADS, splats_of
from volucap_gs.scene.splat_frame import SplatFrame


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
