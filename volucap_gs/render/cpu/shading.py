"""A splat's colour from its spherical harmonics, and the gradient of that, for 16 splats at once."""

from numpy.typing import NDArray

from volucap_gs.geometry import sh
from volucap_gs.geometry.sh import BAND_1, BAND_2, BAND_3, DC
from volucap_gs.render.cpu.columns import Vector, column, dot, mix, plus, put, times, vector
from volucap_gs.render.cpu.simd import broadcast, inlined, maximum, sqrt

_directional_terms = inlined(sh.directional_terms)
TERMS = 15


@inlined
def shade(columns: NDArray, sh_at: int, terms_at: int, term_count: int, ray: Vector) -> Vector:
    x, y, z = times(ray, 1.0 / sqrt(dot(ray, ray)))
    put(columns, terms_at, _directional_terms(x, y, z))
    colour = times(vector(columns, sh_at), DC)
    for term in range(term_count):
        colour = plus(colour, times(vector(columns, sh_at + 3 + 3 * term), column(columns, terms_at + term)))
    return maximum(colour[0] + 0.5, 0.0), maximum(colour[1] + 0.5, 0.0), maximum(colour[2] + 0.5, 0.0)


@inlined
def shade_backward(
    columns: NDArray, sh_at: int, terms_at: int, term_count: int, ray: Vector, colour_grad: Vector
) -> Vector:
    """Replaces the coefficients in `columns` by their gradients, and returns the ray's."""
    inverse_length = 1.0 / sqrt(dot(ray, ray))
    direction = times(ray, inverse_length)
    put(columns, terms_at, _directional_terms(*direction))
    put(columns, sh_at, times(colour_grad, DC))
    for term in range(TERMS):
        term_grad, at = broadcast(0.0), sh_at + 3 + 3 * term
        if term >= term_count:
            put(columns, at, (term_grad, term_grad, term_grad))
        else:
            term_grad = dot(vector(columns, at), colour_grad)
            put(columns, at, times(colour_grad, column(columns, terms_at + term)))
        put(columns, terms_at + term, (term_grad,))
    grad = _direction_grad(columns, terms_at, direction)
    return mix(grad, inverse_length, direction, -dot(grad, direction) * inverse_length)


@inlined
def _direction_grad(columns: NDArray, at: int, direction: Vector) -> Vector:
    """The chain rule through `sh.directional_terms`, whose gradients g0..g14 lie in `columns[at:]`."""
    x, y, z = direction
    g0, g1, g2 = times(vector(columns, at), BAND_1)
    g3, g4, g6 = times((column(columns, at + 3), column(columns, at + 4), column(columns, at + 6)), BAND_2[0])
    g5, g7 = column(columns, at + 5) * BAND_2[1], column(columns, at + 7) * BAND_2[2]
    g8, g14 = column(columns, at + 8) * BAND_3[0], column(columns, at + 14) * BAND_3[0]
    g10, g12 = column(columns, at + 10) * BAND_3[2], column(columns, at + 12) * BAND_3[2]
    g9, g11 = column(columns, at + 9) * BAND_3[1], column(columns, at + 11) * BAND_3[3]
    g13 = column(columns, at + 13) * BAND_3[4]
    across, cone, xy6, swirl = x * x - y * y, 5.0 * z * z - 1.0, 6.0 * x * y, 2.0 * (g7 + g13 * z)
    return (
        -g2 + g3 * y - g6 * z + swirl * x - g8 * xy6 + g9 * y * z - g12 * cone - 3.0 * g14 * across,
        -g0 + g3 * x - g4 * z - swirl * y - 3.0 * g8 * across + g9 * x * z - g10 * cone + g14 * xy6,
        g1
        - g4 * y
        - g6 * x
        + z * (6.0 * g5 - 10.0 * (g10 * y + g12 * x))
        + g9 * x * y
        + 3.0 * g11 * cone
        + g13 * across,
    )
