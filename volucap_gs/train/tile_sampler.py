"""Importance sampling of tiles: a step draws part of its image, and most often where error is left."""

from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from volucap_gs.render.backend import TILE
from volucap_gs.render.filters import enlarged
from volucap_gs.render.loss import composite_for_comparison
from volucap_gs.render.target import Target

_STRIDE = 2  # errors are measured on every other row and column
_LEAST_COVER = 0.25  # of a tile: a few pixels of outline do not count as a whole tile of error
_SMOOTHING = 0.1  # of the typical error, from view to view


class TileOptions(NamedTuple):
    """The larger the subject, the more of a step's cost lies in its pixels, and the fewer tiles are drawn."""

    whole_pixels: float  # a subject of this many pixels is drawn whole
    start: float = 0.0  # progress
    min_fraction: float = 0.35  # of the tiles that have the typical error
    max_fraction: float = 0.75  # above it, the sampling costs more than it saves
    min_probability: float = 0.2  # for a tile of the subject that has no error
    visits: int = 7  # to a view, before it is drawn whole and measured again

    def fraction(self, subject_pixels: float) -> float:
        fraction = max(self.min_fraction, (self.whole_pixels / subject_pixels) ** 0.25)
        return fraction if fraction <= self.max_fraction else 1.0


@dataclass(eq=False)
class _ViewTiles:
    probabilities: Tensor  # [down, across]
    phases: Tensor  # likewise: a tile is drawn each time that its sum of probabilities passes 1, so at even intervals
    visits_left: int


def tile_errors(rgba: Tensor, target: Target) -> tuple[Tensor, Tensor]:
    """[down, across] each: the RMS error where there is a subject or a splat, and how much of the tile that is."""
    rgba, pixels = (each[:, ::_STRIDE, ::_STRIDE].contiguous() for each in (rgba.detach(), target.pixels))
    squares = torch.sub(*composite_for_comparison(rgba, pixels, target.is_masked)).square().mean(0)
    maps, side = torch.stack([squares, torch.maximum(pixels[3] / 255, rgba[3])]), TILE // _STRIDE
    squares, cover = avg_pool2d(pad(maps, (0, -maps.shape[2] % side, 0, -maps.shape[1] % side)), side)
    return (squares / cover.clamp_min(_LEAST_COVER)).sqrt(), cover


class TileSampler:
    """Nothing here waits for the device."""

    def __init__(self, options: TileOptions, subject_pixels: float, generator: torch.Generator) -> None:
        self._options, self._subject_pixels, self._generator = options, subject_pixels, generator
        self._views = WeakKeyDictionary[Target, _ViewTiles]()
        self._typical: dict[int, Tensor] = {}  # by shrink, over all views: one with more error gets more tiles

    def _fraction(self, shrink: int, progress: float) -> float:
        return self._options.fraction(self._subject_pixels / shrink**2) if progress >= self._options.start else 1.0

    def sample(self, target: Target, shrink: int, progress: float) -> tuple[Target, float]:
        """The target with tiles left out and marked invalid, or else itself; and about what fraction is kept."""
        if not (view := self._views.get(target)) or not view.visits_left:
            return target, 1.0
        view.visits_left -= 1
        tiles, pixels = view.phases.frac_().add_(view.probabilities) >= 1, target.pixels.clone()
        is_drawn = enlarged(tiles.view(torch.uint8), TILE)[: pixels.shape[1], : pixels.shape[2]]
        pixels[4::4].mul_(is_drawn)  # the validity, and the weight of the alpha loss
        part = replace(target, camera=replace(target.camera, tiles=tiles), pixels=pixels)
        return part, self._fraction(shrink, progress)

    def observe(self, target: Target, rgba: Tensor, shrink: int, progress: float) -> None:
        """Takes each render of what `sample` gave."""
        if target.camera.tiles is not None or (fraction := self._fraction(shrink, progress)) == 1:
            return
        errors, cover = tile_errors(rgba, target)
        mean = ((errors * cover).sum() / cover.sum().clamp_min(1e-3)).clamp_min(1e-6)
        typical = self._typical[shrink] = self._typical.get(shrink, mean).lerp(mean, _SMOOTHING)
        probabilities = (errors * (fraction / typical)).clamp(self._options.min_probability, 1) * (cover > 0)
        phases = torch.rand(errors.shape, generator=self._generator, device=errors.device)
        self._views[target] = _ViewTiles(probabilities, phases, self._options.visits)
