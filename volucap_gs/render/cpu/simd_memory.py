"""Loads and stores of SIMD lanes. All index an array's flat memory. Those that take no count check no bounds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from volucap_gs.render.cpu.simd import FLOATS, LANES, as_lanes, lanes_type, shuffled

BLOCK = 4  # 4 x 4 pixels fill the lanes
_BLOCK_ROW = ir.VectorType(ir.FloatType(), BLOCK)
_INDEX, _UNALIGNED = cgutils.intp_t, cgutils.int32_t(1)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    memory = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(memory, [context.cast(builder, arguments[1], signature.args[1], types.intp)])


def _is_flat_floats(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, arguments), FLOATS.as_pointer())
        return builder.load(address, align=4)

    return (lanes_type(array, index), codegen) if _is_flat_floats(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, arguments), FLOATS.as_pointer())
        builder.store(as_lanes(context, builder, arguments[2], signature.args[2]), address, align=4)

    return (types.void(array, index, value), codegen) if _is_flat_floats(array) else None


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts bringing an element into the cache."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        to_read, to_keep, of_data = map(cgutils.int32_t, (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, to_read, to_keep, of_data)

    return types.void(array, index), codegen


def _indices(context: Any, builder: Any, signature: Any, arguments: Any, *chosen: int) -> list[Any]:
    return [context.cast(builder, arguments[each], signature.args[each], types.intp) for each in chosen]


def _masked(builder: Any, name: str, kind: ir.VectorType, count: Any) -> tuple[str, Any]:
    """The name of LLVM's masked load or store, and the mask of the first `count` lanes."""
    numbers = ir.VectorType(cgutils.int32_t, kind.count)
    least = builder.select(builder.icmp_signed("<", count, _INDEX(0)), _INDEX(0), count)
    limit = builder.insert_element(numbers(None), builder.trunc(least, cgutils.int32_t), cgutils.int32_t(0))
    mask = builder.icmp_signed("<", numbers(list(range(kind.count))), shuffled(builder, limit, limit, [0] * kind.count))
    return f"llvm.masked.{name}.v{kind.count}{kind.element.intrinsic_name}.p0", mask


def _call(builder: Any, name: str, result: ir.Type, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _load_some(builder: Any, address: Any, count: Any, kind: ir.VectorType) -> Any:
    """Reads at most `count` elements. Masks are slow on most processors, so a whole vector takes none."""
    address, result = builder.bitcast(address, kind.as_pointer()), cgutils.alloca_once(builder, kind)
    with builder.if_else(builder.icmp_signed(">=", count, _INDEX(kind.count)), likely=True) as (whole, partial):
        with whole:
            builder.store(builder.load(address, align=1), result)
        with partial:
            name, mask = _masked(builder, "load", kind, count)
            builder.store(_call(builder, name, kind, address, _UNALIGNED, mask, kind(None)), result)
    return builder.load(result)


def _store_some(builder: Any, address: Any, count: Any, value: Any) -> None:
    address = builder.bitcast(address, value.type.as_pointer())
    with builder.if_else(builder.icmp_signed(">=", count, _INDEX(value.type.count)), likely=True) as (whole, partial):
        with whole:
            builder.store(value, address, align=1)
        with partial:
            name, mask = _masked(builder, "store", value.type, count)
            _call(builder, name, ir.VoidType(), value, address, _UNALIGNED, mask)


@intrinsic
def load_some(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Of float32 or uint8. Lanes from `count` on are zero."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(array.dtype), LANES)
        (most,) = _indices(context, builder, signature, arguments, 2)
        values = _load_some(builder, _address(context, builder, signature, arguments), most, kind)
        return values if kind == FLOATS else builder.uitofp(values, FLOATS)

    is_known = array.dtype in (types.float32, types.uint8) and array.layout == "C"
    return (lanes_type(array, index, count), codegen) if is_known else None


@intrinsic
def store_some(_: Any, array: Any, index: Any, count: Any, value: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (most,) = _indices(context, builder, signature, arguments, 2)
        _store_some(builder, _address(context, builder, signature, arguments), most, arguments[3])

    return (types.void(array, index, count, value), codegen) if _is_flat_floats(array) else None


def _block_rows(context: Any, builder: Any, signature: Any, arguments: Any) -> Iterator[tuple[Any, Any]]:
    """The address of each row of a block, and how many of its pixels lie in the image."""
    planes = context.make_array(signature.args[0])(context, builder, arguments[0])
    _, height, width = cgutils.unpack_tuple(builder, planes.shape)
    plane, top, left = _indices(context, builder, signature, arguments, 1, 2, 3)
    for row in range(BLOCK):
        y = builder.add(top, _INDEX(row))
        index = builder.add(builder.mul(builder.add(builder.mul(plane, height), y), width), left)
        count = builder.select(builder.icmp_signed("<", y, height), builder.sub(width, left), _INDEX(0))
        yield builder.gep(planes.data, [index]), count


@intrinsic
def load_block(_: Any, planes: Any, plane: Any, top: Any, left: Any) -> Any:
    """Of [C, H, W] planes. Pixels outside the image are zero."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = _block_rows(context, builder, signature, arguments)
        parts = [_load_some(builder, *row, _BLOCK_ROW) for row in rows]
        upper, lower = (shuffled(builder, parts[row], parts[row + 1], range(2 * BLOCK)) for row in (0, 2))
        return shuffled(builder, upper, lower, range(LANES))

    return (lanes_type(planes, plane, top, left), codegen) if _is_flat_floats(planes) else None


@intrinsic
def store_block(_: Any, planes: Any, plane: Any, top: Any, left: Any, value: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = arguments[4]
        for index, row in enumerate(_block_rows(context, builder, signature, arguments)):
            _store_some(builder, *row, shuffled(builder, block, block, range(index * BLOCK, (index + 1) * BLOCK)))

    return (types.void(planes, plane, top, left, value), codegen) if _is_flat_floats(planes) else None


def _transposed(builder: Any, vectors: list[Any], is_to_columns: bool) -> list[Any]:
    """Four perfect shuffles turn 16 rows of any width into its columns, and four inverse ones turn them back."""
    size = LANES * len(vectors)
    order = [each // 2 + each % 2 * size // 2 for each in range(size)]
    order = order if is_to_columns else sorted(range(size), key=order.__getitem__)

    def picked(sources: list[int]) -> Any:
        one, other = sources[0] // LANES, sources[-1] // LANES
        lanes = (each % LANES + LANES * (each // LANES != one) for each in sources)
        return shuffled(builder, vectors[one], vectors[other], lanes)

    for _ in range(LANES.bit_length() - 1):
        vectors = [picked(order[first : first + LANES]) for first in range(0, size, LANES)]
    return vectors


def _table_transfer(is_to_columns: bool) -> Any:
    def typed(_: Any, rows: Any, first: Any, width: Any, columns: Any, at: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            table, scratch = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 3))
            row, column = _indices(context, builder, signature, arguments, 1, 4)
            start, indices = builder.mul(row, _INDEX(width.literal_value)), range(width.literal_value)
            starts = [builder.add(start, _INDEX(LANES * each)) for each in indices]
            parts = [(builder.gep(table.data, [each]), builder.sub(table.nitems, each)) for each in starts]
            lanes = builder.bitcast(scratch.data, FLOATS.as_pointer())
            places = [builder.gep(lanes, [builder.add(column, _INDEX(each))]) for each in indices]
            if is_to_columns:
                vectors = _transposed(builder, [_load_some(builder, *part, FLOATS) for part in parts], True)
                for vector, place in zip(vectors, places, strict=True):
                    builder.store(vector, place, align=4)
            else:
                vectors = _transposed(builder, [builder.load(place, align=4) for place in places], False)
                for vector, part in zip(vectors, parts, strict=True):
                    _store_some(builder, *part, vector)

        is_known = isinstance(width, types.IntegerLiteral) and _is_flat_floats(rows) and _is_flat_floats(columns)
        return (types.void(rows, first, width, columns, at), codegen) if is_known else None

    return intrinsic(prefer_literal=True)(typed)


# (rows, first, width, columns, at): between 16 rows of a table, whose width is a constant, and `columns[at:]`.
gather, scatter = _table_transfer(True), _table_transfer(False)


@njit
def aligned_floats(count: int) -> NDArray:
    """Uninitialised. A vector that straddles two cache lines costs twice as much."""
    memory = np.empty(count + LANES, np.float32)
    return memory[(-np.int64(memory.ctypes.data) % 64) // 4 :][:count]
