"""Decodes one closed group of frames."""

from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np

from volucap_gs.codec import version_1
from volucap_gs.codec.context_model import ContextModel
from volucap_gs.codec.decoder_state import DecoderState
from volucap_gs.codec.delta import FrameDelta
from volucap_gs.codec.group import FrameEntry, Group, Ids
from volucap_gs.codec.layout import NODE_PARTS, NODE_PLANE
from volucap_gs.codec.values import THREADS, decode_splats
from volucap_gs.scene.splat_frame import SplatFrame


class GroupDecoder:
    def __init__(self, group: Group) -> None:
        self.group = group
        self._restart()

    def _restart(self) -> None:
        self._state = DecoderState(self.group.sh_degree)
        self._contexts = ContextModel(self.group.sh_degree, self.group.ids)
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

    def _read(self, index: int) -> FrameDelta:
        if self.group.version == 1:
            return version_1.read_delta(self.group, index)
        return self._contexts.decode(self.group.frames[index], self.group.entries[index])

    def _advance(self, pool: Executor) -> None:
        group, entry = self.group, self.group.entries[self._decoded]
        delta = self._read_ahead.result() if self._read_ahead else self._read(self._decoded)
        self._decoded += 1
        if self._decoded < len(group.entries):
            self._read_ahead = pool.submit(self._read, self._decoded)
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
