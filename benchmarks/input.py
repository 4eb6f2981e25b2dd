"""Getting a frame of 42 JPEGs of 4508x6016 ready to train at `--res 4k`, against only decoding them, in CPU time."""

import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from benchmarks.studio_take import SIZE, chosen_folder, studio_take
from benchmarks.usage import usage_of
from volucap_gs.config.settings import Settings
from volucap_gs.core.choices import MaskSource
from volucap_gs.core.malloc import limit_malloc_arenas, return_freed_memory
from volucap_gs.core.parallel import in_parallel
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import load_frame
from volucap_gs.io.takes.folder import open_take


def cpu_seconds(work: Callable[[], object]) -> float:
    return_freed_memory()  # as a run does between frames
    started = time.process_time()
    work()
    return time.process_time() - started


def measure(folder: str, masks: str) -> None:
    limit_malloc_arenas()
    take, settings, sizes = open_take(Path(folder)), Settings(masks=MaskSource(masks)), []
    dataset, shots = Dataset.of(take), list(take.shots[take.frames[1]].values())

    def load() -> None:
        frame = load_frame(dataset, take.frames[len(sizes)], settings)
        parts = (part for view in frame.views for part in (view.colour, view.matte, view.valid, *(view.plate or ())))
        sizes.append(sum(part.nbytes for part in parts))

    def decode_bare() -> None:
        in_parallel(lambda shot: cv2.imdecode(np.fromfile(shot.image, np.uint8), cv2.IMREAD_COLOR).shape, shots)

    def decode_own() -> None:
        in_parallel(lambda shot: dataset.reader.colour_in_buffer(shot, 1, SIZE[1]).shape, shots)

    bare, first, later, own = map(cpu_seconds, (decode_bare, load, load, decode_own))
    print(f"--masks {masks}: {later:.1f} s a frame, and {first:.1f} s for the first; views of {sizes[1] / 1e9:.2f} GB")
    print(f"  {later / bare:.2f} times OpenCV's bare decode, {bare:.1f} s")
    print(f"  {later / own:.2f} times the program's own decode of whole images into reused memory, {own:.1f} s")


if __name__ == "__main__":
    with chosen_folder(__doc__) as chosen:
        studio = studio_take(chosen)
        for source in (MaskSource.GIVEN, MaskSource.PLATE):
            code = "import sys; from benchmarks.input import measure; measure(*sys.argv[1:])"
            print(f"  peak memory {usage_of('-c', code, studio, source).peak_bytes / 1e9:.2f} GB")
