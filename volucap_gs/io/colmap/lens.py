"""Converts a `Lens` to one of COLMAP's camera models."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from volucap_gs.geometry.lens import Lens
from volucap_gs.io.rigs.validation import OPENCV_ORDER, opencv_lens

_GRID = 25


def terms_colmap_lacks(lens: Lens) -> list[str]:
    lacking = {"skew (b2)": [lens.skew], "k4": lens.radial[3:], "p3 and p4": lens.tangential_gain}
    return [name for name, terms in lacking.items() if any(terms)]


def colmap_lens(lens: Lens) -> tuple[str, list[float]]:
    """The simplest model that holds the lens exactly, and its parameters."""
    if lacking := terms_colmap_lacks(lens):
        raise ValueError(f"COLMAP has no {', '.join(lacking)}")
    params = _full_params(lens)
    if any(params[8:]):
        return "FULL_OPENCV", params
    return ("OPENCV", params[:8]) if any(params[4:]) else ("PINHOLE", params[:4])


def nearest_colmap_lens(lens: Lens) -> tuple[Lens, float]:
    """The least-squares fit that COLMAP can represent, and its maximum error in pixels over the image."""
    if not terms_colmap_lacks(lens):
        return lens, 0.0
    pixels = np.stack(np.meshgrid(np.linspace(0, lens.width, _GRID), np.linspace(0, lens.height, _GRID)), -1)
    rays = lens.unproject(pixels)
    is_valid = np.isfinite(rays).all(-1)

    # The denominator's terms are held fixed: fitting them can put a pole inside the image.
    def with_params(params: NDArray) -> Lens:
        terms = dict(zip(OPENCV_ORDER, params[4:], strict=False))
        fitted = opencv_lens((lens.width, lens.height), params[:4].tolist(), terms)
        return replace(fitted, radial_divisor=lens.radial_divisor)

    def residuals(params: NDArray) -> NDArray:
        return (with_params(params).project(rays[is_valid]) - pixels[is_valid]).ravel()

    fit = least_squares(residuals, _full_params(lens)[:9], x_scale="jac")
    return with_params(fit.x), float(np.linalg.norm(fit.fun.reshape(-1, 2), axis=1).max(initial=0))


def _full_params(lens: Lens) -> list[float]:
    k1, k2, k3 = (*lens.radial, 0.0, 0.0, 0.0)[:3]
    k4, k5, k6 = (*lens.radial_divisor, 0.0, 0.0, 0.0)[:3]
    return [lens.fx, lens.fy, lens.cx, lens.cy, k1, k2, *lens.tangential, k3, k4, k5, k6]
