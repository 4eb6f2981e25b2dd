"""Trains a frame's splats to look like another segment's splats of that frame, so that the cut does not pop."""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from volucap_gs.dataset.frames import FrameData
from volucap_gs.geometry.transforms import Similarity, normalized
from volucap_gs.render.backend import Backend, DeviceCamera, SplatTensors
from volucap_gs.render.target_cache import TargetCache
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.view import View, subject_size
from volucap_gs.tracking.model import TrackedModel, TrackedSplats
from volucap_gs.tracking.options import BlendOptions, TemporalRegularization, fraction_of
from volucap_gs.tracking.tracker import TrackResult, TrackState
from volucap_gs.train.callbacks import Callbacks
from volucap_gs.train.from_scratch import TrainOptions, prune
from volucap_gs.train.loop import fit
from volucap_gs.train.strategy import NoDensification
from volucap_gs.train.view_sampler import ShuffledViews


def _cameras(frame: FrameData, orbit_degrees: float, rng: np.random.Generator) -> list[Camera]:
    """The rig's cameras, and as many virtual ones between them, where the two segments differ most."""
    cameras, centre = [view.camera for view in frame.views if view.subject_pixels], frame.points.positions.mean(0)
    axes = normalized(np.cross([each.centre - centre for each in cameras], rng.normal(size=(len(cameras), 3))))
    rotations = Rotation.from_rotvec(orbit_degrees * axes, degrees=True).as_matrix()
    orbits = (Similarity(1.0, each, centre - each @ centre) for each in rotations)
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


def blend_towards(
    other: Splats,
    weight: float,
    result: TrackResult,
    frame: FrameData,
    training: TrainOptions,
    backend: Backend,
    rng: np.random.Generator,
    options: BlendOptions,
    callbacks: Callbacks = (),
) -> TrackResult:
    """The result's own splats, trained on renders that are `weight` of the way to those of `other`."""
    state, count = result.state, len(result.state.splats)
    if not (count and len(other)):
        return result
    own, theirs = (SplatTensors.of(each, backend.device) for each in (state.splats, other))
    views = [_blend(own, theirs, weight, camera, backend) for camera in _cameras(frame, options.orbit_degrees, rng)]
    size, freedom = (
        subject_size(frame.views, frame.points.positions),
        torch.full_like(own.opacity_logits, options.freedom),
    )
    start = TrackedSplats(own, torch.arange(count, device=backend.device))
    model = TrackedModel(start, freedom, frame.views, training, size, backend, TemporalRegularization(l1_weight=0))
    sampler = ShuffledViews(views, TargetCache(backend), rng)
    schedule = training.refinement(sampler, fraction_of(training.steps, options.step_fraction))
    fit(model, sampler, schedule, NoDensification(), backend, rng, callbacks)
    if not training.exact_count:
        prune(model, frame.belongs)
    blended = model.result()
    rows = blended.parent_rows.cpu().numpy()
    # No reference PSNR, or the next frame would get extra work that undoes the blend.
    state = TrackState(state.number, blended.splats.to_splats(), state.ids[rows], state.velocities[rows], None)
    return replace(result, state=state, steps=result.steps + schedule.steps, deaths=result.deaths + count - len(rows))
