"""Which windows a 4dgs run has, and how each is trained."""

from dataclasses import replace
from itertools import pairwise

from volucap_gs.dataset.frames import FrameData
from volucap_gs.deformation.blend import DEFAULT_WINDOW, cut_windows
from volucap_gs.deformation.training import WindowOptions
from volucap_gs.runs.store import RunStore
from volucap_gs.train.from_scratch import TrainOptions

# Fractions of the steps that one frame from scratch would get.
_COARSE, _REGRESSION, _JOINT, _JOINT_FOR_A_FRAME = 0.4, 0.5, 0.3, 0.05
_DENSIFY_UNTIL = 0.5  # of the joint steps
_FIELD_BYTES = 10e6  # generously


def planned_windows(store: RunStore) -> list[list[int]]:
    """No window spans a gap that motion cannot be followed across."""
    frames, longest = store.frames, store.config.settings.window or DEFAULT_WINDOW
    cuts = [index for index in range(1, len(frames)) if not store.timeline.are_near(frames[index - 1], frames[index])]
    stretches = (frames[start:end] for start, end in pairwise([0, *cuts, len(frames)]))
    return [window for stretch in stretches for window in cut_windows(stretch, longest)]


def window_max_splats(store: RunStore) -> int:
    """Where windows overlap, a frame holds the splats of both."""
    overlap = any(earlier[-1] >= later[0] for earlier, later in pairwise(planned_windows(store)))
    return store.config.settings.max_splats // (2 if overlap else 1)


def window_options(store: RunStore, frame: TrainOptions, length: int) -> WindowOptions:
    settings = store.config.settings

    def fraction(part: float) -> int:
        return max(1, round(part * frame.steps))

    steps = settings.iterations or fraction(_JOINT + _JOINT_FOR_A_FRAME * length)
    return WindowOptions(
        frame=replace(frame, splats=min(frame.splats, window_max_splats(store))),
        coarse_steps=settings.coarse_iterations or fraction(_COARSE),
        regression_steps=fraction(_REGRESSION),
        steps=steps,
        densify_until=round(_DENSIFY_UNTIL * steps) if settings.densify_until is None else settings.densify_until,
        batch=settings.batch_size or WindowOptions.batch,
        opacity_reset_interval=settings.opacity_reset_interval,
    )


def window_lines(store: RunStore, options: WindowOptions) -> dict[str, str]:
    settings, windows, count = store.config.settings, planned_windows(store), options.frame.splats
    count = count if count == window_max_splats(store) else int(float(f"{count:.2g}"))
    twice = "; twice that where windows overlap" * (window_max_splats(store) < settings.max_splats)
    return {
        "Splats": f"about {count:,} splats{twice}, at most {settings.max_splats:,}",
        "Windows": f"{len(windows)} of up to {max(map(len, windows))} frames, each with its own splats and field",
        "Training": f"{settings.strategy.upper()}, {options.coarse_steps:,} coarse and {options.steps:,} joint steps "
        f"a window, {options.batch} view{'s' * (options.batch > 1)} a step, SH degree {settings.sh_degree}",
    }


def window_bytes(store: RunStore, first: FrameData, splat_bytes: int) -> float:
    """Each window is stored twice. One window's views and its checkpoint, twice, pass through."""
    windows = planned_windows(store)
    images = (part for view in first.views for part in (view.colour, view.matte, view.valid, *(view.plate or ())))
    views = max(map(len, windows)) * sum(part.nbytes for part in images)
    return views + (2 * len(windows) + 6) * (first.splats * splat_bytes + _FIELD_BYTES)
