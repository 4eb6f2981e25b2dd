"""A numba SIMD type of 16 float32 lanes, so that kernels vectorise by construction.

LLVM maps it to whatever the processor has: one AVX-512 register, two of AVX2 or four of NEON. Numbers mix with
lanes in any operator and are taken as float32.
"""

import operator
from collections.abc import Callable, Iterable
from itertools import zip_longest
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
LOG2_E = 1.4426950408889634
FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_BITS = ir.VectorType(ir.IntType(1), LANES)
_FUSABLE = ("contract", "nsz")
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float's low bits

kernel = njit(nogil=True, cache=True, error_model="numpy")
# Without reference counts, which are atomic and so cost more than the arithmetic. Such a function cannot allocate.
inlined = njit(forceinline=True, error_model="numpy", _nrt=False)


class _Vector(types.Type):
    pass


lanes_type, _mask = _Vector("lanes"), _Vector("lane_mask")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _Vector) -> None:
        super().__init__(manager, numba_type, FLOATS if numba_type == lanes_type else _BITS)


def as_lanes(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if isinstance(numba_type, _Vector):
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _lanewise(result: Any, emit: Callable, *argument_types: Any) -> tuple:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(as_lanes(context, builder, *pair) for pair in pairs))

    return result(*argument_types), codegen


def _unary(emit: Callable, result: Any = lanes_type) -> Any:
    return intrinsic(lambda _, a: _lanewise(result, emit, a))


def _binary(emit: Callable, result: Any = lanes_type) -> Any:
    return intrinsic(lambda _, a, b: _lanewise(result, emit, a, b))


def _llvm(name: str) -> Callable:
    def emit(builder: Any, value: Any) -> Any:
        signature = ir.FunctionType(FLOATS, [FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v16f32"), [value])

    return emit


def _define_operator(operators: tuple, emit: Callable, result: Any = lanes_type) -> None:
    operation = _binary(emit, result)
    for each in operators:
        overload(each, jit_options={"forceinline": True})(
            lambda a, b: (lambda a, b: operation(a, b)) if isinstance(a, _Vector) or isinstance(b, _Vector) else None
        )


_define_operator((operator.add, operator.iadd), lambda builder, a, b: builder.fadd(a, b, flags=_FUSABLE))
_define_operator((operator.sub, operator.isub), lambda builder, a, b: builder.fsub(a, b, flags=_FUSABLE))
_define_operator((operator.mul, operator.imul), lambda builder, a, b: builder.fmul(a, b, flags=_FUSABLE))
_define_operator((operator.truediv,), lambda builder, a, b: builder.fdiv(a, b))
_define_operator((operator.lt,), lambda builder, a, b: builder.fcmp_ordered("<", a, b), _mask)
_define_operator((operator.gt,), lambda builder, a, b: builder.fcmp_ordered(">", a, b), _mask)
_define_operator((operator.and_,), lambda builder, a, b: builder.and_(a, b), _mask)
overload(operator.neg)(lambda a: (lambda a: 0.0 - a) if a == lanes_type else None)


def _emit_total(builder: Any, value: Any) -> Any:
    for half in (8, 4, 2, 1):
        partners = _INTS([lane + half if lane < half else lane for lane in range(LANES)])
        value = builder.fadd(value, builder.shuffle_vector(value, value, partners))
    return builder.extract_element(value, ir.IntType(32)(0))


def _emit_any(builder: Any, mask: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(LANES)(0))


def _emit_scaled(builder: Any, value: Any, rounded: Any) -> Any:
    """Adds the integer in the low bits of `rounded` to the exponent of `value`."""
    exponents = builder.shl(builder.bitcast(rounded, _INTS), _INTS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTS), exponents), FLOATS)


def _emit_exponent(builder: Any, value: Any) -> Any:
    biased = builder.lshr(builder.bitcast(value, _INTS), _INTS([23] * LANES))
    return builder.sitofp(builder.sub(biased, _INTS([127] * LANES)), FLOATS)


def _emit_bit_ranges(builder: Any, bounds: Any) -> Any:
    ones = _INTS([1] * LANES)
    below = builder.sub(builder.shl(ones, builder.fptosi(bounds, _INTS)), ones)
    halves = builder.bitcast(
        builder.trunc(below, ir.VectorType(ir.IntType(8), LANES)), ir.VectorType(ir.IntType(64), 2)
    )
    before_end, before_start = (builder.extract_element(halves, cgutils.int32_t(half)) for half in range(2))
    return builder.and_(before_end, builder.not_(before_start))


broadcast = _unary(lambda builder, value: value)
sqrt = _unary(_llvm("sqrt"))
absolute = _unary(_llvm("fabs"))
reduce_sum = _unary(_emit_total, types.float32)
any_lane = _unary(_emit_any, types.boolean)
# Byte i has its bits set from lane 8 + i up to, but not including, lane i. Lanes run from 0 to 8, and are rounded down.
bit_ranges = _unary(_emit_bit_ranges, types.int64)
_exponent = _unary(_emit_exponent)
_scaled = _binary(_emit_scaled)
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
where: Any = intrinsic(
    lambda _, mask, a, b: _lanewise(lanes_type, lambda builder, *abc: builder.select(*abc), mask, a, b)
)


def shuffled(builder: Any, one: Any, other: Any, lanes: Iterable[int]) -> Any:
    chosen = list(lanes)
    return builder.shuffle_vector(one, other, ir.VectorType(ir.IntType(32), len(chosen))(chosen))


@intrinsic
def reduce_sums(_: Any, vectors: Any) -> Any:
    """Lane i is the sum of the tuple's vector i, in a third of the shuffles that `reduce_sum` would take for each."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        level = cgutils.unpack_tuple(builder, arguments[0])
        for _ in range(LANES.bit_length() - 1):
            pairs = zip_longest(level[::2], level[1::2], fillvalue=FLOATS(None))
            level = [
                builder.fadd(*(shuffled(builder, *pair, range(first, 2 * LANES, 2)) for first in range(2)))
                for pair in pairs
            ]
        return level[0]

    return lanes_type(vectors), codegen


@inlined
def unclamped_exp2(x: Any) -> Any:
    """2^x to four parts in a million. Beyond 126 either way, the result is meaningless."""
    rounded = x + _ROUNDER
    t = x - (rounded - _ROUNDER)
    square = t * t  # Estrin's scheme: the blending waits on this chain
    return _scaled(1.0 + t * 0.69312418 + square * (0.24024099 + t * 0.05590647 + square * 0.00958285), rounded)


@inlined
def exp2(x: Any) -> Any:
    """The clamp keeps results, and their products, clear of slow denormals."""
    return unclamped_exp2(minimum(maximum(x, -40.0), 40.0))


@inlined
def log2(x: Any) -> Any:
    """Of positive numbers, to a millionth. LLVM's own calls the C library for each lane."""
    whole = _exponent(x * 2**0.5)
    mantissa = _scaled(x, _ROUNDER - whole)
    t = (mantissa - 1.0) / (mantissa + 1.0)
    return whole + t * (2 * LOG2_E) * (1.0 + t * t * (1 / 3 + t * t * (1 / 5 + t * t * (1 / 7))))


@inlined
def exp(x: Any) -> Any:
    return exp2(x * LOG2_E)
