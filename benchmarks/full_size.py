"""The largest job on the CPU: 6K, 3000k splats and 20 steps, through to the PLY and the `.vgs`, in under 16 GB."""

import tempfile
from pathlib import Path

from benchmarks.studio_take import chosen_folder, studio_take
from benchmarks.usage import usage_of
from volucap_gs import open_sequence

SPLATS, MOST_BYTES = 3_000_000, 16e9

with chosen_folder(__doc__) as chosen, tempfile.TemporaryDirectory() as out:
    command = "take", studio_take(chosen), "--out", out, "--frames", 1, "--device", "cpu"
    size = "--res", "6k", "--max-splats", SPLATS, "--fill-budget", "--steps", 20
    usage = usage_of("-m", "volucap_gs", *command, *size, most_bytes=MOST_BYTES)
    (vgs,) = Path(out).glob("*.vgs")
    counts = [len(open_sequence(path).at(1).splats) for path in (Path(out, "ply"), vgs)]
print(f"{usage.cpu_seconds:.0f} s of CPU, peak memory {usage.peak_bytes / 1e9:.1f} GB")
print(f"{counts[0]:,} splats in the PLY, {counts[1]:,} in the .vgs")
if counts != [SPLATS, SPLATS]:
    raise SystemExit(f"Both should hold {SPLATS:,}")
