"""Codes one closed group. Each frame is predicted from the decoder's own table, so errors cannot build up."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from volucap_gs.codec import layout, nodes, quantization
from volucap_gs.codec.decoder_state import DecoderState, followed, step_of
from volucap_gs.codec.group import FrameEntry, Grid, Group, Ids, NodeSteps
from volucap_gs.codec.layout import NODE, NODE_PLANE, POSITION_LEVEL, ROTATION, SHAPE_LEVEL, Plane
from volucap_gs.codec.probe import BLUR, Effects, Importance, detail_size
from volucap_gs.codec.streams import Writer
from volucap_gs.codec.values import looks_of
from volucap_gs.core.errors import UserError
from volucap_gs.geometry import quaternions
from volucap_gs.geometry.morton import morton_order
from volucap_gs.scene.matching import rows_of
from volucap_gs.scene.sanitize import is_finite, sanitized
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats

_FARTHEST_CODE = 1 << 29
# In steps. Above a half, a value that sits between two codes does not flicker from one to the other.
_CHANGE_DEAD_ZONE, _BIRTH_DEAD_ZONE = 0.65, 0.5
# Of a splat's worth. The gap is wide, so that no splat blinks.
_DIES_BELOW, _BORN_LATE_ABOVE = 0.25, 2.0
_NODE_SHIFT_STEP = 6  # pixels, for a tolerance of 1
_NODE_REACH = 4 * quantization.UNITS_A_PIXEL  # at which a step of strain moves a splat as far as a step of shift


@dataclass(frozen=True)
class EncodeOptions:
    quality: float = quantization.DEFAULT_QUALITY
    thrifty: bool = False  # drops the splats that matter least, and numbers the rest afresh in each group


class _Source(NamedTuple):
    """A frame, with what the encoder has found out about each row."""

    splats: Splats
    ids: NDArray
    positions: NDArray  # on the grid, not rounded
    effects: Effects
    levels: NDArray


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _residuals(codes: NDArray, wanted: NDArray, looks: NDArray, plane: Plane, dead_zone: float) -> NDArray:
    """The steps from `codes`, plus the decoder's running guess if the plane follows, to `wanted`."""
    residuals, guesses = np.empty((len(codes), plane.width), np.int32), np.zeros(plane.width, np.int64)
    for row in range(len(codes)):
        step = step_of(looks[row, SHAPE_LEVEL], looks[row, plane.level], plane.level)
        for offset in range(plane.width):
            guess = codes[row, plane.column + offset] + guesses[offset]
            steps = (wanted[row, plane.column + offset] - guess) / step
            residual = round(steps) if abs(steps) > dead_zone else 0
            residuals[row, offset] = residual
            guesses[offset] = followed(guesses[offset], guess + residual * step, plane.following)
    return residuals


class _GroupEncoder:
    def __init__(self, first: SplatFrame, options: EncodeOptions) -> None:
        self._is_thrifty, self._tolerance = options.thrifty, quantization.tolerance_for(options.quality)
        self._sh_degree = first.splats.sh_degree
        self._ids = Ids.NONE if first.ids is None else Ids.COUNTED if options.thrifty else Ids.STORED
        self._table, self._importance = DecoderState(self._sh_degree), Importance()
        self._grid: Grid | None = None  # until a frame has splats
        shift = max(1, round(_NODE_SHIFT_STEP * quantization.UNITS_A_PIXEL * self._tolerance))
        self._node_steps = NodeSteps(shift, (shift << layout.STRAIN_BITS) // _NODE_REACH)
        self._turns = np.zeros((0, 4))  # of the nodes, before rounding
        self._last_quats = np.zeros((0, 4), np.float32)  # the source's, row for row with the table
        self._entries: list[FrameEntry] = []
        self._frames: list[bytes] = []

    def finished(self) -> bytes:
        grid = self._grid or Grid()
        return Group(self._sh_degree, self._ids, grid, self._node_steps, self._entries, self._frames).packed()

    def add(self, frame: SplatFrame) -> None:
        self._require_codable(frame)
        table, writer, source = self._table, Writer(), self._studied(frame)
        rows, born = self._survivors_and_births(source)
        if table.count:
            writer.plane(rows < 0)
            table.remove(np.flatnonzero(rows < 0))
            rows, self._last_quats = rows[rows >= 0], self._last_quats[rows >= 0]
        if table.count:
            level_codes = quantization.level_codes(source.levels[rows], table.looks[:, :ROTATION])
            self._move_nodes(writer, source, rows, level_codes)
            self._change_survivors(writer, source, rows, level_codes)
        if len(born):
            born = self._add_births(writer, source, born)
        self._last_quats = source.splats.quats_wxyz[np.append(rows, born)]
        self._frames.append(writer.finished())
        self._entries.append(FrameEntry(frame.number, table.count, len(born), len(table.nodes), len(self._frames[-1])))

    def _require_codable(self, frame: SplatFrame) -> None:
        if not is_finite(frame.splats).all():
            raise UserError(f"Frame {frame.number} holds values that are not finite: train it again.")
        if len(frame.splats) > layout.MAX_SPLATS or not 0 <= frame.number <= layout.MAX_FRAME_NUMBER:
            raise UserError(
                f"Frame {frame.number} does not fit a .vgs, which holds {layout.MAX_SPLATS:,} splats a frame and "
                f"numbers up to {layout.MAX_FRAME_NUMBER}: crop or renumber it."
            )
        follows = not self._entries or frame.number > self._entries[-1].number
        is_alike = frame.splats.sh_degree == self._sh_degree and (frame.ids is None) == (self._ids is Ids.NONE)
        if not (follows and is_alike and len(self._entries) < layout.MAX_GROUP_FRAMES):
            raise ValueError(f"frame {frame.number} cannot continue this group")

    def _studied(self, frame: SplatFrame) -> _Source:
        splats = sanitized(frame.splats)
        if len(splats) and not self._grid:
            pixel, (x, y, z) = detail_size(splats), np.median(splats.means, 0).tolist()
            self._grid = Grid((x, y, z), pixel / quantization.UNITS_A_PIXEL, math.log(pixel * BLUR**0.5))
        grid = self._grid or Grid()
        positions, pixel = (splats.means - grid.origin) / grid.unit, grid.unit * quantization.UNITS_A_PIXEL
        if np.abs(positions).max(initial=0) > _FARTHEST_CODE:
            raise UserError(f"Frame {frame.number} has splats too far from the rest to store: remove them with --crop.")
        ids = (frame.number << 32) + np.arange(len(splats)) if frame.ids is None else frame.ids
        effects = self._importance.of(splats, ids, pixel)
        levels = quantization.wanted_levels(splats, effects, pixel, self._tolerance)
        return _Source(splats, ids, positions, effects, levels)

    def _survivors_and_births(self, source: _Source) -> tuple[NDArray, NDArray]:
        """The source's row for each of the table's, or -1 for a death; and the source's rows that are born."""
        rows, is_born = rows_of(self._table.ids, source.ids), np.ones(len(source.ids), bool)
        is_born[rows[rows >= 0]] = False
        if self._is_thrifty:
            worth = quantization.worth(source.effects, self._tolerance)
            is_born &= worth > (_BORN_LATE_ABOVE if (rows >= 0).any() else 1)
            rows[np.append(worth, 0)[rows] < _DIES_BELOW] = -1
        return rows, np.flatnonzero(is_born)

    def _move_nodes(self, writer: Writer, source: _Source, rows: NDArray, level_codes: NDArray) -> None:
        table, wanted = self._table, source.positions[rows]
        steps = 2.0 ** (level_codes[:, SHAPE_LEVEL] + level_codes[:, POSITION_LEVEL])
        own_turns = nodes.weighted_turns(self._last_quats, source.splats.quats_wxyz[rows], source.effects.cover[rows])
        turns, maps = nodes.fit_motion(table.places, wanted, steps, own_turns, len(table.nodes))
        defections = writer.plane(nodes.better_nodes(table.places, wanted, steps, maps) - table.places[:, NODE])
        if len(defections.where):
            table.change(NODE_PLANE, defections)
            turns, maps = nodes.fit_motion(table.places, wanted, steps, own_turns, len(table.nodes))
        self._turns = quaternions.multiply(turns, self._turns)
        parts = maps[:, :, 3], maps[:, :, :3].reshape(-1, 9) * 2**layout.STRAIN_BITS, self._turns * layout.TURN_ONE
        for part, step, exact in zip(layout.NODE_PARTS, self._node_steps.by_part, parts, strict=True):
            changes = np.rint((exact - table.nodes[:, part]) / step).astype(np.int32)
            writer.plane(changes)
            table.nodes[:, part] += step * changes
        table.move()

    def _change_survivors(self, writer: Writer, source: _Source, rows: NDArray, level_codes: NDArray) -> None:
        table = self._table
        looks = self._looks(source, rows, table.places[:, NODE], table.looks, level_codes)
        for plane in layout.planes(self._sh_degree):
            wanted, alone = source.positions[rows] if plane.in_places else looks, plane._replace(following=0)
            changes = _residuals(table.codes(plane), wanted, table.looks, alone, _CHANGE_DEAD_ZONE)
            table.change(plane, writer.plane(changes))

    def _add_births(self, writer: Writer, source: _Source, born: NDArray) -> NDArray:
        """Returns `born` in the table's order: node by node, and along the Z curve, so that each is like the last."""
        table, first = self._table, self._table.count
        born = born[morton_order(source.positions[born])]
        their_nodes = nodes.nodes_for_births(source.positions[born], table.places, len(table.nodes))
        by_node = np.argsort(their_nodes, kind="stable")
        born, their_nodes = born[by_node], their_nodes[by_node]
        table.append(len(born))
        table.grow_nodes(max(len(table.nodes), their_nodes[-1] + 1))
        self._turns = np.concatenate([self._turns, np.tile([1.0, 0, 0, 0], (len(table.nodes) - len(self._turns), 1))])
        places = np.column_stack([source.positions[born], their_nodes])
        level_codes = quantization.level_codes(source.levels[born])
        looks = self._looks(source, born, their_nodes, table.looks[first:], level_codes)
        for plane in (NODE_PLANE, *layout.planes(self._sh_degree)):
            wanted = places if plane.in_places else looks
            changes = _residuals(table.codes(plane)[first:], wanted, table.looks[first:], plane, _BIRTH_DEAD_ZONE)
            # Positions in full keep the format's promise of at least a byte for each birth.
            table.bear(first, plane, writer.plane(changes, in_full=plane.level == POSITION_LEVEL))
        table.ids[first:] = source.ids[born]
        if self._ids is Ids.STORED:
            writer.ids(table.ids[first:])
        return born

    def _looks(
        self, source: _Source, rows: NDArray, their_nodes: NDArray, held: NDArray, level_codes: NDArray
    ) -> NDArray:
        assert self._grid
        looks = looks_of(source.splats, rows, their_nodes, held, self._table, self._grid)
        looks[:, :ROTATION] = level_codes
        return looks


def encode_group(frames: Iterable[SplatFrame], options: EncodeOptions) -> bytes:
    """`frames` are on the stage, in order, and are read once."""
    encoder = None
    for frame in frames:
        encoder = encoder or _GroupEncoder(frame, options)
        encoder.add(frame)
    if encoder is None:
        raise ValueError("a group needs a frame")
    return encoder.finished()
