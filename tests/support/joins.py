"""Flicker between every two frames of a run, whichever way and by whichever worker they were made."""

from volucap_gs import open_sequence
from volucap_gs.dynamic.flicker import flicker, stills
from volucap_gs.formats.take_folder import open_take
from volucap_gs.render.backend import SplatTensors
from volucap_gs.stages.footage import Footage
from volucap_gs.stages.frames import load_frame
from volucap_gs.stages.run_sequence import plan_of
from volucap_gs.stages.settings import Settings


def flicker_into(take, run, backend):
    """By frame, from the one before it, on the run's held-out cameras."""
    footage, plan, levels, before = Footage.of(open_take(take)), plan_of(run), {}, None
    for frame in open_sequence(run):
        views = load_frame(footage, frame.number, Settings(**plan.settings), plan.held_out).held_out
        now = stills(SplatTensors.of(frame.splats, backend.device), views, backend)
        if before:
            levels[frame.number] = flicker(now, before)
        before = now
    return levels
