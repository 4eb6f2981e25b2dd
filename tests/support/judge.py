"""Runs the product as an operator would, and scores it with the reference judge."""

import json
import runpy
import subprocess
import sys
import time
from types import SimpleNamespace


def volucap(*arguments):
    subprocess.run([sys.executable, "-m", "volucap_gs", *map(str, arguments)], check=True)


def judged(reference, out, truth, frames=None):
    sheet = out / f"{truth.stem}_sheet.png"
    command = [sys.executable, "-B", reference / "judge" / "score.py", out / "ply", truth, "--sheet", sheet]
    scores = json.loads(subprocess.check_output(command + (["--frames", frames] if frames else [])))
    print(f"\n{out.name}: {scores}\n{sheet}")
    return scores


def take_and_judge(reference, take, out, *flags, frames=None, truth=None):
    """Default settings on the CPU, apart from `flags`."""
    chosen = ["--frames", frames] if frames else []
    volucap("take", take, "--out", out, "--axes", "calibration", "--device", "cpu", *chosen, *flags)
    return judged(reference, out, truth or take.with_name(f"{take.name}.truth"), frames)


def judge_module(reference):
    return SimpleNamespace(**runpy.run_path(str(reference / "judge" / "score.py")))


def built(take, out, runs, *flags):
    """One that is kept from an earlier run is used as it is."""
    if not out.exists():
        started = time.monotonic()
        volucap("avatar", "build", take, "--out", out, "--out-root", runs, "--device", "cpu", *flags)
        print(f"\n{out.name}: {time.monotonic() - started:.0f} s, {out.stat().st_size / 1e6:.1f} MB")
    return out


def animated(avatar, take, runs, *flags):
    """Through a `.vgs`, as a client gets it."""
    out = avatar.with_name(avatar.stem + "_unrefined" * ("--no-refine" in flags))
    vgs = out.with_suffix(".vgs")
    volucap("avatar", "animate", avatar, "--motion", take, "--out", vgs, "--out-root", runs, "--overwrite", *flags)
    volucap("export", vgs, "--format", "ply", "--axes", "calibration", "--out", out / "ply", "--overwrite")
    return out


def on_rec008(reference, avatar, runs, *flags):
    takes = reference / "takes"
    return judged(reference, animated(avatar, takes / "REC008", runs, *flags), takes / "REC008.truth")
