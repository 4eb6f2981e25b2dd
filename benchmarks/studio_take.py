"""A take of a studio's true size, made cheaply: a generated one, enlarged, with a sensor's grain."""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.parallel import in_parallel
from volucap_gs.scene.camera import Rig
from volucap_gs.synthetic.generate import DemoOptions, build_rig, write_take
from volucap_gs.synthetic.rig import write_calibration

SIZE = 4508, 6016
FRAMES = 2
_ENLARGEMENT = 4
_GRAIN_LEVELS, _GRAIN_SHIFTS = 2.0, 256
_JPEG = cv2.IMWRITE_JPEG_QUALITY, 95


@contextmanager
def chosen_folder(description: str | None) -> Iterator[Path]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--folder", type=Path, help="keeps the full-size take for the next run; by default it is removed"
    )
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as temporary:
        yield folder or Path(temporary)


def studio_take(folder: Path, size: tuple[int, int] = SIZE, frames: int = FRAMES) -> Path:
    """Made once, and reused if it is there."""
    take = folder / f"studio_{size[1]}_{frames}"
    if (take / "calibration.xml").is_file():
        return take
    with tempfile.TemporaryDirectory() as small:
        write_take(Path(small), DemoOptions(size[1] // _ENLARGEMENT, frames))
        shutil.rmtree(take, ignore_errors=True)
        _enlarge(Path(small), take, size)
    cameras = tuple(each.with_lens(each.lens.resized(*size)) for each in build_rig(DemoOptions(size[1])).cameras)
    write_calibration(take / "calibration.xml", Rig(cameras), 1.0)
    return take


def _enlarge(small: Path, take: Path, size: tuple[int, int]) -> None:
    shape = size[1] + _GRAIN_SHIFTS, size[0] + _GRAIN_SHIFTS, 3
    grain = np.rint(_GRAIN_LEVELS * np.random.default_rng(0).standard_normal(shape, np.float32)).astype(np.int8)

    def enlarge(numbered: tuple[int, Path]) -> None:
        seed, source = numbered
        image = cv2.imdecode(np.fromfile(source, np.uint8), cv2.IMREAD_UNCHANGED)
        large = cv2.resize(image, size, interpolation=cv2.INTER_CUBIC)
        if source.suffix == ".png":
            data = cv2.imencode(".png", cv2.threshold(large, 127, 255, cv2.THRESH_BINARY)[1])[1]
        else:
            data = cv2.imencode(".jpg", cv2.add(large, _part_of(grain, seed), dtype=cv2.CV_8U), _JPEG)[1]
        target = take / source.relative_to(small)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data.data)

    in_parallel(enlarge, enumerate(sorted([*small.rglob("*.jpg"), *small.rglob("*.png")])))


def _part_of(grain: NDArray, seed: int) -> NDArray:
    left, top = np.random.default_rng(seed).integers(_GRAIN_SHIFTS, size=2)
    return grain[top : top - _GRAIN_SHIFTS, left : left - _GRAIN_SHIFTS]
