"""Runs the product as an operator would, and scores it with the reference judge."""

import json
import runpy
import subprocess
import sys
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
