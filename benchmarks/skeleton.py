"""CPU time a frame of `skeleton`, on generated 6K images from 42 cameras and on a take of small ones."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

from benchmarks.studio_take import chosen_folder, studio_take
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.io.media.image_reader import ImageReader
from volucap_gs.pipeline.skeleton import SkeletonOptions, find_skeletons
from volucap_gs.synthetic.generate import write_take
from volucap_gs.synthetic.options import DemoOptions


def cpu_seconds(take: Path, last: int) -> NDArray:
    """Of everything else, and of reading the images."""
    read, reading = ImageReader.colour, []

    def timed_read(*arguments: object) -> NDArray:
        started = time.thread_time()
        image = read(*arguments)
        reading.append(time.thread_time() - started)
        return image

    with TemporaryDirectory() as out, patch.object(ImageReader, "colour", timed_read):
        arguments, started = TakeArguments(frames=f"1-{last}", out_root=Path(out)), time.process_time()
        find_skeletons(str(take), arguments, SkeletonOptions(), lambda _: None)
        return np.array([time.process_time() - started - sum(reading), sum(reading)])


with chosen_folder(__doc__) as folder, TemporaryDirectory() as small:
    write_take(Path(small, "take"), DemoOptions(frames=6))
    cpu_seconds(Path(small, "take"), 1)  # compiles the kernel, and downloads the models
    for label, take, last in ("450x600", Path(small, "take"), 6), ("6K", studio_take(folder), 2):
        first = cpu_seconds(take, 1)
        further, reading = (cpu_seconds(take, last) - first) / (last - 1)
        print(f"{label}: {first.sum():.1f} s for one frame; a further {further:.1f} s, plus {reading:.1f} s reading")
