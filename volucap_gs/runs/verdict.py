"""A run's verdict: whether it can be delivered unseen, and if not, which frames to look at and why."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from statistics import median

from pydantic import BaseModel

from volucap_gs.core.listing import listed
from volucap_gs.core.parsing import frames_text
from volucap_gs.runs.records import FrameRecord, Plan

POOR_PSNR, FAILED_PSNR = 22.0, 15.0  # a sound frame scores about 30, and a featureless figure about 15
_PSNR_DROP = 3.0  # dB under the take's median
_FLICKER_RISE = 2.0  # times the take's median


class Level(StrEnum):
    GOOD = "good"
    LOOK = "look"
    FAILED = "failed"


class Reason(BaseModel):
    text: str
    frames: list[int] = []  # none if it is about the whole take
    is_failure: bool = False

    def __str__(self) -> str:
        which = f"Frame{'s' * (len(self.frames) > 1)} {frames_text(self.frames)}: " if self.frames else ""
        return which + self.text


class Verdict(BaseModel):
    level: Level
    frames: list[int]  # to look at
    reasons: list[Reason]

    @property
    def headline(self) -> str:
        if self.level is not Level.LOOK:
            return self.level.capitalize()
        return (
            f"Look at frame{'s' * (len(self.frames) > 1)} {frames_text(self.frames)}"
            if self.frames
            else "Look at the take"
        )

    @property
    def tone(self) -> str:
        return {Level.GOOD: "good", Level.LOOK: "warn", Level.FAILED: "bad"}[self.level]


def lost_reason(frames: list[int]) -> list[Reason]:
    text = "Lost: no file holds it intact. Run take with its footage."
    return [Reason(text=text, frames=frames, is_failure=True)] * bool(frames)


def _score_reasons(records: Sequence[FrameRecord]) -> Iterator[Reason]:
    psnrs = {record.frame: record.psnr for record in records if record.psnr is not None}
    flickers = {record.frame: record.flicker for record in records if record.flicker is not None}
    failed = [frame for frame, psnr in psnrs.items() if psnr < FAILED_PSNR]
    poor = [frame for frame, psnr in psnrs.items() if FAILED_PSNR <= psnr < POOR_PSNR]
    typical_psnr, typical_flicker = (median(each.values() or [0]) for each in (psnrs, flickers))
    dropped = [frame for frame, psnr in psnrs.items() if POOR_PSNR <= psnr < typical_psnr - _PSNR_DROP]
    unsteady = [frame for frame, flicker in flickers.items() if flicker > _FLICKER_RISE * max(typical_flicker, 1)]
    yield Reason(
        text=f"The PSNR is under {FAILED_PSNR:g} dB: it does not show the subject.", frames=failed, is_failure=True
    )
    yield Reason(text=f"The PSNR is under {POOR_PSNR:g} dB, so the result is blurred or wrong.", frames=poor)
    yield Reason(text=f"The PSNR is over {_PSNR_DROP:g} dB under the take's median.", frames=dropped)
    yield Reason(text=f"The flicker is over {_FLICKER_RISE:g} times the take's median.", frames=unsteady)


def _frame_reasons(plan: Plan, records: Sequence[FrameRecord], failures: Mapping[int, str]) -> Iterator[Reason]:
    failed, warned = defaultdict(list), defaultdict[str, list[int]](list)
    for frame, text in sorted(failures.items()):
        failed[f"It failed: {text}."].append(frame)
    for record in records:
        for text in record.warnings:
            warned[text] += [record.frame] * (text not in record.notes)
    yield from (Reason(text=text, frames=frames, is_failure=True) for text, frames in failed.items())
    unfinished = set(plan.frames) - {record.frame for record in records} - failures.keys()
    yield Reason(text="Not finished: run take again.", frames=sorted(unfinished))
    yield from _score_reasons(records)
    yield from (Reason(text=text, frames=frames) for text, frames in warned.items())


def verdict_of(
    plan: Plan, records: Sequence[FrameRecord], failures: Mapping[int, str], more: Sequence[Reason] = ()
) -> Verdict:
    reasons = [*(reason for reason in _frame_reasons(plan, records, failures) if reason.frames), *more]
    if not failures and not any(record.splats for record in records):
        reasons.append(Reason(text="No frame shows a subject.", is_failure=True))
    if plan.left_out:
        reasons.append(Reason(text=f"The calibration check left out {listed(plan.left_out)}."))
    reasons += [Reason(text=text) for text in plan.warnings if text not in plan.notes]
    reasons.sort(key=lambda reason: not reason.is_failure)
    level = Level.GOOD if not reasons else Level.FAILED if reasons[0].is_failure else Level.LOOK
    return Verdict(level=level, frames=sorted({frame for each in reasons for frame in each.frames}), reasons=reasons)
