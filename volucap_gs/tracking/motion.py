"""Moves one frame's splats onto the next frame's images, appearance unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import expit
from threadpoolctl import threadpool_limits

from volucap_gs.core.parallel import in_parallel
from volucap_gs.geometry import sh
from volucap_gs.imaging.views import shrunk_to
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.scene.points import Points
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.view import View
from volucap_gs.tracking.data_terms import displacement_term, hull_term, photometric_term
from volucap_gs.tracking.deformation_graph import DeformationGraph, SkinWeights, spread_rows

MIN_SPLATS = 50


@dataclass(frozen=True)
class PyramidLevel:
    """One round of comparing renders with photographs."""

    views: int
    subject_pixels: float  # larger images are shrunk to this
    stiffness: float
    with_flow: bool


@dataclass(frozen=True)
class MotionOptions:
    """Lengths are in subject sizes, about 0.75 m for a person."""

    splats_to_a_node: int = 30
    max_nodes: int = 3000
    probes_to_a_node: int = 8
    hull_stiffnesses: tuple[float, ...] = (30, 20, 10, 5)
    hull_near: float = 0.03  # the hull itself is about this far from the true surface
    hull_reach: float = 0.35
    colour_length: float = 0.1  # what black against white counts as, when matching to the hull
    looks: tuple[PyramidLevel, ...] = (
        PyramidLevel(10, 4e4, 3.0, True),
        PyramidLevel(11, 4e4, 0.5, True),
        PyramidLevel(14, 1.5e5, 0.2, False),
        PyramidLevel(14, 6e5, 0.1, False),
    )


@threadpool_limits.wrap(1, "blas")  # on vectors this short, its threads only get in each other's way
def move(
    splats: Splats,
    expected: NDArray,
    views: Sequence[View],
    hull: Points | None,
    size: float,
    backend: Backend,
    rng: np.random.Generator,
    options: MotionOptions,
) -> Splats:
    """`expected` is how far each splat would go at constant velocity."""
    count = int(np.clip(len(splats) // options.splats_to_a_node, MIN_SPLATS // 2, options.max_nodes))
    # Probes stand for the surface: mostly opaque splats, drawn without repeats.
    probes = np.argsort(rng.exponential(size=len(splats)) / expit(splats.opacity_logits.astype(np.float64)) ** 2)
    probes = probes[: count * options.probes_to_a_node]
    chosen = probes[spread_rows(splats.means[probes], count)]
    nodes = DeformationGraph(splats.means[chosen], expected[chosen])
    skin = nodes.skin(splats.means, expected)
    probe_skin = SkinWeights(*(part[probes] for part in skin))

    if expected.any():
        nodes.shifts += expected[chosen]
        for _ in range(2):
            steps = probe_skin.points + expected[probes] - nodes.positions(probe_skin)
            nodes.follow(probe_skin, displacement_term(steps, np.ones(len(probes))), 3.0)
    if hull is not None:
        colours = np.clip(splats.sh[probes, 0] * sh.DC + 0.5, 0, 1)
        _approach(nodes, probe_skin, colours, hull, size, rng, options)

    spacing = float(np.median(KDTree(probe_skin.points).query(probe_skin.points, [4])[0]))
    seeing = [view.without_plate for view in views if view.subject_pixels]
    order = rng.permutation(len(seeing))
    for look in options.looks:
        witnesses = in_parallel(
            partial(shrunk_to, subject_pixels=look.subject_pixels), [seeing[i] for i in order[: look.views]]
        )
        order = np.roll(order, -look.views)
        moved = SplatTensors.of(nodes.carry(splats, skin), backend.device)
        pulls = photometric_term(moved, nodes.positions(probe_skin), spacing, witnesses, backend, look.with_flow)
        nodes.follow(probe_skin, pulls, look.stiffness)
    return nodes.carry(splats, skin)


def _approach(
    nodes: DeformationGraph,
    skin: SkinWeights,
    colours: NDArray,
    hull: Points,
    size: float,
    rng: np.random.Generator,
    options: MotionOptions,
) -> None:
    """A fast hand no longer overlaps itself in any image, but the hull shows where it went."""
    every = max(1, len(colours) // 5000)
    skin, tint = SkinWeights(*(part[::every] for part in skin)), options.colour_length * size
    sample = rng.permutation(len(hull))[: len(skin.points)]
    targets = np.hstack([hull.positions[sample], hull.colours[sample] * (tint / 255)])
    near = max(options.hull_near * size, 0.7 * nodes.spacing)
    for stiffness in options.hull_stiffnesses:
        points = np.hstack([nodes.positions(skin), colours[::every] * tint])
        nodes.follow(skin, hull_term(points, targets, near, options.hull_reach * size), stiffness)
