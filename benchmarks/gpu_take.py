"""Trains a generated take, and prints the device, where each frame's time goes, and the peak memory."""

import argparse
import sys
import tempfile
from pathlib import Path

import psutil
import torch

from benchmarks.phases import PhaseTimer
from volucap_gs.config.settings import resolve_settings
from volucap_gs.io.takes.folder import open_take
from volucap_gs.pipeline.take import train_take
from volucap_gs.runs.config import RunConfig
from volucap_gs.runs.events import Event, FrameFinished, Planned
from volucap_gs.synthetic.generate import DemoOptions, write_take


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", type=int, default=4096)
    parser.add_argument("--length", type=int, default=3)
    parser.add_argument("--cameras", type=int, default=42)
    parser.add_argument("--steps", type=int, help="from scratch; default: as `take` chooses")
    parser.add_argument("--profile")
    parser.add_argument("--least-psnr", type=float, default=26, help="held out; below it the run fails")
    parser.add_argument("--take", type=Path, help="keeps the generated take here, or uses the one that is here")
    parser.add_argument("--generate-only", action="store_true")
    return parser.parse_args()


def peak_memory() -> str:
    if sys.platform == "win32":
        host = psutil.Process().memory_info().peak_wset
    else:
        import resource

        host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    text = f"{host / 1e9:.1f} GB on the host"
    if torch.cuda.is_initialized():
        used, reserved = torch.cuda.max_memory_allocated() / 1e9, torch.cuda.max_memory_reserved() / 1e9
        total = torch.cuda.mem_get_info()[1] / 1e9
        text += f"; {used:.1f} GB used and {reserved:.1f} GB reserved of the card's {total:.0f}"
    return text


def train(take: Path, out: Path, arguments: argparse.Namespace) -> None:
    flags = {"holdout": min(4, arguments.cameras // 4), "colmap": False}
    flags |= {"steps": arguments.steps} if arguments.steps else {}
    request = RunConfig(open_take(take), *resolve_settings(arguments.profile, flags), out, device=arguments.device)

    def show(event: Event) -> None:
        """As it happens, so that a run that is cut short still leaves its figures."""
        match event:
            case Planned(lines):
                print("\n".join(f"{name:<11}{text}" for name, text in lines.items()), flush=True)
            case FrameFinished(frame):
                print(
                    f"Frame {frame.frame}, {'tracked' if frame.parent else 'from scratch'}: {frame.steps:,} steps, "
                    f"{frame.splats:,} splats, {frame.psnr} dB held out\n  {timer.lap()}\n"
                    f"  loading, on another thread, {frame.prepare_seconds:.1f} s; peak so far {peak_memory()}",
                    flush=True,
                )

    with PhaseTimer() as timer:
        report = train_take(request, show).report
    print(f"After the last frame\n  {timer.lap()}")
    print(f"{report.device}, torch {torch.__version__}. Peak memory: {peak_memory()}")
    if report.failures or (report.totals.psnr or 0) < arguments.least_psnr:
        raise SystemExit(f"The take came out wrong: {report.failures or report.totals}")


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        take = arguments.take or Path(folder, "take")
        if not (take / "calibration.xml").exists():
            write_take(take, DemoOptions(arguments.size, arguments.length, arguments.cameras))
        if not arguments.generate_only:
            train(take, Path(folder, "out"), arguments)


if __name__ == "__main__":
    main()
