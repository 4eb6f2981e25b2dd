"""Getting a frame of 42 JPEGs of 4508x6016 ready to train at `--res 4k`, against only decoding them, in CPU time."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from benchmarks.studio_take import chosen_folder, studio_take
from benchmarks.usage import usage_of
from volucap_gs.formats.take_folder import open_take
from volucap_gs.imaging.parallel import in_parallel
from volucap_gs.scene.choices import MaskSource
from volucap_gs.stages.footage import Footage
from volucap_gs.stages.frames import load_frame
from volucap_gs.stages.heap import share_heaps
from volucap_gs.stages.settings import Settings

MOST_BYTES = 4e9


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def measure(folder: str, masks: str) -> None:
    """As in a run, the frame before stays in memory while the next is read."""
    share_heaps()
    take, settings, frames = open_take(Path(folder)), Settings(masks=MaskSource(masks)), []
    footage, paths = Footage.of(take), [shot.image for shot in take.shots[take.frames[1]].values()]

    def decode() -> None:
        in_parallel(lambda path: cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR).shape, paths)

    def load() -> None:
        frames.append(load_frame(footage, take.frames[len(frames)], settings))

    first, before, later, after = map(cpu_seconds, (load, decode, load, decode))
    bare = fmean((before, after))
    print(
        f"--masks {masks}: {later:.1f} s a frame, {later / bare:.2f} times the bare decode "
        f"({before:.1f} s before and {after:.1f} s after, {fmean(path.stat().st_size for path in paths) / 1e6:.1f} MB "
        f"a file); the first frame {first:.1f} s; {len(frames[1].points):,} starting points"
    )


if __name__ == "__main__":
    with chosen_folder(__doc__) as chosen:
        studio = studio_take(chosen)
        for source in (MaskSource.GIVEN, MaskSource.PLATE):
            code = "import sys; from benchmarks.input import measure; measure(*sys.argv[1:])"
            peak = usage_of("-c", code, studio, source).peak_bytes
            print(f"  peak memory {peak / 1e9:.2f} GB, of {MOST_BYTES / 1e9:g} allowed")
