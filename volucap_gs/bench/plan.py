"""Which runs a `bench` needs. Combinations that would train alike share one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from volucap_gs.config.settings import MAX_SPLATS, Settings, validate_values
from volucap_gs.core.choices import Mode
from volucap_gs.core.errors import FrameError, UserError
from volucap_gs.core.parsing import count_text, resolution_text
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import load_frame
from volucap_gs.metrics.scoring import sample_views
from volucap_gs.runs.events import Listener, Progressed
from volucap_gs.scene.view import View
from volucap_gs.tracking.options import BirthOptions

SCORED_FRAMES, SCORED_VIEWS = 5, 8


def parse_list(name: str, text: str | None, settings: Settings) -> list[int]:
    """`res` or `max_splats` as typed, like 1k,2k,4k, in rising order. 500,000 and 1,5m are single counts."""

    def parse(value: str) -> int:
        return int(getattr(validate_values(Settings, {name: value}, None, [name]), name))

    if text is None:
        return [getattr(settings, name)]
    parts = re.split(r"[,;]|(?<=[\dkKmM]) +(?=\d)", text)
    try:
        values = {parse(part.strip()) for part in parts if part.strip()}
    except UserError:
        with suppress(UserError):
            return [parse(text)]
        raise
    if not values:
        raise UserError(f"--{name.replace('_', '-')} is empty: give values with commas between, or leave it out.")
    return sorted(values)


@dataclass(frozen=True)
class Combination:
    res: int  # as asked for
    max_splats: int
    trained: Settings  # at the images' own size at most, and with no splat limit if this one is not reached

    @property
    def label(self) -> str:
        return f"{resolution_text(self.res)}, {count_text(self.max_splats)}"

    @property
    def is_limited(self) -> bool:
        return self.trained.max_splats == self.max_splats


@dataclass
class BenchPlan:
    combinations: list[Combination] = field(default_factory=list)
    eval_views: dict[int, list[View]] = field(default_factory=dict)  # by frame; held out, and the same for every run
    scored_res: int = 0


def plan_bench(
    dataset: Dataset,
    frames: Sequence[int],
    settings: Settings,
    held_out: Sequence[str],
    resolutions: Sequence[int],
    limits: Sequence[int],
    listener: Listener,
) -> BenchPlan:
    """Reads the frames at each resolution, to find the automatic splat count and the evaluation views."""
    longest = _longest_side(dataset, frames)
    sizes = sorted({min(res, longest) for res in resolutions})
    plan, needed = BenchPlan(scored_res=sizes[-1]), dict.fromkeys(sizes, 0)
    scored = frames[:: -(-len(frames) // SCORED_FRAMES)]
    reads = [
        (res, n) for res in sizes for n in frames if not settings.fill_budget or (res == sizes[-1] and n in scored)
    ]
    faults = []
    for done, (res, number) in enumerate(reads):
        listener(Progressed(f"counting splats, {done + 1} of {len(reads)}", 0))
        try:
            unlimited = settings.model_copy(update={"res": res, "max_splats": MAX_SPLATS, "fill_budget": False})
            frame = load_frame(dataset, number, unlimited, held_out, with_images=False)
        except FrameError as error:
            faults.append(f"Frame {number} cannot be read: {error}")
            continue
        needed[res] = max(
            needed[res], round(frame.splats * (BirthOptions.headroom if settings.mode is Mode.TRACKED else 1))
        )
        if res == plan.scored_res and number in scored and (views := sample_views(frame.held_out, SCORED_VIEWS)):
            plan.eval_views[number] = views
    if faults or not plan.eval_views:
        fault = faults[0].rstrip(".") if faults else "No held-out camera sees the subject"
        raise UserError(f"{fault}. Choose other --frames.")
    for res in resolutions:
        for limit in limits:
            is_reached = settings.fill_budget or limit < needed[min(res, longest)]
            trained = {"res": min(res, longest), "max_splats": limit if is_reached else MAX_SPLATS}
            plan.combinations.append(Combination(res, limit, settings.model_copy(update=trained)))
    return plan


def _longest_side(dataset: Dataset, frames: Sequence[int]) -> int:
    sides, _ = dataset.each_view(frames[0], lambda camera, _: max(camera.lens.width, camera.lens.height))
    return max(sides.values(), default=max(max(each.lens.width, each.lens.height) for each in dataset.cameras))
