"""What one frame says. Reading it needs no table, so it can go on while the frame before is being shown."""

from dataclasses import dataclass, field

from numpy.typing import NDArray

from volucap_gs.codec.group import FrameEntry, Group, Ids
from volucap_gs.codec.layout import NODE_PARTS, NODE_PLANE, NODE_TURN, Plane, look_columns, planes
from volucap_gs.codec.streams import VARINT_BYTES, Damaged, Reader, Sparse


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
