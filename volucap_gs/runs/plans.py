"""How a command's plan relates to the one that its run already has."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from volucap_gs.config.settings import Settings
from volucap_gs.core.notices import notice
from volucap_gs.runs.records import Plan


def changed_settings(earlier: Plan, settings: Mapping[str, Any]) -> list[str]:
    before = Settings(**earlier.settings).model_dump(mode="json")
    return [f"{name} {before[name]}, not {now}" for name, now in settings.items() if before[name] != now]


def is_same_stage(earlier: Plan, plan: Plan) -> bool:
    if not (earlier.stage_from_calibration and plan.stage_from_calibration):
        return True
    before_from_now = earlier.stage_from_calibration.loaded() @ plan.stage_from_calibration.loaded().inverse()
    return np.allclose(before_from_now.apply(np.eye(4, 3)), np.eye(4, 3), atol=1e-5)


def continued_plan(
    plan: Plan, earlier: Plan | None, known: Sequence[int], asked: Collection[int], resumes: bool, uses_overrides: bool
) -> Plan:
    """`known` are the frames that the take has or the run has finished. What archiving would change stays as it was."""
    plan = plan.model_copy(update={"first_frame": known[0], "frames": sorted(asked)})
    if earlier and earlier.fps != plan.fps:
        notice(f"The run's frame rate changes from {earlier.fps:g} to {plan.fps:g} fps; --fps sets it.")
    if earlier and earlier.audio and not plan.audio and not resumes:
        notice(f"The earlier run had --audio {earlier.audio}, and this one has no sound.")
    if not (earlier and resumes):
        return plan
    first_frame = min(known[0], known[0] if earlier.first_frame is None else earlier.first_frame)
    kept = {"gpu_schedule", "held_out", "calibration_check", "sidecar_first_frame", "warnings", "notes"}
    kept |= (
        {"audio", "audio_checksum"}
        if not plan.audio or (plan.audio == earlier.audio and not plan.audio_checksum)
        else set()
    )
    sizes = {
        n: earlier.image_bytes.get(n, {}) | {name: size for name, size in each.items() if size}
        for n, each in plan.image_bytes.items()
    }
    overrides = {name: path for name, path in earlier.sources.items() if name == "overrides"}
    changes = {
        "first_frame": first_frame,
        "frames": sorted({*asked, *set(earlier.frames).intersection(known)}),
        "image_bytes": earlier.image_bytes | sizes,
        "start_timecode": plan.start_timecode or earlier.start_timecode,
        "sources": (plan.sources or earlier.sources) | ({} if uses_overrides else overrides),
    }
    return plan.model_copy(update={name: getattr(earlier, name) for name in kept} | changes)
