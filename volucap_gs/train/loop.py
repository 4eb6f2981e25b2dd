"""The training loop, shared by every model, back end and strategy."""

from itertools import groupby
from operator import attrgetter

import numpy as np
import torch

from volucap_gs.core.errors import FrameError
from volucap_gs.render.backend import Backend, Rendering
from volucap_gs.train import solidity
from volucap_gs.train.callbacks import Callbacks
from volucap_gs.train.model import Model
from volucap_gs.train.schedule import MINIFIED_WEIGHT, Schedule
from volucap_gs.train.strategy import Strategy
from volucap_gs.train.tile_sampler import TileSampler
from volucap_gs.train.view_sampler import ViewSampler

CHECK_INTERVAL = 100  # reading the loss makes the host wait for a GPU


def fit(
    model: Model,
    sampler: ViewSampler,
    schedule: Schedule,
    strategy: Strategy,
    backend: Backend,
    rng: np.random.Generator,
    callbacks: Callbacks = (),
    tiles: TileSampler | None = None,
) -> None:
    # A step on a smaller image is quicker in about this proportion, which the ETA relies on.
    work_done = np.cumsum([1 / schedule.shrink_at(step) for step in range(schedule.steps)])
    # A random background for every step: only the right alpha matches the photograph on all of them.
    # Unmasked images get black, as in viewers.
    backgrounds = torch.tensor(rng.random((schedule.steps, 3), np.float32) * sampler.are_masked, device=backend.device)
    losses = torch.zeros((), device=backend.device)
    for step in range(schedule.first_step, schedule.steps):
        progress = step / schedule.steps
        shrink = schedule.shrink_at(step)
        batch = [sampler.next(shrink) for _ in range(schedule.batch_at(step))]
        is_close_up = progress >= schedule.solid_from and step % solidity.INTERVAL == 0
        images_drawn: float = len(batch)
        if step_tiles := None if is_close_up else tiles:
            parts = [step_tiles.sample(each, shrink, progress) for each in batch]
            batch, images_drawn = [part for part, _ in parts], sum(fraction for _, fraction in parts)
        renderings: list[Rendering] = []
        for time, together in groupby(batch, attrgetter("time")):
            cameras = [solidity.close_up(each.camera) if is_close_up else each.camera for each in together]
            splats = model.splats_at(time)
            for callback in callbacks:
                callback.before_render(splats)
            renderings += backend.rasterize_crops(splats, cameras, schedule.sh_degree_at(progress))
        if step_tiles:
            for target, rendering in zip(batch, renderings, strict=True):
                step_tiles.observe(target, rendering.rgba, shrink, progress)
        # By the subject's pixels, not the image's, so that neither crop nor resolution shifts the penalties.
        loss_scale = shrink**2 / (sampler.subject_pixels * images_drawn)
        if shrink > schedule.level_at(step):
            loss_scale *= MINIFIED_WEIGHT
        images = [each.rgba for each in renderings], [target.pixels for target in batch]
        loss = backend.crops_loss(*images, backgrounds[step], schedule.ssim_weight_at(step))
        if is_close_up:
            for rgba, pixels in zip(*images, strict=True):
                loss = loss + solidity.solidity_loss(rgba, pixels, sampler.subject_pixels / shrink**2)
        loss = loss * loss_scale + model.penalty() + strategy.penalty()
        loss.backward()
        model.step(progress)
        losses += loss.detach()
        if (step % CHECK_INTERVAL == 0 or step == schedule.steps - 1) and not losses.isfinite().item():
            raise FrameError(f"training diverged by step {step + 1}; run it again with another --seed")
        del splats  # densification replaces these tensors, and must be able to free them
        for callback in callbacks:
            callback.before_densification(step)
        strategy.after_step(step, renderings, loss_scale)
        for callback in callbacks:
            callback.after_step(step, float(work_done[step] / work_done[-1]))
