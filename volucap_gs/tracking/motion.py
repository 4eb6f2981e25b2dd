"""Non-rigid registration of one frame's splats to the next frame's images. Appearance is unchanged."""

import numpy as np
import torch
from torch import Tensor

from volucap_gs.dataset.frames import FrameData
from volucap_gs.geometry import sh
from volucap_gs.render.backend import Backend, SplatTensors
from volucap_gs.render.target_cache import TargetCache
from volucap_gs.scene.points import Points
from volucap_gs.tracking.data_terms import hull_term, photometric_term
from volucap_gs.tracking.deformation_graph import DeformationGraph, SkinWeights, displacement_term, farthest_points
from volucap_gs.tracking.error_map import spacing_of
from volucap_gs.tracking.options import MotionOptions

MIN_SPLATS = 50


@torch.no_grad()
def solve_motion(
    splats: SplatTensors,
    expected: Tensor,
    frame: FrameData,
    targets: TargetCache,
    size: float,
    backend: Backend,
    rng: np.random.Generator,
    options: MotionOptions,
) -> SplatTensors:
    """`expected` is how far each splat would go at constant velocity."""
    count = int(np.clip(len(expected) // options.splats_per_node, MIN_SPLATS // 2, options.max_nodes))
    # Surface samples: mostly opaque splats, drawn without replacement.
    draws = torch.tensor(rng.standard_exponential(len(expected), np.float32), device=backend.device)
    samples = (draws / splats.opacity_logits.sigmoid().square()).argsort()[: count * options.samples_per_node]
    chosen = samples[farthest_points(splats.means[samples], count)]
    graph = DeformationGraph(splats.means[chosen], expected[chosen], backend)
    skin = graph.skin(splats.means, expected)
    sample_skin = skin.rows(samples)
    equations = graph.equations_for(sample_skin)

    if expected.any():
        graph.translations = expected[chosen]
        for _ in range(2):
            steps = sample_skin.points + expected[samples] - graph.positions(sample_skin)
            term = displacement_term(steps, torch.ones_like(steps[:, 0]))
            graph.gauss_newton_step(equations, sample_skin, term, options.prediction_stiffness)
    if frame.hull:
        colours = (splats.sh_dc[samples, 0] * sh.DC + 0.5).clamp(0, 1)
        _fit_to_hull(graph, sample_skin, colours, frame.hull, size, backend, rng, options)

    spacing = spacing_of(sample_skin.points, 3, backend)
    seeing = [view for view in frame.views if view.subject_pixels]
    order = rng.permutation(len(seeing))
    for level in options.levels:
        chosen_targets = targets.about([seeing[index] for index in order[: level.views]], level.subject_pixels)
        order = np.roll(order, -level.views)
        moved, points = graph.moved(splats, skin), graph.positions(sample_skin)
        term = photometric_term(moved, points, spacing, chosen_targets, backend, level.with_flow)
        graph.gauss_newton_step(equations, sample_skin, term, level.stiffness)
    return graph.deform(splats, skin)


def _fit_to_hull(
    graph: DeformationGraph,
    skin: SkinWeights,
    colours: Tensor,
    hull: Points,
    size: float,
    backend: Backend,
    rng: np.random.Generator,
    options: MotionOptions,
) -> None:
    """A fast hand no longer overlaps itself in any image, but the hull shows where it went."""
    some, tint = slice(options.hull_samples), options.colour_length * size
    skin, colours = skin.rows(some), colours[some] * tint
    sample = rng.choice(len(hull), min(len(hull), len(colours)), replace=False)
    keys = np.hstack([hull.positions[sample], hull.colours[sample] * (tint / 255)])
    targets, equations = torch.tensor(keys, dtype=torch.float32, device=backend.device), graph.equations_for(skin)
    near = max(options.hull_tolerance * size, 0.7 * graph.spacing)
    for stiffness in options.hull_stiffnesses:
        points = torch.cat([graph.positions(skin), colours], 1)
        term = hull_term(points, targets, near, options.hull_reach * size, backend)
        graph.gauss_newton_step(equations, skin, term, stiffness)
