"""From a fault to its correction, through every later command."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.commands import QUICK
from tests.support.marks import for_acceptance
from tests.support.studio import command, frames_of, retouch
from volucap_gs.io.takes.frame_offsets import parse_frame_offsets
from volucap_gs.synthetic.generate import DemoOptions, write_take

OVERRIDE = "volucap-out/R/overrides/CAM03/000002.png"


@pytest.fixture
def mended(studio):
    studio.take()
    assert not command("mask", "R", "--frames", 2, "--cameras", "CAM03").error
    retouch(OVERRIDE)
    return studio


def test_an_override_reaches_take_batch_and_another_out(mended):
    assert "run take again" in command("export", "run", "--out", "early.vgs")
    assert mended.take().trained == [2, 3]
    assert "Warning" not in command("export", "run", "--out", "late.vgs")
    assert "1 override" in mended.take(out="other")
    assert not mended.batch(in_processes=True).error
    assert frames_of("other") == frames_of("run") == frames_of(next(Path("night/R").glob("tracked*")))


def test_a_run_finds_its_overrides_from_another_folder_and_a_new_run_is_told_of_them(mended, monkeypatch):
    mended.take()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert mended.take(take="../R", out="../run").trained == []
    assert "was made with --overrides" in mended.take("--frames", 1, take="../R", out="../other")


def test_overrides_that_are_archived_undo_nothing_and_one_that_is_deleted_does(mended):
    mended.take()
    Path("volucap-out").rename("archive")
    assert mended.take().trained == mended.take().trained == []
    Path("archive").rename("volucap-out")
    Path(OVERRIDE).unlink()
    assert mended.take().trained == [2, 3]


def test_overrides_follow_a_copy_of_their_take_and_no_other(mended, two_days):
    shutil.copytree("R", "disk/R")
    assert "1 override" in mended.take(take="disk/R")
    shutil.copytree(two_days[1], "R", dirs_exist_ok=True)
    assert "made for other images" in mended.try_take(out="other").error


def test_a_mask_that_is_mended_under_an_override_is_named(mended):
    retouch("R/masks/CAM03/000002.png")
    assert "Newer masks in the take are not used" in mended.take()


@pytest.mark.parametrize("late", [1, for_acceptance(-2)])
def test_a_camera_out_of_sync_is_named_and_the_remedy_works(tmp_path, monkeypatch, late):
    monkeypatch.chdir(tmp_path)
    write_take(Path("R"), DemoOptions(long_side=240, frames=7, cameras=16))
    assert not command("calib", "check", "R").error
    for kind in ("frames", "masks"):
        files = {path: path.read_bytes() for path in sorted(Path("R", kind, "CAM07").iterdir())}
        for index, path in enumerate(files):
            path.write_bytes(list(files.values())[min(max(index + late, 0), 6)])
    take = "take", "R", *QUICK, "--frames", "3-5", "--out", "run"
    remedy = re.search(r"CAM07 is out of sync.*add (--frame-offset) (\S+)\.", command(*take)).groups()
    assert remedy[1] == f"CAM07={-late}"
    printed = command(*take, *remedy)
    assert (printed.trained, "without CAM07" in printed) == ([3, 4, 5], False)
    assert command(*take).trained == []
    Path("volucap-studio.toml").write_text(f"frame_offset = {{ CAM07 = {-late} }}")
    assert not command("calib", "check", "R").error


@pytest.mark.parametrize("text", ["CAM07=-1,CAM12=2", "cam07 = \N{MINUS SIGN}1; 12=+2", "7=-1 12=2"])
def test_frame_offsets_as_they_are_typed(text):
    assert parse_frame_offsets(text, ["CAM01", "CAM07", "CAM12"]) == {"CAM07": -1, "CAM12": 2}


@pytest.mark.parametrize("text", ["CAM07", "CAM07=0.5", "CAM07=1,7=2", "CAM99=1", "CAM07=900"])
def test_a_frame_offset_that_cannot_be_used_is_an_error(studio, text):
    assert "--frame-offset" in studio.try_take("--frame-offset", text).error


@pytest.mark.parametrize("path", ["R", "R/calibration.xml"])
def test_calib_show_follows_the_studio_settings(studio, path):
    Path("volucap-studio.toml").write_text("metres_per_unit = 0.5")
    assert "a unit is 0.5 m, as given" in command("calib", "show", path)


def test_neither_overwrite_nor_lost_studio_settings_undo_a_frame_offset(studio):
    studio.take("--frame-offset", "CAM07=-1")
    assert studio.take("--overwrite").trained == []
    assert "CAM07 by -1" in studio.take("--overwrite", "--seed", 1)
    Path("volucap-studio.toml").write_text('frame_offset = "CAM07=-1"')
    studio.take(out="other")
    Path("volucap-studio.toml").unlink()
    assert studio.take(out="other").trained == []


def test_an_override_that_was_placed_by_hand_is_tied_to_its_take(studio, two_days):
    Path(OVERRIDE).parent.mkdir(parents=True)
    shutil.copy("R/masks/CAM03/000002.png", OVERRIDE)
    studio.take()
    shutil.copytree(two_days[1], "R", dirs_exist_ok=True)
    assert "made for other images" in studio.try_take(out="other").error


def test_archived_overrides_undo_nothing_when_their_folder_is_used_again(mended):
    mended.take()
    shutil.rmtree("volucap-out")
    command("mask", "R", "--frames", 1, "--cameras", 5)
    before = frames_of("run")[2]
    mended.take("--frames", "2-3")
    assert frames_of("run")[2] == before


def test_export_names_a_mask_that_was_mended_in_the_take(studio):
    studio.finish()
    retouch("R/masks/CAM03/000002.png")
    assert "Frames 2 have newer masks" in command("export", "run", "--out", "take.vgs")
