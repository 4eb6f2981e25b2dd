"""Running the product on small generated takes."""

import shutil

from volucap_gs.config.settings import resolve_settings
from volucap_gs.core.checksums import ChecksumCache
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import load_frame
from volucap_gs.io.takes.folder import open_take
from volucap_gs.pipeline.take import train_take
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import FrameFinished
from volucap_gs.runs.inputs import TakeInputs
from volucap_gs.synthetic.options import DemoOptions

SMALL = DemoOptions(long_side=160, frames=3, cameras=16)


def copy_of(take, folder):
    return shutil.copytree(take, folder / take.name)


def frame_of(take, number=1, held_out=(), **flags):
    dataset = Dataset.of(open_take(take))
    return dataset, load_frame(dataset, number, resolve_settings(None, flags)[0], held_out)


def request_for(take, out, frames=None, overwrite=False, **flags):
    return RunConfig(
        open_take(take), *resolve_settings(None, flags), out=out, frames=frames, device="cpu", overwrite=overwrite
    )


def run_take(take, out, listener=lambda event: None, **flags):
    return train_take(request_for(take, out, **{"steps": 30} | flags), listener).report


def trained_frames(take, out, **flags):
    events = []
    run_take(take, out, events.append, **flags)
    return [event.record.frame for event in events if isinstance(event, FrameFinished)]


def contents(folder):
    """Every file's bytes and time, to show that nothing touched it."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def fingerprints(take):
    inputs = TakeInputs(take, True, ChecksumCache())
    return [inputs.fingerprint(frame) for frame in take.frames]
