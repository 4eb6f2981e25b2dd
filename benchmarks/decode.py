"""Frames a second that a `.vgs` of 200k splats decodes at, into whole arrays, with its key frames."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.copies import side_by_side
from tests.support.moving_splats import moving_frames
from volucap_gs import open_sequence
from volucap_gs.codec.values import THREADS
from volucap_gs.runs.groups import encode_group, write_vgs
from volucap_gs.scene.sequence import SequenceFacts
from volucap_gs.scene.splat_frame import SplatFrame

SPLATS, FRAMES, PLAYS = 200_000, 12, 7


def measure(frames: Iterator[SplatFrame], folder: Path) -> None:
    write_vgs(folder / "timed.vgs", SequenceFacts("timed"), [encode_group(frames)])
    size, plays = (folder / "timed.vgs").stat().st_size, []
    for _ in range(PLAYS):
        started = time.perf_counter(), time.process_time()
        sequence = open_sequence(folder / "timed.vgs")
        counts = [len(frame.splats) for frame in sequence]
        plays.append((time.perf_counter() - started[0], time.process_time() - started[1]))
    seconds, cpu_seconds = np.median(plays[1:], axis=0) / len(counts)  # the first play loads the kernels
    print(
        f"SH degree {sequence.sh_degree}, {np.mean(counts):,.0f} splats, {size / sum(counts):.2f} B a splat a frame: "
        f"{1 / seconds:.1f} frames a second on {THREADS} threads, {1000 * cpu_seconds:.1f} ms of CPU a frame"
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", nargs="?", type=Path, help="a tracked run to repeat; default: a generated figure")
with tempfile.TemporaryDirectory() as scratch:
    if run := parser.parse_args().run:
        measure(side_by_side(run, SPLATS, FRAMES), Path(scratch))
    else:
        for degree in (1, 3):
            measure(moving_frames(SPLATS, FRAMES, degree, turnover=0.01), Path(scratch))
