"""An operator's folder, which is the current one: a tiny take `R`, and its run in `run`."""

import json
import re
import shutil
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import cv2
from typer.testing import CliRunner

from tests.support.batches import Threads
from tests.support.commands import QUICK
from volucap_gs import UserError, open_sequence
from volucap_gs.batch.workers import local
from volucap_gs.cli.app import app
from volucap_gs.io.splats.ply import read_ply, write_ply


class Printed(str):
    """A command's output, with its error at the end."""

    error = ""

    @property
    def trained(self):
        return sorted(map(int, re.findall(r"Frame (\d+) finished", self)))


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    if not isinstance(result.exception, UserError | SystemExit | None):
        raise result.exception
    printed = Printed(result.output + str(result.exception or ""))
    printed.error = str(result.exception or "")
    return printed


class Studio:
    def __init__(self, original, shared_runs=None):
        self.original, self._shared_runs = original, shared_runs
        shutil.copytree(original, "R")

    def try_take(self, *flags, take="R", out="run"):
        return command("take", take, *QUICK, "--no-calib-check", "--out", out, *flags)

    def take(self, *flags, **where):
        printed = self.try_take(*flags, **where)
        assert not printed.error, printed
        return printed

    def finish(self, *flags):
        """Like a first `take` on untouched footage, but from a run that is trained only once.

        Not for tests of overrides: a run remembers where it first looked for them.
        """
        shared = self._shared_runs / "_".join(["run", *map(str, flags)])
        if not shared.exists():
            self.take(*flags, "--out-root", self._shared_runs, take=self.original, out=shared)
        shutil.copytree(shared, "run")
        assert self.take(*flags).trained == []  # it tells the run where its take is now

    def batch(self, *flags, in_processes=False):
        """On a thread, since a worker process takes longer to start than to train this take."""
        with nullcontext() if in_processes else patch.object(local, "LocalWorkers", lambda devices: Threads(1)):
            return command("batch", "R", *QUICK, "--no-calib-check", "--out", "night", *flags)

    def archive(self, pattern):
        for path in list(Path("R").glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def restore(self):
        """With new times, as from a tape."""
        shutil.copytree(self.original, "R", dirs_exist_ok=True, copy_function=shutil.copyfile)


def frames_of(path):
    return {frame.number: frame.splats.means.tobytes() for frame in open_sequence(path)}


def files_of(folder, pattern="**/*"):
    return {path: path.read_bytes() for path in Path(folder).glob(pattern) if path.is_file()}


def verdict_of(run="run"):
    return json.loads(Path(run, "report.json").read_text())["verdict"]


def clean_by_hand(path):
    splats = read_ply(Path(path))
    write_ply(Path(path), splats.rows(slice(len(splats) // 2)))
    return Path(path).read_bytes()


def retouch(path):
    """Changes an image's content, and hardly what it shows."""
    image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    image[0, 0] += 1 if Path(path).suffix == ".png" else 60
    if image.ndim == 2:  # a mask loses its subject's top row, so that training sees the change too
        image[(image > 127).any(1).argmax()] = 0
    cv2.imwrite(str(path), image)
