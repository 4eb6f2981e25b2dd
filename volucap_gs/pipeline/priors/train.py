"""`prior train`: gathers the people, trains the prior and then the enhancer, and writes both with a report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from volucap_gs.config.arguments import AvatarArguments, PriorArguments, TakeArguments
from volucap_gs.config.prior_settings import PriorSettings
from volucap_gs.config.settings import resolve_arguments, resolve_prior_settings
from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.parsing import size_text
from volucap_gs.core.publish import temp_folder
from volucap_gs.pipeline.avatars.outputs import checked_outputs
from volucap_gs.pipeline.avatars.takes import CheckedTake, check_takes
from volucap_gs.pipeline.performers import given_input_flag
from volucap_gs.pipeline.priors.checkpoint import NetworkCheckpoint
from volucap_gs.pipeline.priors.evaluation import mean_scores, score_person
from volucap_gs.pipeline.priors.page import prior_page
from volucap_gs.pipeline.priors.people import People
from volucap_gs.prior.enhancer.backbone import load_backbone
from volucap_gs.prior.enhancer.network import Enhancer, enhancer_shapes
from volucap_gs.prior.enhancer.training import train_enhancer
from volucap_gs.prior.enhancer.triplets import make_triplets
from volucap_gs.prior.file import SUFFIX, Header, Prior, write_prior
from volucap_gs.prior.network import prior_shapes
from volucap_gs.prior.optimizer import TrainedWeights
from volucap_gs.prior.subjects import Subject
from volucap_gs.prior.training import train_prior
from volucap_gs.prior.unet import Weights, first_weights, learning_rate, on_device
from volucap_gs.render.backend import Backend
from volucap_gs.render.devices import open_backend
from volucap_gs.report.page import write_page
from volucap_gs.runs.events import Listener, Planned, Progressed, RunLog, part_of
from volucap_gs.runs.sequence import plan_of
from volucap_gs.skeleton.networks import require_litert
from volucap_gs.train.callbacks import Progress
from volucap_gs.train.view_cache import ViewCache

MAX_PEOPLE = 1000
_PEOPLE_PER_HELD_OUT, _MAX_HELD_OUT = 8, 12
_ENHANCER_STEPS_PER_AVATAR, _MAX_AVATARS = 30, 1000  # that triplets are made from
_SECONDS_PER_TAKE, _SECONDS_PER_GENERATED, _SECONDS_PER_STEP = 60, 2, 0.15  # roughly, for the progress alone
_PRIOR_TRAINED, _TRIPLETS_MADE = 0.5, 0.62  # of the training's time


@dataclass(frozen=True)
class TrainedPrior:
    out: Path
    report: Path
    bytes: int
    trained_on: list[str]
    held_out: list[str]
    scores: dict[str, float]  # PSNR on those: without_prior, with_prior and enhanced


def _all_checked(names: Sequence[str], arguments: TakeArguments, log: RunLog) -> list[CheckedTake]:
    """All of an archive's faults are named at once. A take that is given twice counts once."""
    checked, faults = dict[Path, CheckedTake](), []
    for name in names:
        own = replace(arguments, profile=None) if plan_of(Path(name)) else arguments  # it still sets the prior's size
        try:
            (take,) = check_takes([name], own, AvatarArguments(), log)
            checked[take.source.dataset.take.folder.resolve()] = take
        except UserError as error:
            faults.append(str(error))
    if faults:
        raise UserError("\n".join(dict.fromkeys(faults)))
    return list(checked.values())


def _checked_takes(names: Sequence[str], arguments: TakeArguments, generated: int, log: RunLog) -> list[CheckedTake]:
    if not (generated >= 0 and 0 < len(names) + generated <= MAX_PEOPLE):
        raise UserError(f"A prior is trained on 1 to {MAX_PEOPLE:,} people: name takes, or add --generated 24.")
    if names:
        require_litert()
        return _all_checked(names, replace(arguments, holdout=0), log)
    if given := "--frames" if arguments.frames else given_input_flag(replace(arguments, profile=None)):
        raise UserError(f"{given} is for takes, and none is named: leave it out.")
    return []


def _held_out(count: int) -> list[int]:
    return list(range(count))[1::_PEOPLE_PER_HELD_OUT][:_MAX_HELD_OUT]


class _Training:
    def __init__(self, people: People, subjects: Sequence[Subject], seed: int, cache: Path, listener: Listener) -> None:
        self._subjects, self._seed, self._listener, self._cache = subjects, seed, listener, cache
        self._settings, self._scratch, self._backend = people.settings, people.scratch, people.backend
        self._inputs = [people.fingerprints, people.settings.prior_texels, seed]
        self.checkpoints: list[NetworkCheckpoint] = []

    def _resumed(self, name: str, width: int, weights: TrainedWeights, steps: int) -> range:
        """Each network depends on those before it."""
        self._inputs.append([name, width, steps])
        self.checkpoints.append(NetworkCheckpoint(self._cache, self._inputs, weights, steps))
        if (left := self.checkpoints[-1].resume()).start:
            self._listener(Planned({"Resuming": f"the {name}, after step {left.start:,} of {steps:,}"}))
        return left

    def _progress(self, doing: str, start: float, end: float) -> Progress:
        return Progress(lambda done: self._listener(Progressed(doing, start + done * (end - start))))

    def prior(self) -> TrainedWeights:
        width, rng = self._settings.prior_width, np.random.default_rng([self._seed, 5])
        weights = TrainedWeights(first_weights(prior_shapes(width), rng), learning_rate(width), self._backend)
        steps = self._resumed("prior", width, weights, self._settings.prior_steps)
        callbacks = self._progress("training the prior", 0, _PRIOR_TRAINED), self.checkpoints[-1]
        train_prior(weights, self._subjects, steps, self._seed, self._backend, callbacks)
        return weights

    def _triplets(self, prior: Weights) -> tuple[ViewCache, int]:
        (folder := self._scratch / "triplets").mkdir()
        triplets, count = ViewCache(folder), 0
        avatars = min(1 + self._settings.enhancer_steps // _ENHANCER_STEPS_PER_AVATAR, _MAX_AVATARS)
        progress = self._progress("making the enhancer's examples", _PRIOR_TRAINED, _TRIPLETS_MADE)
        for index in range(avatars):
            progress.on_progress(index / avatars)
            subject, rng = self._subjects[index % len(self._subjects)], np.random.default_rng([self._seed, 3, index])
            with threadpool_limits(1, "blas"):
                for triplet in make_triplets(prior, subject, rng, self._backend):
                    triplets.add(count, triplet)
                    count += 1
        return triplets, count

    def enhancer(self, prior: Weights, backbone: Weights) -> TrainedWeights:
        width, rng = self._settings.enhancer_width, np.random.default_rng([self._seed, 6])
        weights = TrainedWeights(first_weights(enhancer_shapes(width), rng), learning_rate(width), self._backend)
        if steps := self._resumed("enhancer", width, weights, self._settings.enhancer_steps):
            callbacks = self._progress("training the enhancer", _TRIPLETS_MADE, 1), self.checkpoints[-1]
            train_enhancer(weights, backbone, *self._triplets(prior), steps, self._seed, callbacks)
        return weights


def _plan_lines(people: People, held_out: Sequence[str], settings: PriorSettings, backend: Backend) -> dict[str, str]:
    steps = f"{settings.prior_steps:,} steps of the prior and {settings.enhancer_steps:,} of the enhancer"
    lines = {"People": f"{len(people.subjects) - len(held_out)}", "Held out": listed(held_out) or "nobody"}
    return lines | {"Training": f"{len(people.subjects[0].body.grid):,} texels, {steps}, on {backend.description}"}


def train_prior_file(
    names: Sequence[str], arguments: TakeArguments, own: PriorArguments, listener: Listener
) -> TrainedPrior:
    (output, page), log = checked_outputs(arguments.out, SUFFIX, ".prior.html", arguments.overwrite), RunLog(listener)
    settings, seed, generated = (
        resolve_prior_settings(arguments),
        resolve_arguments(arguments)[0].seed,
        own.generated or 0,
    )
    takes, backend = _checked_takes(names, arguments, generated, log), open_backend(arguments.device)
    backbone, cache = load_backbone(own.models), arguments.out_root / "prior-cache"
    steps = settings.prior_steps + settings.enhancer_steps
    seconds = np.cumsum([_SECONDS_PER_TAKE * len(takes), _SECONDS_PER_GENERATED * generated, _SECONDS_PER_STEP * steps])
    takes_read, gathered, _ = (seconds / seconds[-1]).tolist()
    with temp_folder(cache) as scratch:
        people = People(settings, scratch, own.models, backend)
        people.add_takes(takes, log, part_of(listener, 0, takes_read))
        people.add_generated(generated, seed, part_of(listener, takes_read, gathered))
        if not (everyone := people.subjects):
            raise UserError("No take shows anyone to train on: see the warnings.")
        held_out = _held_out(len(everyone))
        trained_on, names = [at for at in range(len(everyone)) if at not in held_out], [each.name for each in everyone]
        listener(Planned(_plan_lines(people, [names[at] for at in held_out], settings, backend)))
        training = _Training(people, [everyone[at] for at in trained_on], seed, cache, part_of(listener, gathered, 1))
        start, frozen = training.prior(), on_device(backbone, backend.device)
        enhancer = training.enhancer(start, frozen)
        scored = [score_person(everyone[at], start, Enhancer(enhancer, frozen), backend) for at in held_out]
    header = Header(
        body=people.body,
        settings=settings,
        seed=seed,
        trained_on=[people.described[at] for at in trained_on],
        held_out=[people.described[at] for at in held_out],
    )
    with output.publish() as (temp_file,):
        write_prior(temp_file, Prior(header, start.arrays(), enhancer.arrays(), backbone))
    lists = [names[at] for at in trained_on], [names[at] for at in held_out]
    trained = TrainedPrior(output.out, page, output.out.stat().st_size, *lists, mean_scores(scored))
    if scored and trained.scores["with_prior"] <= trained.scores["without_prior"]:
        log.warn("The prior does not help those whom it held out: train it on more people, or for more steps.")
    write_page(page, prior_page(scored, vars(trained) | {"warnings": log.warnings}))
    for checkpoint in training.checkpoints:
        checkpoint.remove()
    if scored:
        text = ", ".join(f"{psnr:.2f} dB {name.replace('_', ' ')}" for name, psnr in trained.scores.items())
        listener(Planned({"Score": f"from three pictures of those held out: {text}"}))
    listener(Planned({"Wrote": f"{trained.out}: {size_text(trained.bytes)}", "Report": str(page)}))
    return trained
