"""What each edit adds to an export's CPU time, and whether memory grows with the take's length."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.usage import Usage, usage_of
from volucap_gs import export_sequence, open_sequence

PLACE_AND_GRADE = "--place", "--turn", 90, "--move", "1,0,0", "--exposure", 0.3, "--saturation", 1.1
REPEATS = 3

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path, help="a tracked run of 12 frames or more")
run = parser.parse_args().run
sequence = open_sequence(run)
first = sequence.at(sequence.frames[0]).splats
point = ",".join(map(str, first.means[first.opacity_logits.argmax()]))

with tempfile.TemporaryDirectory() as scratch:
    vgs = export_sequence(sequence, Path(scratch, "source.vgs")).out

    def exported(format: str, *flags: object, repeats: int = REPEATS) -> Usage:
        command = "-m", "volucap_gs", "export", vgs, "--format", format, "--out", Path(scratch, format), "--overwrite"
        return min(usage_of(*command, *flags, is_quiet=True) for _ in range(repeats))

    print(f"{len(sequence)} frames of about {len(first):,} splats")
    for format in ("vgs", "ply"):
        plain, edited = exported(format), exported(format, *PLACE_AND_GRADE)
        ratio = edited.cpu_seconds / plain.cpu_seconds
        print(f"{format}: {plain.cpu_seconds:.1f} s, and {ratio:.2f} times that placed and graded")
    short = exported("ply", *PLACE_AND_GRADE, "--frames", f"{sequence.frames[0]}-{sequence.frames[5]}", repeats=1)
    print(f"peak memory: {edited.peak_bytes / 1e6:.0f} MB, and {short.peak_bytes / 1e6:.0f} MB for six frames")
    for flags in ["--reverse"], ["--loop"], ["--keep-object", point], ["--max-splats", len(first) // 2], ["--proxy"]:
        extra = exported("ply", *flags, repeats=1).cpu_seconds - plain.cpu_seconds
        print(f"{flags[0]} adds {extra / len(sequence):.2f} s a frame")
