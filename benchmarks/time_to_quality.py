"""Time to 31.5 dB on REC008's first frame, by the reference judge: the defaults against the `thesis` profile.

Both get the same number of splats. Each recipe's steps rise by a fifth until it gets there.
"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.common import report_of
from tests.support.judge import take_and_judge

GOAL, MOST_STEPS = 31.5, 30_000

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=280, help="where the defaults start")
parser.add_argument("--thesis-steps", type=int, default=2000, help="where the thesis profile starts")
arguments = parser.parse_args()
reference = Path(os.environ.get("VOLUCAP_GS_REFERENCE", "../shared"))


def first_to_arrive(name: str, steps: int, *flags: object) -> tuple[float, int]:
    """Its seconds, loading included, and its splats."""
    while steps <= MOST_STEPS:
        with tempfile.TemporaryDirectory() as folder:
            out, take = Path(folder, name), reference / "takes" / "REC008"
            psnr = take_and_judge(reference, take, out, "--steps", steps, "--no-colmap", *flags, frames="1")["psnr"]
            (frame,) = report_of(out)["frames"]
        seconds = frame["prepare_seconds"] + frame["train_seconds"]
        print(f"{name}: {steps:,} steps, {frame['splats']:,} splats, {psnr} dB, {seconds:.1f} s", flush=True)
        if psnr >= GOAL:
            return seconds, frame["splats"]
        steps = round(1.2 * steps)
    raise SystemExit(f"{name} does not reach {GOAL} dB in {MOST_STEPS:,} steps.")


ours, splats = first_to_arrive("defaults", arguments.steps)
theirs, _ = first_to_arrive("thesis", arguments.thesis_steps, "--profile", "thesis", "--max-splats", splats)
print(f"The thesis profile takes {theirs / ours:.1f} times as long.")
