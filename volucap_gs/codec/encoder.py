"""Encodes one closed group. Each frame is predicted from the decoder's state, so errors cannot accumulate."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from volucap_gs.codec import layout, nodes, quantization
from volucap_gs.codec.context_model import ContextModel
from volucap_gs.codec.decoder_state import DecoderState, next_prediction, step_of
from volucap_gs.codec.delta import FrameDelta, Sparse
from volucap_gs.codec.group import FrameEntry, Grid, Group, Ids, NodeSteps
from volucap_gs.codec.layout import NODE, NODE_PLANE, POSITION_LEVEL, ROTATION, SHAPE_LEVEL, Plane
from volucap_gs.codec.probe import BLUR, Sensitivity, SensitivityTracker, detail_size
from volucap_gs.codec.values import encode_attrs
from volucap_gs.core.errors import UserError
from volucap_gs.geometry import quaternions
from volucap_gs.geometry.morton import morton_order
from volucap_gs.scene.splat_frame import SplatFrame, rows_of
from volucap_gs.scene.splats import Splats, is_finite, sanitized

_MAX_POSITION_CODE = 1 << 29
# In steps. Above a half, a value that sits between two codes does not flicker from one to the other.
_CHANGE_DEAD_ZONE, _BIRTH_DEAD_ZONE = 0.9, 0.6
# Thresholds on a splat's keep score. The wide hysteresis stops splats from blinking.
_PRUNE_BELOW, _ADD_LATE_ABOVE = 0.25, 2.0
_NODE_TRANSLATION_STEP = 6  # pixels, for a tolerance of 1
_NODE_RADIUS = 4 * quantization.UNITS_PER_PIXEL  # where one step of strain moves a splat as far as one of translation


@dataclass(frozen=True)
class EncodeOptions:
    quality: float = quantization.DEFAULT_QUALITY
    prune: bool = False  # drops the splats that matter least, and numbers the rest afresh in each group


class _Source(NamedTuple):
    """A source frame with the encoder's analysis of each splat."""

    splats: Splats
    ids: NDArray
    positions: NDArray  # on the grid, not rounded
    sensitivity: Sensitivity
    levels: NDArray


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _residuals(codes: NDArray, target: NDArray, attrs: NDArray, plane: Plane, dead_zones: NDArray) -> NDArray:
    """Quantized residuals from `codes`, plus the running prediction if the plane has one, to `target`."""
    residuals, predictions = np.empty((len(codes), plane.width), np.int32), np.zeros(plane.width, np.int64)
    for row in range(len(codes)):
        step = step_of(attrs[row, SHAPE_LEVEL], attrs[row, plane.level], plane.level)
        for offset in range(plane.width):
            prediction = codes[row, plane.column + offset] + predictions[offset]
            steps = (target[row, plane.column + offset] - prediction) / step
            residual = round(steps) if abs(steps) > dead_zones[row] else 0
            residuals[row, offset] = residual
            predictions[offset] = next_prediction(predictions[offset], prediction + residual * step, plane.follow)
    return residuals


def _dead_zones(plane: Plane, current: NDArray, wanted: NDArray) -> NDArray:
    """Steps are chosen for the logarithm of opacity, which the logit of a nearly opaque splat hardly changes."""
    zones = np.full(len(current), _CHANGE_DEAD_ZONE)
    if plane.column == layout.OPACITY:
        zones *= 1 + np.exp(np.minimum(current[:, plane.column], wanted[:, plane.column]) / layout.ATTR_ONE)
    return zones


class _GroupEncoder:
    def __init__(self, first: SplatFrame, options: EncodeOptions) -> None:
        self._prunes, self._tolerance = options.prune, quantization.tolerance_for(options.quality)
        self._sh_degree = first.splats.sh_degree
        self._ids = Ids.NONE if first.ids is None else Ids.COUNTED if options.prune else Ids.STORED
        self._state, self._sensitivity = DecoderState(self._sh_degree), SensitivityTracker()
        self._contexts = ContextModel(self._sh_degree, self._ids)
        self._grid: Grid | None = None  # until a frame has splats
        translation = max(1, round(_NODE_TRANSLATION_STEP * quantization.UNITS_PER_PIXEL * self._tolerance))
        self._node_steps = NodeSteps(translation, (translation << layout.STRAIN_BITS) // _NODE_RADIUS)
        self._node_rotations = np.zeros((0, 4))  # of the nodes, before rounding
        self._last_quats = np.zeros((0, 4), np.float32)  # the source's, in the state's row order
        self._entries: list[FrameEntry] = []
        self._frames: list[bytes] = []

    def finish(self) -> bytes:
        grid = self._grid or Grid()
        return Group(self._sh_degree, self._ids, grid, self._node_steps, self._entries, self._frames).packed()

    def add(self, frame: SplatFrame) -> None:
        self._require_codable(frame)
        state, delta, source = self._state, FrameDelta(), self._analyse(frame)
        rows, born = self._survivors_and_births(source)
        if state.count:
            delta.dead_rows = np.flatnonzero(rows < 0)
            state.remove(delta.dead_rows)
            rows, self._last_quats = rows[rows >= 0], self._last_quats[rows >= 0]
        if state.count:
            level_codes = quantization.level_codes(source.levels[rows], state.attrs[:, :ROTATION])
            self._move_nodes(delta, source, rows, level_codes)
            self._change_survivors(delta, source, rows, level_codes)
        if len(born):
            born = self._add_births(delta, source, born)
        self._last_quats = source.splats.quats_wxyz[np.append(rows, born)]
        entry = FrameEntry(frame.number, state.count, len(born), len(state.nodes), 0)
        self._frames.append(self._contexts.encode(delta, entry))
        self._entries.append(entry._replace(size=len(self._frames[-1])))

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

    def _analyse(self, frame: SplatFrame) -> _Source:
        splats = sanitized(frame.splats)
        if len(splats) and not self._grid:
            pixel, (x, y, z) = detail_size(splats), np.median(splats.means, 0).tolist()
            self._grid = Grid((x, y, z), pixel / quantization.UNITS_PER_PIXEL, math.log(pixel * BLUR**0.5))
        grid = self._grid or Grid()
        positions, pixel = (splats.means - grid.origin) / grid.unit, grid.unit * quantization.UNITS_PER_PIXEL
        if np.abs(positions).max(initial=0) > _MAX_POSITION_CODE:
            raise UserError(f"Frame {frame.number} has splats too far from the rest to store: remove them with --crop.")
        ids = (frame.number << 32) + np.arange(len(splats)) if frame.ids is None else frame.ids
        sensitivity = self._sensitivity.update(splats, ids, pixel)
        levels = quantization.target_levels(splats, sensitivity, pixel, self._tolerance)
        return _Source(splats, ids, positions, sensitivity, levels)

    def _survivors_and_births(self, source: _Source) -> tuple[NDArray, NDArray]:
        """The source row of each state row, or -1 for a death; and the source rows that are born."""
        rows, is_born = rows_of(self._state.ids, source.ids), np.ones(len(source.ids), bool)
        is_born[rows[rows >= 0]] = False
        if self._prunes:
            scores = quantization.keep_score(source.sensitivity, self._tolerance)
            is_born &= scores > (_ADD_LATE_ABOVE if (rows >= 0).any() else 1)
            rows[np.append(scores, 0)[rows] < _PRUNE_BELOW] = -1
        return rows, np.flatnonzero(is_born)

    def _move_nodes(self, delta: FrameDelta, source: _Source, rows: NDArray, level_codes: NDArray) -> None:
        state, target = self._state, source.positions[rows]
        steps = 2.0 ** (level_codes[:, SHAPE_LEVEL] + level_codes[:, POSITION_LEVEL])
        quats, weights = source.splats.quats_wxyz[rows], source.sensitivity.opacity[rows]
        splat_rotations = nodes.weighted_rotations(self._last_quats, quats, weights)
        rotations, maps = nodes.fit_motion(state.coords, target, steps, splat_rotations, len(state.nodes))
        delta.reassignments = Sparse.of(nodes.reassign_nodes(state.coords, target, steps, maps) - state.coords[:, NODE])
        if len(delta.reassignments.indices):
            state.change(NODE_PLANE, delta.reassignments)
            rotations, maps = nodes.fit_motion(state.coords, target, steps, splat_rotations, len(state.nodes))
        self._node_rotations = quaternions.multiply(rotations, self._node_rotations)
        strains = maps[:, :, :3].reshape(-1, 9) * 2**layout.STRAIN_BITS
        parts = maps[:, :, 3], strains, self._node_rotations * layout.NODE_ROTATION_ONE
        for part, step, exact in zip(layout.NODE_PARTS, self._node_steps.by_part, parts, strict=True):
            changes = np.rint((exact - state.nodes[:, part]) / step).astype(np.int32)
            delta.node_parts.append(changes)
            state.nodes[:, part] += step * changes
        state.move()

    def _change_survivors(self, delta: FrameDelta, source: _Source, rows: NDArray, level_codes: NDArray) -> None:
        state = self._state
        attrs = self._target_attrs(source, rows, state.coords[:, NODE], state.attrs, level_codes)
        for plane in layout.planes(self._sh_degree):
            target, alone = source.positions[rows] if plane.in_coords else attrs, plane._replace(follow=0)
            changes = _residuals(state.codes(plane), target, state.attrs, alone, _dead_zones(plane, state.attrs, attrs))
            delta.survivors[plane] = Sparse.of(changes)
            state.change(plane, delta.survivors[plane])

    def _add_births(self, delta: FrameDelta, source: _Source, born: NDArray) -> NDArray:
        """Returns `born` in the state's order: by node, then in Morton order, so that each predicts the next."""
        state, first = self._state, self._state.count
        born = born[morton_order(source.positions[born])]
        node_ids = nodes.nodes_for_births(source.positions[born], state.coords, len(state.nodes))
        by_node = np.argsort(node_ids, kind="stable")
        born, node_ids = born[by_node], node_ids[by_node]
        state.append(len(born))
        state.grow_nodes(max(len(state.nodes), node_ids[-1] + 1))
        identities = np.tile([1.0, 0, 0, 0], (len(state.nodes) - len(self._node_rotations), 1))
        self._node_rotations = np.concatenate([self._node_rotations, identities])
        coords = np.column_stack([source.positions[born], node_ids])
        level_codes = quantization.level_codes(source.levels[born])
        attrs = self._target_attrs(source, born, node_ids, state.attrs[first:], level_codes)
        for plane in (NODE_PLANE, *layout.planes(self._sh_degree)):
            target = coords if plane.in_coords else attrs
            changes = _residuals(
                state.codes(plane)[first:], target, state.attrs[first:], plane, np.full(len(born), _BIRTH_DEAD_ZONE)
            )
            delta.births[plane] = Sparse.of(changes)
            state.set_births(first, plane, delta.births[plane])
        state.ids[first:] = delta.ids = source.ids[born]
        return born

    def _target_attrs(
        self, source: _Source, rows: NDArray, node_ids: NDArray, current: NDArray, level_codes: NDArray
    ) -> NDArray:
        assert self._grid
        attrs = encode_attrs(source.splats, rows, node_ids, current, self._state, self._grid)
        attrs[:, :ROTATION] = level_codes
        return attrs


def encode_group(frames: Iterable[SplatFrame], options: EncodeOptions) -> bytes:
    """`frames` are on the stage, in order, and are read once."""
    encoder = None
    for frame in frames:
        encoder = encoder or _GroupEncoder(frame, options)
        encoder.add(frame)
    if encoder is None:
        raise ValueError("a group needs a frame")
    return encoder.finish()
