"""What ten times the frames, pixels or splats costs `take` on the CPU: at most eleven times the time is the goal.

Start-up is left out of the times, since it would flatter every ratio. The steps are the same in every run.
"""

import math
import tempfile
import time
from pathlib import Path

from benchmarks.usage import usage_of
from volucap_gs.config.settings import Settings
from volucap_gs.io.takes.folder import open_take
from volucap_gs.pipeline.take import train_take
from volucap_gs.runs.config import RunConfig
from volucap_gs.synthetic.generate import DemoOptions, write_take

SIDE, CAMERAS, FRAMES, SPLATS, STEPS = 300, 16, 4, 10_000, 100


def train(take: str, out: str, frames: str, splats: str) -> None:
    """Writes the CPU seconds beside the run. A brief run before it loads the kernels."""
    opened = open_take(Path(take))
    for folder, last, count, steps in (f"{out}-warm-up", 2, SPLATS // 10, 10), (out, frames, splats, STEPS):
        settings, started = Settings(max_splats=count, fill_budget=True, steps=steps), time.process_time()
        trained = train_take(RunConfig(opened, settings, out=Path(folder), frames=f"1-{last}", device="cpu"), _ignore)
        assert trained.report.totals.frames == int(last)
    Path(f"{out}.seconds").write_text(str(time.process_time() - started), encoding="utf-8")


def _ignore(event: object) -> None:
    pass


def cost(take: Path, name: str, frames: int = FRAMES, splats: int = SPLATS) -> tuple[float, int]:
    code, out = "import sys; from benchmarks.scaling import train; train(*sys.argv[1:])", take.with_name(name)
    peak = usage_of("-c", code, take, out, frames, splats).peak_bytes
    return float(Path(f"{out}.seconds").read_text(encoding="utf-8")), peak


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        small, large = Path(temporary, "small"), Path(temporary, "large")
        write_take(small, DemoOptions(SIDE, 10 * FRAMES, CAMERAS))
        write_take(large, DemoOptions(math.ceil(SIDE * 10**0.5), FRAMES, CAMERAS))
        cost(small, "compiling", frames=2)  # that takes more memory than running
        seconds, peak = cost(small, "base")
        print(f"{FRAMES} frames of {SIDE} px, {SPLATS:,} splats: {seconds:.1f} s of CPU, peak {peak / 1e6:.0f} MB")
        for what, take, more in (
            ("frames", small, {"frames": 10 * FRAMES}),
            ("pixels", large, {}),
            ("splats", small, {"splats": 10 * SPLATS}),
        ):
            its_seconds, its_peak = cost(take, what, **more)
            print(f"ten times the {what}: {its_seconds / seconds:.1f} times the time, {its_peak / peak:.2f} the memory")
