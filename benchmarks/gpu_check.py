"""`make gpu-check`: builds gsplat, compares the back ends, and times a generated 4K take.

Other flags go to benchmarks.gpu_take. This file uses only the standard library, since the rest may still be in the kit.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
KIT = CHECKOUT / "gpu-kit"
STEPS = 3000  # under a third of a 4K frame's default, so that the build fits into ten minutes too
_TAKE = "-m", "benchmarks.gpu_take"
_FIND_CARD = (
    "import sys, torch; sys.exit(0 if torch.cuda.is_available() else f'torch {torch.__version__} finds no card.')"
)
_TINY = "--device", "cpu", "--size", "96", "--length", "2", "--cameras", "8", "--steps", "200", "--least-psnr", "0"


def _is_installed(wheel: Path) -> bool:
    return any(metadata.distributions(name=wheel.name.partition("-")[0]))


def use_kit(site: Path) -> None:
    """Unpacks the kit in front of this Python's own packages, unless it has them all. Nothing is installed there."""
    wheels = sorted(KIT.glob("*.whl"))
    if all(map(_is_installed, wheels)):
        return
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-compile"
    if subprocess.run([*pip, "--target", site, *wheels]).returncode:
        version = "{}.{}".format(*sys.version_info)
        raise SystemExit(f"The kit does not suit this machine: collect it with `make gpu-kit KIT_PYTHON={version}`.")
    for name, folder in ("PYTHONPATH", site), ("PATH", site / "bin"):
        os.environ[name] = os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))


def passes(title: str, *arguments: object, is_quiet: bool = False) -> bool:
    started = time.perf_counter()
    command, output = [sys.executable, *map(str, arguments)], subprocess.DEVNULL if is_quiet else None
    has_failed = subprocess.run(command, cwd=CHECKOUT, stdout=output).returncode
    print(
        f"== {title}: {'FAILED after' if has_failed else 'done in'} {time.perf_counter() - started:.0f} s", flush=True
    )
    return not has_failed


def check(folder: Path, device: str, take_flags: list[str]) -> bool:
    use_kit(folder / "site")
    take = *_TAKE, "--device", device, "--take", folder / "take", "--steps", STEPS, *take_flags
    if device != "cpu" and not passes("Finding a card", "-c", _FIND_CARD):
        return False
    # The build ends on a few long files, which leaves cores for the rest of what must not be timed.
    with ThreadPoolExecutor() as pool:
        preparations = [
            pool.submit(passes, "doctor, with gsplat's build", "-m", "volucap_gs", "doctor"),
            pool.submit(passes, "Generating the take", *take, "--generate-only"),
            pool.submit(passes, "Compiling the CPU kernels", *_TAKE, *_TINY, is_quiet=True),
        ]
    if not all(each.result() for each in preparations):
        return False
    tests = "-m", "pytest", "-q", "-m", "cuda", "tests/render/test_on_gpu.py"
    if device == "cpu":
        agree = passes("Listing the comparisons, which need a card", *tests, "--collect-only", "-q")
    else:
        agree = passes("Comparing the back ends", *tests)
    return passes("Training the take", *take) and agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--device", default="cuda", help="cpu tries this script and the kit where there is no card")
    arguments, take_flags = parser.parse_known_args()
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        has_passed = check(Path(folder), arguments.device, take_flags)
    verdict = "passed" if has_passed else "FAILED"
    print(f"== gpu-check on {arguments.device} {verdict} in {time.perf_counter() - started:.0f} s")
    raise SystemExit(not has_passed)


if __name__ == "__main__":
    main()
