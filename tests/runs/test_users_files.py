"""Only what volucap-gs wrote is removed or replaced, and only while it is as it was written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.stored_runs import write_counting_wav
from tests.support.studio import clean_by_hand, command, files_of, retouch
from volucap_gs import open_sequence
from volucap_gs.core.publish import temp_folder


def put(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    return lambda: all(Path(name).read_text() == "mine" for name in names)


def test_overwrite_leaves_the_users_files_and_sets_edits_aside(studio):
    studio.take("--keep-images")
    are_there = put(
        "run/colmap/000001/scene.psht", "run/colmap/2027/a.txt", "run/ply/R_20270101.ply", "run/report.html"
    )
    edited = clean_by_hand("run/ply/R_000002.ply")
    assert "set-aside" in studio.take("--seed", 1, "--overwrite", "--frames", 1)
    assert are_there()
    assert files_of("run/set-aside") == {Path("run/set-aside/ply/R_000002.ply"): edited}
    assert not Path("run/colmap/000002").exists()
    assert not Path("run/ply/R_000003.ply").exists()


def test_an_edited_ply_is_used_everywhere_and_replaced_only_when_asked(studio):
    studio.finish()
    original, edited = Path("run/ply/R_000002.ply").read_bytes(), clean_by_hand("run/ply/R_000002.ply")
    counts = [len(frame.splats) for frame in open_sequence("run")]
    assert studio.take("--axes", "z-up").trained == []
    assert [len(frame.splats) for frame in open_sequence("run/R.vgs")] == counts
    retouch("R/masks/CAM03/000001.png")
    assert studio.take().trained == [1]
    assert Path("run/ply/R_000002.ply").read_bytes() == edited
    Path("run/ply/R_000002.ply").write_bytes(original)
    assert studio.take().trained == [2, 3]  # no longer an edit, so it follows the new frame 1
    assert len(open_sequence("run/R.vgs").at(2).splats) == len(open_sequence("run").at(2).splats) != counts[1]
    edited = clean_by_hand("run/ply/R_000003.ply")
    assert studio.take("--redo", 3).trained == [3]
    assert edited in files_of("run/set-aside").values()


def test_prepare_keeps_a_trainers_files_and_a_mended_mask(studio):
    assert not command("prepare", "R", "--frames", 1, "--out", "p").error
    are_there = put("p/colmap/000001/scene.psht", "p/colmap/000001/sparse/0/points3D.ply")
    retouch(mask := Path("p/colmap/000001/masks/CAM03.png"))
    mended = mask.read_bytes()
    assert "masks/CAM03.png" in command("prepare", "R", "--frames", 1, "--out", "p", "--text")
    assert are_there()
    assert mask.read_bytes() == mended
    assert not list(Path("p").rglob("*.bin"))


@pytest.mark.parametrize(
    ("writes", "suffix"),
    [(("export", "run", "--format", "ply"), "ply"), (("render", "run", "--size", "32x32", "--camera", "CAM01"), "png")],
)
def test_a_folder_of_frames_loses_only_our_own(studio, writes, suffix):
    studio.finish()
    assert not command(*writes, "--out", "web").error
    are_there = put(f"web/R_20270101.{suffix}", f"web/R_000003.{suffix}")
    assert "replaces no edits" in command(*writes, "--out", "web", "--overwrite").error
    assert "R_20270101" in command(*writes, "--out", "web", "--overwrite", "--frames", 1)
    assert are_there()
    assert sorted(path.stem for path in Path("web").iterdir()) == ["R_000001", "R_000003", "R_20270101"]


def test_an_export_that_no_manifest_lists_is_set_aside_whole(studio):
    studio.finish()
    command("export", "run", "--format", "ply", "--out", "web")
    earlier = sorted(files_of(shutil.copytree("web", "copy/web")).values())
    assert not command(
        "export", "run", "--format", "ply", "--out", "copy/web", "--overwrite", "--frames", 1, "--scale", 2
    ).error
    assert len(files_of("copy/web")) == 1
    assert sorted(files_of("copy/set-aside").values()) == earlier


@pytest.mark.parametrize("source", ["run", "run/R.vgs"])
def test_an_export_never_touches_the_master_sound(studio, source):
    master = write_counting_wav(Path("R.wav"), 1).read_bytes()
    studio.take("--audio", "R.wav")
    assert "--audio" in command("export", source, "--out", "R.vgs", "--overwrite").error
    assert Path("R.wav").read_bytes() == master


def test_an_edited_page_is_kept(studio):
    studio.take("--frames", 1)
    page = Path("run/report.html")
    page.write_bytes(edited := page.read_bytes().replace(b"<main>", b"<main><p>Approved</p>"))
    assert "has been edited" in studio.take()
    assert "has been edited" in command("report", "run").error
    assert page.read_bytes() == edited
    assert not command("report", "run", "--overwrite").error
    assert edited in files_of("run/set-aside").values()


def test_each_batchs_summary_is_kept(studio):
    studio.batch("--frames", 1)
    with Path("night/batch/summary.csv").open("a") as file:
        file.write("my note\n")
    first = files_of("night/batch", "summary.*")
    studio.batch("--frames", 2)
    assert set(first.values()) <= set(files_of("night/batch", "summary_*").values())
    assert "Earlier" in command("status", "night")


def test_what_a_killed_command_left_is_cleared_but_not_a_running_ones(tmp_path):
    script = "import os, sys, pathlib, volucap_gs.core.publish as p\n"
    script += "with p.temp_folder(pathlib.Path(sys.argv[1])): os._exit(0)"
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    (killed,) = tmp_path.iterdir()
    recent, old = (tmp_path / f".unfinished-00000000-1-{digit * 12}" for digit in "01")
    recent.mkdir()
    old.mkdir()
    os.utime(old, (1, 1))
    with temp_folder(tmp_path) as running, temp_folder(tmp_path):
        assert [path.exists() for path in (killed, old, recent, running)] == [False, False, True, True]


@pytest.mark.parametrize("has_footage", [True, False])
def test_deleting_an_edited_ply_brings_the_trained_frame_back(studio, has_footage):
    studio.finish()
    count = len(open_sequence("run").at(2).splats)
    clean_by_hand("run/ply/R_000002.ply")
    assert "Frame 2: Its PLY was changed" in studio.take()
    Path("run/ply/R_000002.ply").unlink()
    if not has_footage:
        studio.archive("*")
    studio.take()
    assert [len(open_sequence(each).at(2).splats) for each in ("run", "run/R.vgs")] == [count, count]


def test_overwrite_sets_aside_frames_that_cannot_be_made_again(studio):
    studio.finish()
    vgs = Path("run/R.vgs").read_bytes()
    studio.archive("*/*/000001.*")
    studio.take("--seed", 1, "--overwrite")
    assert Path("run/set-aside/R.vgs").read_bytes() == vgs
