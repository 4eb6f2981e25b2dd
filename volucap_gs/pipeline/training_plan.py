"""What a training job says it will do, judged from its first frame."""

from collections.abc import Sequence

from volucap_gs.core.choices import Mode
from volucap_gs.dataset.frames import Frame
from volucap_gs.io.splats.ply import bytes_per_splat
from volucap_gs.pipeline.colmap_output import model_bytes
from volucap_gs.pipeline.run import Run
from volucap_gs.runs.frame_plan import GROUP_LENGTH
from volucap_gs.tracking.tracker import TrackingOptions, usual_steps

_TRACK_BYTES = 14  # a splat
_CODED_BYTES = {Mode.TRACKED: 5, Mode.INDEPENDENT: 20, Mode.FOUR_D: 8}  # a splat, generously; stored twice


def disk_needed(run: Run, to_do: Sequence[int], first: Frame, sh_degree: int) -> float:
    mode, outputs = run.request.settings.mode, run.request.outputs
    frames = max(1, sum(number not in run.records or not run.folder.has_ply(run.records[number]) for number in to_do))
    has_ids = mode is not Mode.INDEPENDENT
    plys = frames if outputs.ply else min(frames, 2 * GROUP_LENGTH + 1 if has_ids else 3)
    a_splat = plys * (bytes_per_splat(sh_degree) + _TRACK_BYTES * has_ids) + 2 * frames * _CODED_BYTES[mode]
    return first.splats * a_splat + frames * model_bytes(run, first) * outputs.writes_models


def training_lines(run: Run, first: Frame, steps: int) -> dict[str, str]:
    settings = run.request.settings
    count = first.splats if first.splats == settings.max_splats else int(float(f"{first.splats:.2g}"))
    lines = {
        "Splats": f"about {count:,} splats, ceiling {settings.max_splats:,}",
        "Training": f"{settings.strategy.upper()}, {steps:,} steps from scratch, SH degree {settings.sh_degree}",
    }
    if settings.mode is Mode.TRACKED and len(run.frames) > 1:
        tracked_steps = usual_steps(steps, TrackingOptions().step_share)
        lines["Tracking"] = f"motion and {tracked_steps:,} steps a frame; a key frame at least every {GROUP_LENGTH}"
    return lines
