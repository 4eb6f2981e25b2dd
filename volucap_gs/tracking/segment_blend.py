"""Fits a frame's splats to the look of other splats of the same moment, so that one can give way to the other."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from volucap_gs.geometry.transforms import Similarity, normalized
from volucap_gs.render.backend import Backend, DeviceCamera, SplatTensors
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.view import View, subject_size
from volucap_gs.tracking.model import TemporalRegularization, TrackedModel
from volucap_gs.tracking.moment import Moment
from volucap_gs.tracking.tracker import Outcome, usual_steps
from volucap_gs.train.from_scratch import remove_useless
from volucap_gs.train.loop import fit
from volucap_gs.train.strategy import NoDensification
from volucap_gs.train.view_sampler import ShuffledViews

STEP_SHARE = 0.15  # of a frame from scratch
_LOOSENESS = 0.3
_ORBIT_DEGREES = 15.0  # about half the way to a rig's next camera


def _cameras(moment: Moment, rng: np.random.Generator) -> list[Camera]:
    """The rig's, and as many between them: two results agree where the photographs are, and differ elsewhere."""
    cameras, centre = [view.camera for view in moment.views if view.subject_pixels], moment.points.positions.mean(0)
    axes = normalized(np.cross([each.centre - centre for each in cameras], rng.normal(size=(len(cameras), 3))))
    turns = Rotation.from_rotvec(_ORBIT_DEGREES * axes, degrees=True).as_matrix()
    orbits = (Similarity(1.0, turn, centre - turn @ centre) for turn in turns)
    return [*cameras, *(camera.moved(orbit) for camera, orbit in zip(cameras, orbits, strict=True))]


@torch.no_grad()
def _blend(own: SplatTensors, other: SplatTensors, weight: float, camera: Camera, backend: Backend) -> View:
    on_device = DeviceCamera.of(camera, backend.device)
    mine, theirs = (backend.rasterize(each, on_device, each.sh_degree).rgba for each in (own, other))
    rgba = torch.lerp(mine, theirs, weight)
    straight = torch.cat([rgba[:3] / rgba[3:].clamp(min=1e-4), rgba[3:]])
    levels = (255 * straight.clamp(0, 1)).round().to(torch.uint8).permute(1, 2, 0).cpu().numpy()
    height, width = levels.shape[:2]
    colour, matte = np.ascontiguousarray(levels[..., :3]), np.ascontiguousarray(levels[..., 3])
    return View(camera, colour, matte, np.ones((height, width), bool), (0, 0, width, height))


def fitted_to(
    other: Splats,
    weight: float,
    moment: Moment,
    outcome: Outcome,
    backend: Backend,
    rng: np.random.Generator,
    on_progress: Callable[[float], None],
) -> Outcome:
    """The outcome's own splats, looking `weight` of the way like the `other` ones."""
    state, recipe = outcome.state, moment.recipe
    if not (len(state.splats) and len(other)):
        return outcome
    own, theirs = (SplatTensors.of(each, backend.device) for each in (state.splats, other))
    views = [_blend(own, theirs, weight, camera, backend) for camera in _cameras(moment, rng)]
    size, count = subject_size(moment.views, moment.points.positions), len(state.splats)
    sizes = size, recipe.thinnest(moment.views, size), recipe.widest(moment.views[0].is_masked, size)
    model = TrackedModel(
        state.splats, np.arange(count), np.full(count, _LOOSENESS), *sizes, backend, TemporalRegularization(hold=0)
    )
    targets = ShuffledViews(views, backend.device, rng)
    schedule = recipe.refinement(targets, usual_steps(recipe.steps, STEP_SHARE))
    fit(model, targets, schedule, NoDensification(), backend, rng, on_progress)
    if not recipe.exact_count:
        remove_useless(model, moment.belongs)
    rows, splats = model.origins(), model.splats().to_splats()
    # With no standard, or the next frame would be given extra work that pulls it back.
    state = replace(state, splats=splats, ids=state.ids[rows], velocities=state.velocities[rows], standard=None)
    return replace(
        outcome, state=state, steps=outcome.steps + schedule.steps, deaths=outcome.deaths + count - len(rows)
    )
