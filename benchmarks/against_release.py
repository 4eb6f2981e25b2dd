"""CPU time, size and the decoded `.vgs`'s scores, with default settings: this checkout beside an earlier commit."""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks.common import timed
from benchmarks.usage import usage_of
from tests.support.judge import judged

FLAGS = {"REC008": (), "REC014": (), "COURT": (), "ACTOR1_4K": ("--steps", 2500)}
CHECKOUT = Path(__file__).resolve().parents[1]
REFERENCE = Path(os.environ.get("VOLUCAP_GS_REFERENCE", "../shared")).resolve()
REAL_TAKES = Path(os.environ.get("VOLUCAP_GS_REAL_TAKES", REFERENCE / "takes")).resolve()


def measure(checkout: Path, take: Path, out: Path) -> dict:
    command = "-m", "volucap_gs", "take", take, "--device", "cpu"
    first_frames = () if FLAGS[take.name] else ("--frames", "1-3")
    with chdir(checkout):  # `-m` then finds that checkout's package
        usage_of(*command, "--out", out / "compiling", "--steps", 20, "--res", 400, *first_frames)
        seconds = usage_of(*command, "--out", out / "run", *FLAGS[take.name]).cpu_seconds
    coded = out / "run" / f"{take.name}.vgs"
    timed("export", coded, "--format", "ply", "--axes", "calibration", "--out", out / "ply")
    return judged(REFERENCE, out, take.with_suffix(".truth")) | {"seconds": seconds, "bytes": coded.stat().st_size}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("takes", nargs="*", default=list(FLAGS), help=f"any of {', '.join(FLAGS)}; default: all")
parser.add_argument("--commit", default="479fb75")
arguments, lines = parser.parse_args(), []
with tempfile.TemporaryDirectory() as temporary:
    earlier = Path(temporary, "earlier")
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", CHECKOUT, earlier], check=True)
    subprocess.run(["git", "-C", earlier, "checkout", "--quiet", arguments.commit], check=True)
    for name in arguments.takes:
        if not (found := [each / name for each in (REFERENCE / "takes", REAL_TAKES) if (each / name).is_dir()]):
            print(f"{name} is missing: set VOLUCAP_GS_REAL_TAKES.", file=sys.stderr)
            continue
        old, new = (measure(each, found[0], Path(temporary, name, each.name)) for each in (earlier, CHECKOUT))
        lines.append(
            f"{name}: {new['seconds'] / old['seconds']:.2f} of the time, {new['bytes'] / old['bytes']:.2f} of the size"
        )
        lines += [
            f"  {key}: {new[key]}, from {old[key]}" for key in ("seconds", "bytes", "psnr", "matched_psnr", "flicker")
        ]
        worst = min(ours["psnr"] - theirs["psnr"] for ours, theirs in zip(new["frames"], old["frames"], strict=True))
        lines.append(f"  the frame that loses most: {worst:+.2f} dB")
print("\n".join(lines))
