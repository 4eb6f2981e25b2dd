"""Non-rigid registration of one frame's splats to the next frame's images. Appearance is unchanged."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import expit
from threadpoolctl import threadpool_limits

from volucap_gs.core.parallel import in_parallel
from volucap_gs.dataset.frames import FrameData
from volucap_gs.geometry import sh
from volucap_gs.imaging.views import downscale_to
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.scene.points import Points
from volucap_gs.scene.splats import Splats
from volucap_gs.tracking.data_terms import displacement_term, hull_term, photometric_term
from volucap_gs.tracking.deformation_graph import DeformationGraph, SkinWeights, farthest_points
from volucap_gs.tracking.options import MotionOptions

MIN_SPLATS = 50


@threadpool_limits.wrap(1, "blas")  # on vectors this short, its threads only get in each other's way
def solve_motion(
    splats: Splats,
    expected: NDArray,
    frame: FrameData,
    size: float,
    backend: Backend,
    rng: np.random.Generator,
    options: MotionOptions,
) -> Splats:
    """`expected` is how far each splat would go at constant velocity."""
    count = int(np.clip(len(splats) // options.splats_per_node, MIN_SPLATS // 2, options.max_nodes))
    # Surface samples: mostly opaque splats, drawn without replacement.
    samples = np.argsort(rng.exponential(size=len(splats)) / expit(splats.opacity_logits.astype(np.float64)) ** 2)
    samples = samples[: count * options.samples_per_node]
    chosen = samples[farthest_points(splats.means[samples], count)]
    graph = DeformationGraph(splats.means[chosen], expected[chosen])
    skin = graph.skin(splats.means, expected)
    sample_skin = SkinWeights(*(part[samples] for part in skin))

    if expected.any():
        graph.translations += expected[chosen]
        for _ in range(2):
            steps = sample_skin.points + expected[samples] - graph.positions(sample_skin)
            graph.gauss_newton_step(
                sample_skin, displacement_term(steps, np.ones(len(samples))), options.prediction_stiffness
            )
    if frame.hull:
        colours = np.clip(splats.sh[samples, 0] * sh.DC + 0.5, 0, 1)
        _fit_to_hull(graph, sample_skin, colours, frame.hull, size, rng, options)

    spacing = float(np.median(KDTree(sample_skin.points).query(sample_skin.points, [4])[0]))
    seeing = [view.without_plate for view in frame.views if view.subject_pixels]
    order = rng.permutation(len(seeing))
    for level in options.levels:
        level_views = in_parallel(
            partial(downscale_to, subject_pixels=level.subject_pixels), [seeing[i] for i in order[: level.views]]
        )
        order = np.roll(order, -level.views)
        moved = SplatTensors.of(graph.deform(splats, skin), backend.device)
        term = photometric_term(moved, graph.positions(sample_skin), spacing, level_views, backend, level.with_flow)
        graph.gauss_newton_step(sample_skin, term, level.stiffness)
    return graph.deform(splats, skin)


def _fit_to_hull(
    graph: DeformationGraph,
    skin: SkinWeights,
    colours: NDArray,
    hull: Points,
    size: float,
    rng: np.random.Generator,
    options: MotionOptions,
) -> None:
    """A fast hand no longer overlaps itself in any image, but the hull shows where it went."""
    every = max(1, len(colours) // options.hull_samples)
    skin, tint = SkinWeights(*(part[::every] for part in skin)), options.colour_length * size
    sample = rng.permutation(len(hull))[: len(skin.points)]
    targets = np.hstack([hull.positions[sample], hull.colours[sample] * (tint / 255)])
    near = max(options.hull_tolerance * size, 0.7 * graph.spacing)
    for stiffness in options.hull_stiffnesses:
        points = np.hstack([graph.positions(skin), colours[::every] * tint])
        graph.gauss_newton_step(skin, hull_term(points, targets, near, options.hull_reach * size), stiffness)
