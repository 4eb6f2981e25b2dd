"""The wardrobe test on the CPU: the whole command for each outfit, with the kernels already compiled."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.common import timed

reference = Path(os.environ.get("VOLUCAP_GS_REFERENCE", "../shared")) / "takes"
parser = argparse.ArgumentParser(description=__doc__)
usual = [reference / "REC008", reference / "REC009"]
parser.add_argument("takes", nargs="*", type=Path, default=usual, help="default: the reference takes REC008 and REC009")
takes = parser.parse_args().takes
with tempfile.TemporaryDirectory() as folder:
    timed("wardrobe", takes[0], "--device", "cpu", "--out", Path(folder, "warm-up"), "--steps", 20)
    for number, take in enumerate(takes):
        out = Path(folder, str(number))
        seconds = timed("wardrobe", take, "--device", "cpu", "--out", out)
        print(f"{take.name}: {seconds:.0f} s, and a page of {(out / 'wardrobe.html').stat().st_size / 1e6:.1f} MB")
