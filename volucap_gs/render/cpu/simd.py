"""A numba SIMD type of 16 float32 lanes, so that kernels vectorise by construction.

LLVM maps it to whatever the processor has: one AVX-512 register, two of AVX2 or four of NEON. Numbers mix with
lanes in any operator and are taken as float32. `load` and `store` index an array's flat memory and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
LOG2_E = 1.4426950408889634
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_BITS = ir.VectorType(ir.IntType(1), LANES)
_FUSABLE = ("contract", "nsz")

kernel = njit(nogil=True, cache=True, error_model="numpy")
inlined = njit(forceinline=True, error_model="numpy")


class _Vector(types.Type):
    pass


_lanes, _mask = _Vector("lanes"), _Vector("lane_mask")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _Vector) -> None:
        super().__init__(manager, numba_type, _FLOATS if numba_type == _lanes else _BITS)


def _as_lanes(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if isinstance(numba_type, _Vector):
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _lanewise(result: Any, emit: Callable, *argument_types: Any) -> tuple:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    return result(*argument_types), codegen


def _unary(emit: Callable, result: Any = _lanes) -> Any:
    return intrinsic(lambda _, a: _lanewise(result, emit, a))


def _binary(emit: Callable, result: Any = _lanes) -> Any:
    return intrinsic(lambda _, a, b: _lanewise(result, emit, a, b))


def _llvm(name: str) -> Callable:
    def emit(builder: Any, value: Any) -> Any:
        signature = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v16f32"), [value])

    return emit


def _define_operator(operators: tuple, emit: Callable, result: Any = _lanes) -> None:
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
overload(operator.neg)(lambda a: (lambda a: 0.0 - a) if a == _lanes else None)


def _emit_total(builder: Any, value: Any) -> Any:
    for half in (8, 4, 2, 1):
        partners = _INTS([lane + half if lane < half else lane for lane in range(LANES)])
        value = builder.fadd(value, builder.shuffle_vector(value, value, partners))
    return builder.extract_element(value, ir.IntType(32)(0))


def _emit_any(builder: Any, mask: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(LANES)(0))


def _emit_power_of_two(builder: Any, whole: Any) -> Any:
    biased = builder.add(builder.fptosi(whole, _INTS), _INTS([127] * LANES))
    return builder.bitcast(builder.shl(biased, _INTS([23] * LANES)), _FLOATS)


broadcast = _unary(lambda builder, value: value)
sqrt = _unary(_llvm("sqrt"))
log = _unary(_llvm("log"))
floor = _unary(_llvm("floor"))
absolute = _unary(_llvm("fabs"))
reduce_sum = _unary(_emit_total, types.float32)
any_lane = _unary(_emit_any, types.boolean)
_power_of_two = _unary(_emit_power_of_two)
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
where: Any = intrinsic(lambda _, mask, a, b: _lanewise(_lanes, lambda builder, *abc: builder.select(*abc), mask, a, b))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    memory = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(memory, [context.cast(builder, arguments[1], signature.args[1], types.intp)])


def _is_flat_floats(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, arguments), _FLOATS.as_pointer())
        return builder.load(address, align=4)

    return (_lanes(array, index), codegen) if _is_flat_floats(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, arguments), _FLOATS.as_pointer())
        builder.store(_as_lanes(context, builder, arguments[2], signature.args[2]), address, align=4)

    return (types.void(array, index, value), codegen) if _is_flat_floats(array) else None


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts bringing an element into the cache."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, to keep, of data

    return types.void(array, index), codegen


@inlined
def exp2(x: Any) -> Any:
    """2^x to two parts in a million. The clamp keeps results, and their products, clear of slow denormals."""
    x = minimum(maximum(x, -40.0), 40.0)
    whole = floor(x + 0.5)
    t = (x - whole) * (1 / LOG2_E)
    return _power_of_two(whole) * (1.0 + t * (1.0 + t * (0.49999 + t * (1 / 6 + t * (0.041917 + t * 0.008357)))))


@inlined
def exp(x: Any) -> Any:
    return exp2(x * LOG2_E)
