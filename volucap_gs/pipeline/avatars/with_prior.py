"""What `--prior` adds to a build: a learned start, and a last stage on enhanced renders."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from volucap_gs.avatar.training.footage import Footage
from volucap_gs.avatar.training.start import Start
from volucap_gs.avatar.training.trainer import AvatarTrainer
from volucap_gs.body.surface import BodySurface
from volucap_gs.config.arguments import AvatarArguments
from volucap_gs.core.checksums import file_checksum
from volucap_gs.core.choices import PriorUse
from volucap_gs.core.errors import UserError
from volucap_gs.prior.adaptation import AdaptedPrior
from volucap_gs.prior.enhancer.network import Enhancer
from volucap_gs.prior.enhancer.new_views import enhanced_footage
from volucap_gs.prior.file import Prior, read_prior
from volucap_gs.prior.texels import TexelBody, TexelGrid
from volucap_gs.prior.unet import on_device
from volucap_gs.render.backend import Backend
from volucap_gs.runs.events import Listener, Progressed
from volucap_gs.train.callbacks import Progress

_ENHANCED_STEPS = 300


@dataclass(frozen=True, eq=False)
class UsedPrior:
    path: Path
    prior: Prior
    use: PriorUse

    @classmethod
    def open(cls, own: AvatarArguments) -> Self | None:
        if own.prior_use and not own.prior:
            raise UserError("--prior-use is for --prior: add that, or leave it out.")
        return cls(own.prior, read_prior(own.prior), own.prior_use or PriorUse.START) if own.prior else None

    @property
    def starts(self) -> bool:
        return self.use is not PriorUse.ENHANCER

    @property
    def enhances(self) -> bool:
        return self.use is not PriorUse.START

    @property
    def start_checksum(self) -> str | None:
        return file_checksum(self.path) if self.starts else None

    def require_body(self, surface: BodySurface) -> None:
        self.prior.require_body(surface, self.path)

    def learned_start(
        self, footage: Footage, adapts: bool, backend: Backend, seed: int, listener: Listener
    ) -> Callable[[BodySurface], Start] | None:
        """A build that resumes need not adapt it again."""

        def start(surface: BodySurface) -> Start:
            grid = TexelGrid.of(surface, self.prior.header.settings.prior_texels, backend)
            model = AdaptedPrior(self.prior.start, TexelBody.of(surface, grid, backend), footage, backend)
            if adapts:
                progress = Progress(lambda done: listener(Progressed("adapting the prior", done)))
                model.train(np.random.default_rng([seed, 8]), [progress])
            return model.start()

        return start if self.starts else None

    def train_on_enhanced(
        self, trainer: AvatarTrainer, folder: Path, backend: Backend, seed: int, listener: Listener
    ) -> None:
        listener(Progressed("enhancing new views", 0))
        prior, rng = self.prior, np.random.default_rng([seed, 9])
        enhancer = Enhancer(on_device(prior.enhancer, backend.device), on_device(prior.backbone, backend.device))
        scale = prior.header.settings.pixels_a_metre
        enhanced = enhanced_footage(trainer.model.avatar(), trainer.footage, enhancer, scale, folder, backend, rng)
        progress = Progress(lambda done: listener(Progressed("training on enhanced views", done)))
        trainer.train_on_enhanced(enhanced, _ENHANCED_STEPS, [progress])
