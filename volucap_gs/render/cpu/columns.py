"""The columns of 16 table rows as SIMD vectors, and 3-vector maths on them."""

from typing import Any

from numpy.typing import NDArray

from volucap_gs.render.cpu.simd import LANES, inlined
from volucap_gs.render.cpu.simd_memory import load, store

Lanes = Any
Vector = Any  # three lanes or numbers


@inlined
def column(columns: NDArray, at: int) -> Lanes:
    return load(columns, at * LANES)


@inlined
def vector(columns: NDArray, at: int) -> Vector:
    return column(columns, at), column(columns, at + 1), column(columns, at + 2)


@inlined
def put(columns: NDArray, at: int, values: tuple) -> None:
    for index in range(len(values)):
        store(columns, (at + index) * LANES, values[index])


@inlined
def dot(a: Vector, b: Vector) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def times(a: Vector, factor: Lanes) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inlined
def mix(a: Vector, a_factor: Lanes, b: Vector, b_factor: Lanes) -> Vector:
    return plus(times(a, a_factor), times(b, b_factor))
