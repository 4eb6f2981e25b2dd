"""The interface of a trainable model, and the static model of one frame."""

import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from volucap_gs.geometry import sh
from volucap_gs.render.backend import ADAM_BETA2, Backend, SplatTensors
from volucap_gs.scene.points import Points
from volucap_gs.scene.splats import Splats
from volucap_gs.train.parameters import Parameters

NEIGHBOURS = 3
_MAX_SH_DC = 3.3  # SPZ stores no more, so a splat beyond it would change colour there
_SPECULAR_LR_SCALES = {"sh_rest": 10.0, "means": 10.0, "opacity_logits": 2.0, "log_scales": 1.5, "quats_wxyz": 1.5}
_SPECULAR_OPACITY_WEIGHT = 0.1  # thins out the skin that hides the reflection


class Model(Protocol):
    def splats_at(self, time: float) -> SplatTensors: ...

    def penalty(self) -> Tensor | float:
        """Added to the image loss, after `splats_at`."""

    def step(self, progress: float) -> None:
        """Follows the gradients; `progress` runs from 0 to 1."""


@dataclass(frozen=True)
class LearningRates:
    """Adam's first learning rates, and the fraction of them that is left at the end."""

    means: float = 1.3e-3  # of the subject's size
    log_scales: float = 2.5e-2
    quats_wxyz: float = 1.2e-2
    opacity_logits: float = 6e-2
    sh_dc: float = 1e-2
    sh_rest: float = 2e-3
    means_decay: float = 1 / 30
    others_decay: float = 1 / 5
    # Over this last fraction of the steps they also fall to nearly nothing, or the last few views would count the most.
    cool_down: float = 0.25
    beta2: float = ADAM_BETA2  # with less, Adam sooner forgets the large gradients of a splat's first steps

    def at(self, progress: float, subject_size: float, gain: float) -> dict[str, float]:
        if self.cool_down:
            gain *= min(1.0, 0.02 + (1 - progress) / self.cool_down)
        rates = {name: gain * getattr(self, name) * self.others_decay**progress for name in SplatTensors._fields}
        return rates | {"means": gain * self.means * subject_size * self.means_decay**progress}


# Kerbl et al. give 1.6e-4 of the rig's radius for the means; a person is about a quarter of that.
PUBLISHED_RATES = LearningRates(7e-4, 5e-3, 1e-3, 5e-2, 2.5e-3, 1.25e-4, means_decay=0.01, others_decay=1, cool_down=0)


class StaticModel:
    def __init__(
        self,
        splats: Splats | SplatTensors,
        backend: Backend,
        rates: LearningRates,
        subject_size: float,
        gain: float = 1.0,
        thinnest: float = 0,
        widest: float = math.inf,
    ) -> None:
        tensors = SplatTensors.of(splats, backend.device) if isinstance(splats, Splats) else splats
        self.parameters = Parameters(tensors._asdict(), backend, rates.beta2)
        self.device, self.subject_size = backend.device, subject_size
        self._rates, self._gain = rates, gain
        self._specularity: Tensor | None = None
        self._row_lr_scales: dict[str, Tensor] = {}
        self._log_scale_limits = math.log(thinnest) if thinnest else -math.inf, math.log(widest)

    def __len__(self) -> int:
        return len(self.parameters["means"])

    @property
    def mean_spacing(self) -> float:
        """The size at which these splats would tile the subject's silhouette."""
        return self.subject_size / max(1, len(self)) ** 0.5

    def splats(self) -> SplatTensors:
        return SplatTensors(*(self.parameters[name] for name in SplatTensors._fields))

    def splats_at(self, time: float) -> SplatTensors:
        return self.splats()

    def penalty(self) -> Tensor | float:
        if self._specularity is None:
            return 0.0
        return _SPECULAR_OPACITY_WEIGHT * (self._specularity * self.parameters["opacity_logits"].sigmoid()).mean()

    def rates(self, progress: float) -> dict[str, float]:
        return self._rates.at(progress, self.subject_size, self._gain)

    def step(self, progress: float) -> None:
        self.parameters.step(self.rates(progress), self._row_lr_scales)
        self._limit_values()

    def limit_width(self, widest: float) -> None:
        self._log_scale_limits = self._log_scale_limits[0], math.log(widest)

    @torch.no_grad()
    def _limit_values(self) -> None:
        """Rasterizers draw a splat of no size as a dot, which passes for a surface only at the cameras' own scale."""
        self.parameters["log_scales"].clamp_(*self._log_scale_limits)
        self.parameters["sh_dc"].clamp_(-_MAX_SH_DC, _MAX_SH_DC)

    def _take_rows(self, rows: Tensor) -> None:
        self.parameters.take_rows(rows)
        if self._specularity is not None:
            self.set_specularity(self._specularity[rows])

    def set_specularity(self, specularity: Tensor) -> None:
        """[N], from 0 for diffuse to 1. A reflection lies behind its mirror, so specular splats must also move."""
        self._specularity = specularity
        self._row_lr_scales = {name: 1 + (gain - 1) * specularity for name, gain in _SPECULAR_LR_SCALES.items()}

    def keep(self, mask: Tensor) -> None:
        self._take_rows(mask.nonzero()[:, 0])

    def add_copies(self, sources: Tensor) -> Tensor:
        """Appends a copy of each source with no momentum, and returns the copies' rows."""
        count = len(self)
        self._take_rows(torch.cat([torch.arange(count, device=self.device), sources]))
        copies = torch.arange(count, len(self), device=self.device)
        self.parameters.reset_moments(copies)
        return copies


def splats_from_points(
    points: Points, sh_degree: int, distances: NDArray | None = None, opacity: float = 0.6, size: float = 0.5
) -> Splats:
    """Round splats that just reach their neighbours.

    For points that were picked from a larger cloud, give each one's `distances` to itself and its `NEIGHBOURS` there.
    """
    if distances is None:
        distances = KDTree(points.positions).query(points.positions, NEIGHBOURS + 1)[0]
    count, gaps = len(points), distances[:, 1:].mean(1)
    median = np.median(usable) if len(usable := gaps[np.isfinite(gaps) & (gaps > 0)]) else 0.01
    scales = size * np.clip(gaps, 0.3 * median, 10 * median)
    dc_only = Splats(
        points.positions.astype(np.float32),
        np.log(scales, dtype=np.float32)[:, None].repeat(3, 1),
        np.tile(np.array([1, 0, 0, 0], np.float32), (count, 1)),
        np.full(count, np.log(opacity / (1 - opacity)), np.float32),
        sh.dc_from_colour(points.colours[:, None].astype(np.float32) / 255),
    )
    return dc_only.with_sh_degree(sh_degree)


def splats_from_hair_seeds(hair_seeds: Points, sh_degree: int, width: float) -> Splats:
    """Faint and thin, whatever their spacing."""
    splats = splats_from_points(hair_seeds, sh_degree, opacity=0.3)
    return replace(splats, log_scales=np.full_like(splats.log_scales, math.log(0.4 * width)))
