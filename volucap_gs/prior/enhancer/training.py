"""Trains the enhancer on crops of triplets, with pixel and perceptual losses."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad, smooth_l1_loss

from volucap_gs.prior.enhancer.network import Enhancer, over_grey, rgba_of
from volucap_gs.prior.optimizer import TrainedWeights
from volucap_gs.prior.unet import Weights
from volucap_gs.render.devices import network_mode
from volucap_gs.scene.view import View
from volucap_gs.train.callbacks import Callbacks
from volucap_gs.train.view_cache import ViewCache

_SIDE, _BATCH = 128, 4
_PERCEPTUAL_WEIGHT, _HUBER_WIDTH = 0.02, 0.15


def _place_on(view: View, rng: np.random.Generator) -> tuple[int, int]:
    points = cv2.findNonZero(view.matte).reshape(-1, 2)
    x, y = points[rng.integers(len(points))]
    return int(x), int(y)


def _crop(planes: Tensor, x: int, y: int) -> Tensor:
    return pad(planes, (_SIDE // 2,) * 4)[:, y : y + _SIDE, x : x + _SIDE]


def _example(triplets: ViewCache, index: int, rng: np.random.Generator) -> list[Tensor]:
    """Crops of the render, the reference, the truth, and where that is known."""
    render, reference, truth = (triplets.view(index, part) for part in range(3))
    x, y = _place_on(truth, rng)
    height = round(y / len(truth.matte) * len(reference.matte))  # the same part of the body is about as high
    across = int(np.median(cv2.findNonZero(reference.matte).reshape(-1, 2)[:, 0]))
    known = torch.from_numpy(truth.valid[None].astype(np.float32))
    own, true, known = (_crop(each, x, y) for each in (rgba_of(render), rgba_of(truth), known))
    crops = own, _crop(rgba_of(reference), across, height), true, known
    return [each.flip(2) for each in crops] if rng.random() < 0.5 else list(crops)


def enhancer_loss(enhancer: Enhancer, renders: Tensor, references: Tensor, truths: Tensor, known: Tensor) -> Tensor:
    """The perceptual part is LPIPS without its learned weights."""
    enhanced = torch.lerp(truths, enhancer(renders, references), known)
    ours, theirs = (torch.cat([over_grey(each), each[:, 3:] / 2], 1) for each in (enhanced, truths))
    loss = smooth_l1_loss(ours, theirs, beta=_HUBER_WIDTH)
    for own, true in zip(enhancer.features(enhanced), enhancer.features(truths), strict=True):
        loss = loss + _PERCEPTUAL_WEIGHT * (normalize(own) - normalize(true)).square().sum(1).mean()
    return loss


def train_enhancer(
    weights: TrainedWeights,
    backbone: Weights,
    triplets: ViewCache,
    count: int,
    steps: range,
    seed: int,
    callbacks: Callbacks,
) -> None:
    """`triplets` holds `count` of them, each as a frame."""
    enhancer, device = Enhancer(weights, backbone), backbone["conv1.bias"].device
    with network_mode():
        for step in steps:
            rng = np.random.default_rng([seed, 4, step])
            batch = [_example(triplets, index, rng) for index in rng.integers(count, size=_BATCH).tolist()]
            enhancer_loss(enhancer, *(torch.stack(each).to(device) for each in zip(*batch, strict=True))).backward()
            weights.step(step / steps.stop)
            for callback in callbacks:
                callback.after_step(step, (step + 1) / steps.stop)
