"""Flicker between every two frames of a run, whichever way and by whichever worker they were made."""

from volucap_gs import open_sequence
from volucap_gs.config.settings import Settings
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import load_frame
from volucap_gs.io.takes.folder import open_take
from volucap_gs.metrics.flicker import flicker, flicker_samples
from volucap_gs.render.backend import SplatTensors
from volucap_gs.runs.sequence import plan_of


def flicker_into(take, run, backend):
    """By frame, from the one before it, on the run's held-out cameras."""
    dataset, plan, levels, before = Dataset.of(open_take(take)), plan_of(run), {}, None
    for frame in open_sequence(run):
        views = load_frame(dataset, frame.number, Settings(**plan.settings), plan.held_out).held_out
        now = flicker_samples(SplatTensors.of(frame.splats, backend.device), views, backend)
        if before:
            levels[frame.number] = flicker(now, before)
        before = now
    return levels
