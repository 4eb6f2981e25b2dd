"""Paints a generated person's skin and face."""

from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from volucap_gs.body.makehuman import load_makehuman
from volucap_gs.body.texels import TexelLayout
from volucap_gs.imaging.srgb import decode_srgb
from volucap_gs.prior.generated.patterns import between, mixed, noise
from volucap_gs.synthetic.canvas import above, bump, oval

_SKINS = (0.3, 0.19, 0.13), (0.96, 0.78, 0.68)
_IRISES = (0.2, 0.11, 0.05), (0.35, 0.5, 0.55)
_MOUTH = 0.0665  # metres below the eyes
_MOUTH_ISLAND = 0.745, 0.143  # its inside is the corner of the UV map beyond this


def painted_skin(layout: TexelLayout, hair: NDArray, rng: Generator, models: Path | None) -> NDArray:
    """[texels, 3]. It is painted on the average body, so the features lie right on any other."""
    source = load_makehuman(models)
    vertices, quads = source.shape_space()[0], source.surface()[0]
    rows, eye = np.unique(quads), vertices[source.group("joint-l-eye")].mean(0)
    is_eyeball = np.isin(rows, [source.group(f"helper-{side}-eye") for side in "lr"])
    points, skin = layout.at(vertices[rows]), between(*_SKINS, rng)
    x, y, z = (np.column_stack([abs(points[:, 0]), points[:, 1:]]) - (0, *eye[1:])).T
    is_face, from_eye, white = z > -0.015, x - eye[0], decode_srgb(np.full(3, 0.88, "f4"))
    eyeballs, lips = layout.at(is_eyeball[:, None])[:, 0], skin * rng.uniform((0.6, 0.3, 0.35), (0.85, 0.5, 0.55))
    v, u = np.argwhere(layout.is_used).T / len(layout.is_used)
    behind_lips = oval(x, y + _MOUTH, 0.025, 0.013) * above(0.025 - 25 * x**2 - z, 0.004) * (z > -0.06)
    in_mouth = np.maximum(behind_lips, (u > _MOUTH_ISLAND[0]) & (v < _MOUTH_ISLAND[1]))
    brows = oval(from_eye - 0.003, y - 0.02 + 10 * from_eye**2, 0.023, rng.uniform(0.0025, 0.005))
    colours = skin * np.exp(0.04 * noise(points, 0.003, rng) + 0.03 * noise(points, 0.012, rng))[:, None]
    for colour, cover in (
        (skin * (0.9, 0.7, 0.7), 0.6 * bump(from_eye - 0.012, y + 0.035, 0.02, 0.02) * is_face),
        (0.35 * skin, 0.8 * bump(from_eye, y, 0.016, 0.007) * is_face),
        (0.5 * hair, brows * is_face),
        (lips, oval(x, y + _MOUTH + 0.001, 0.025, rng.uniform(0.008, 0.011)) * is_face),
        (0.12 * lips, in_mouth),
        (white, eyeballs),
        (between(*_IRISES, rng), eyeballs * oval(from_eye, y, 0.006, 0.006)),
        (0.01 * white, eyeballs * oval(from_eye, y, 0.0025, 0.0025)),
    ):
        colours = mixed(colours, colour, cover)
    return colours
