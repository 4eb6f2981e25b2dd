"""Whatever a studio does to its files between commands, nothing of the user's is lost, and no frame changes unsaid."""

import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.marks import for_acceptance
from tests.support.stored_runs import write_counting_wav
from tests.support.studio import clean_by_hand, command, files_of, frames_of, retouch
from volucap_gs import UserError

USERS_NAMES = (
    "run/ply/R_20270101.ply",
    "run/colmap/000001/scene.psht",
    "run/report.html",
    "run/R.vgs",
    "web/R_000002.ply",
)
ARCHIVED = "*", "frames", "masks", "cleanplate", "*/CAM0[1-5]", "*/*/000001.*", "calibration.xml"
MODES = (), ("--no-ply",), ("--mode", "independent"), ("--mode", "4dgs")


class Killed(BaseException):
    pass


class History:
    def __init__(self, studio, seed, monkeypatch):
        self.studio, self.random, self.monkeypatch = studio, random.Random(seed), monkeypatch
        self.flags = MODES[seed % len(MODES)]
        self.users = [write_counting_wav(Path("sound.wav"), 1).read_bytes()]
        self.finished, self.said, self.is_harmed = {}, "", False
        self.rerun("--audio", "sound.wav", "--frames", "1-2")

    def rerun(self, *flags):
        printed = self.studio.try_take(*self.flags, *flags)
        self.said += printed
        if printed.error:  # only a frame that is still to be made may need the footage
            assert len(self.finished) < 3, printed
            return
        now = frames_of("run/R.vgs")
        assert now.keys() >= self.finished.keys(), self.said
        if any(now[frame] != before for frame, before in self.finished.items()):
            assert "Warning" in self.said or printed.trained, self.said
        assert not {*printed.trained} & self.finished.keys() or self.is_harmed or "4dgs" in self.flags, self.said
        self.finished, self.said, self.is_harmed = now, "", False

    def kill(self):
        """Nothing is renamed after the kill, so no handler can tidy up."""
        left, replace = self.random.randrange(40), Path.replace

        def dying(source, target):
            nonlocal left
            if (left := left - 1) < 0:
                raise Killed
            return replace(source, target)

        with self.monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(Path, "replace", dying)
            self.studio.try_take(*self.flags, "--axes", self.random.choice(["y-up", "z-up"]))
        self.said += "Warning: what the killed command said is not seen."
        with suppress(UserError):
            assert frames_of("run").keys() >= self.finished.keys()

    def copy(self):
        name = self.random.choice(["R", "run"])
        shutil.copytree(name, "copy", copy_function=shutil.copyfile)
        shutil.rmtree(name)
        Path("copy").rename(name)

    def archive(self):
        self.studio.archive(self.random.choice(ARCHIVED))

    def restore(self):
        self.studio.restore()

    def mend(self):
        if masks := sorted(Path("R/masks").glob("*/*.png")):
            retouch(self.random.choice(masks))
            self.is_harmed = True

    def damage(self):
        """One file, after which the run is resumed."""
        self.rerun("--frames", ",".join(map(str, self.finished)))
        ours = {path: data for path, data in sorted(files_of("run").items()) if data not in self.users}
        path = self.random.choice([path for path in ours if "colmap" not in path.parts])
        data, half = ours[path], len(ours[path]) // 2
        harmed = self.random.choice([None, data[:half], data[:half] + b"\xff" * 64 + data[half + 64 :]])
        path.unlink() if harmed is None else path.write_bytes(harmed)
        self.is_harmed = True
        self.rerun("--frames", ",".join(map(str, self.finished)))

    def add_users_file(self):
        if not (path := Path(self.random.choice(USERS_NAMES))).exists() or path.read_bytes() not in self.users:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.random.randbytes(16))
            self.users.append(path.read_bytes())

    def edit(self):
        plys = [path for path in sorted(Path("run/ply").glob("R_00000?.ply")) if path.read_bytes() not in self.users]
        if plys:
            self.users.append(clean_by_hand(self.random.choice(plys)))

    def export(self):
        printed = command("export", "run", "--format", "ply", "--out", "web", "--overwrite")
        assert not printed.error or "replaces no edits" in printed, printed


EVENTS = "kill", "copy", "archive", "restore", "mend", "damage", "add_users_file", "edit", "rerun", "export"


@pytest.mark.parametrize("seed", [*range(len(MODES)), *map(for_acceptance, range(len(MODES), 8))])
def test_nothing_is_lost(studio, seed, monkeypatch):
    history = History(studio, seed, monkeypatch)
    for event in [*history.random.choices(EVENTS, k=12), "restore", "rerun"]:
        print(event)
        getattr(history, event)()
        assert set(history.users) <= set(files_of(".").values()), event
    assert list(history.finished) == [1, 2, 3]
    assert not studio.take(*history.flags, "--overwrite", "--seed", 1, "--frames", 1).error
    assert set(history.users) <= set(files_of(".").values())
    assert not list(Path().rglob(".unfinished-*"))
