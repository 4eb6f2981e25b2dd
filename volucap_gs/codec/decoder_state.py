"""The decoder's state and its integer updates from frame to frame. The encoder applies the same updates."""

import numba
import numpy as np
from numpy.typing import NDArray

from volucap_gs.codec.delta import DamagedData, Sparse
from volucap_gs.codec.layout import (
    MAX_LEVEL,
    NO_LEVEL,
    NODE,
    NODE_ROTATION,
    NODE_ROTATION_ONE,
    SHAPE_LEVEL,
    STRAIN_BITS,
    Plane,
    attr_columns,
)

_ALL = slice(None)
_CHUNK_ROWS = 25_000


@numba.njit(inline="always")
def step_of(shape_level: int, offset: int, level_column: int) -> int:
    """`offset` is the splat's code in `level_column`."""
    if level_column == NO_LEVEL:
        return 1
    level = shape_level + (0 if level_column == SHAPE_LEVEL else offset)
    return 1 << min(max(level, 0), MAX_LEVEL)


@numba.njit(inline="always")
def next_prediction(prediction: int, value: int, quarters: int) -> int:
    return prediction + ((value - prediction) * quarters >> 2)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _add(codes: NDArray, attrs: NDArray, plane: Plane, changes: Sparse, first_row: int, end_row: int) -> None:
    (indices, values), width, level = changes, np.uint32(plane.width), np.uint32(max(plane.level, 0))
    # Unsigned throughout, and without a branch: this loop is most of a frame's work.
    first, end = np.searchsorted(indices, first_row * plane.width), np.searchsorted(indices, end_row * plane.width)
    for index in range(np.uint64(first), np.uint64(end)):
        row, column = indices[index] // width, np.uint32(plane.column + indices[index] % width)
        codes[row, column] += values[index] * step_of(attrs[row, SHAPE_LEVEL], attrs[row, level], plane.level)


@numba.njit(nogil=True, cache=True)
def _add_predictions(codes: NDArray, plane: Plane) -> None:
    predictions = np.zeros(plane.width, np.int64)
    for row in range(len(codes)):
        for offset in range(plane.width):
            column = np.uint32(plane.column + offset)
            codes[row, column] += predictions[offset]
            predictions[offset] = next_prediction(predictions[offset], codes[row, column], plane.follow)


@numba.njit(nogil=True, cache=True)
def node_centres(coords: NDArray, node_count: int) -> NDArray:
    sums, counts = np.zeros((node_count, 3), np.int64), np.zeros((node_count, 1), np.int64)
    for row in range(len(coords)):
        node = np.uint32(coords[row, NODE])
        counts[node, 0] += 1
        for axis in range(3):
            sums[node, axis] += coords[row, axis]
    return sums // np.maximum(counts, 1)


@numba.njit(nogil=True, cache=True)
def _move(coords: NDArray, nodes: NDArray) -> None:
    centres, half = node_centres(coords, len(nodes)), 1 << STRAIN_BITS - 1
    for row in range(len(coords)):
        node = np.uint32(coords[row, NODE])
        x = coords[row, 0] - centres[node, 0]
        y = coords[row, 1] - centres[node, 1]
        z = coords[row, 2] - centres[node, 2]
        for axis in range(3):
            at = 3 + 3 * axis
            strained = nodes[node, at] * x + nodes[node, at + 1] * y + nodes[node, at + 2] * z
            coords[row, axis] += nodes[node, axis] + (strained + half >> STRAIN_BITS)


def _close_gaps(array: NDArray, count: int, dead: NDArray) -> None:
    flat, row_bytes = array.reshape(-1).view(np.uint8), array.strides[0]
    _shift_down(flat, np.append(dead, count) * row_bytes, row_bytes)


@numba.njit(nogil=True, cache=True)
def _shift_down(flat: NDArray, gaps: NDArray, gap_size: int) -> None:
    buffer = np.empty(4096, np.uint8)  # copying through a buffer lets the compiler vectorize, though runs overlap
    for index in range(len(gaps) - 1):
        for start in range(gaps[index] + gap_size, gaps[index + 1], len(buffer)):
            source = flat[start : min(start + len(buffer), gaps[index + 1])]
            target = flat[start - (index + 1) * gap_size :]
            for at in range(len(source)):
                buffer[at] = source[at]
            for at in range(len(source)):
                target[at] = buffer[at]


class DecoderState:
    """A row for each live splat and each node. Rows are updated in place, which is faster than copying."""

    def __init__(self, sh_degree: int) -> None:
        self.count = 0
        self.nodes = np.zeros((0, NODE_ROTATION.stop), np.int32)
        self._arrays: list[NDArray] = [
            np.zeros((0, NODE + 1), np.int32),
            np.zeros((0, attr_columns(sh_degree)), np.int16),
            np.zeros(0, np.int64),
        ]

    @property
    def coords(self) -> NDArray:
        return self._arrays[0][: self.count]

    @property
    def attrs(self) -> NDArray:
        return self._arrays[1][: self.count]

    @property
    def ids(self) -> NDArray:
        return self._arrays[2][: self.count]

    def codes(self, plane: Plane) -> NDArray:
        return self.coords if plane.in_coords else self.attrs

    def row_chunks(self) -> list[slice]:
        """Row ranges for threads to work on in parallel."""
        return [slice(start, start + _CHUNK_ROWS) for start in range(0, self.count, _CHUNK_ROWS)]

    def remove(self, dead_rows: NDArray) -> None:
        if len(dead_rows):
            for array in self._arrays:
                _close_gaps(array, self.count, dead_rows)
            self.count -= len(dead_rows)

    def append(self, births: int) -> None:
        first, self.count = self.count, self.count + births
        for index, array in enumerate(self._arrays):
            if len(array) < self.count:
                self._arrays[index] = np.zeros((self.count + self.count // 16, *array.shape[1:]), array.dtype)
                self._arrays[index][:first] = array[:first]
            else:
                array[first : self.count] = 0

    def grow_nodes(self, count: int) -> None:
        still = np.zeros((count - len(self.nodes), NODE_ROTATION.stop), np.int32)
        still[:, NODE_ROTATION.start] = NODE_ROTATION_ONE
        self.nodes = np.concatenate([self.nodes, still])

    def change(self, plane: Plane, changes: Sparse, rows: slice = _ALL) -> None:
        _add(self.codes(plane), self.attrs, plane, changes, *rows.indices(self.count)[:2])

    def set_births(self, first_row: int, plane: Plane, changes: Sparse) -> None:
        codes = self.codes(plane)[first_row:]
        _add(codes, self.attrs[first_row:], plane, changes, 0, len(codes))
        if plane.follow:
            _add_predictions(codes, plane)

    def move(self) -> None:
        self.require_known_nodes()
        _move(self.coords, self.nodes)

    def require_known_nodes(self) -> None:
        """The kernels do not check their indices."""
        if self.count and self.coords[:, NODE].view(np.uint32).max() >= len(self.nodes):
            raise DamagedData("a splat follows a node that is not there")
