"""A take is known by its content, and a run stands without it."""

import os
import re
import shutil
from pathlib import Path

import pytest

from tests.support.marks import for_acceptance
from tests.support.stored_runs import samples_of, write_counting_wav
from tests.support.studio import command, files_of, frames_of, retouch, verdict_of
from volucap_gs import open_sequence
from volucap_gs.core import checksums

MODES = (), ("--no-ply",), ("--mode", "independent"), ("--mode", "4dgs")


def results():
    return {path: data for path, data in files_of("run").items() if path.suffix in (".ply", ".vgs", ".4dgs", ".wav")}


def test_a_copy_resumes_and_is_then_not_read_again(studio, monkeypatch):
    studio.take()
    shutil.copytree("R", "disk/R", copy_function=shutil.copyfile)
    assert studio.take(take="disk/R").trained == []
    read, really = [], checksums.file_checksum
    monkeypatch.setattr(checksums, "file_checksum", lambda path: read.append(path) or really(path))
    assert studio.take(take="disk/R").trained == []
    assert read == []


def test_a_change_that_keeps_a_files_size_and_time_is_seen(studio):
    studio.finish("--mode", "independent")
    one, other = (Path(f"R/masks/CAM03/00000{frame}.png") for frame in (2, 3))
    size = max(one.stat().st_size, other.stat().st_size)
    for source in (one, other):
        status = one.stat()
        one.write_bytes(source.read_bytes().ljust(size + 1, b"\0"))
        os.utime(one, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert studio.take("--mode", "independent").trained == [2]


@pytest.mark.parametrize("copied", ["**/*.*", "*/*/000001.*", for_acceptance("*/*/00000[12].*")])
def test_another_days_take_at_the_same_path_is_refused_and_the_way_out_works(studio, two_days, copied):
    studio.finish()
    before = results()
    for path in two_days[1].glob(copied):
        shutil.copyfile(path, "R" / path.relative_to(two_days[1]))
    assert "another take" in studio.try_take().error
    assert results() == before
    assert studio.take("--overwrite").trained == [1, 2, 3]


def test_another_days_frames_are_not_joined_to_archived_ones(studio, two_days):
    studio.take("--frames", "1")
    shutil.copytree(two_days[1], "R", dirs_exist_ok=True)
    studio.archive("*/*/000001.*")
    assert "another take" in studio.try_take().error
    studio.restore()
    studio.archive("*/*/000001.*")
    assert studio.take().trained == [2, 3]


def test_a_part_of_another_take_is_not_taken_for_an_archived_one(studio, two_days):
    studio.finish()
    shutil.copytree(two_days[1], "R", dirs_exist_ok=True)
    studio.archive("calibration.xml")
    studio.archive("cleanplate")
    assert "has no calibration" in studio.try_take().error


def test_one_frames_images_may_be_exported_again(studio):
    studio.finish("--mode", "independent")
    for path in Path("R").glob("frames/*/000002.jpg"):
        retouch(path)
    assert studio.take("--mode", "independent").trained == [2]


def test_a_calibration_that_is_saved_again_changes_nothing(studio):
    studio.finish()
    path = Path("R/calibration.xml")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert studio.take().trained == []


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_stands_without_its_footage(studio, mode):
    write_counting_wav(Path("sound.wav"), 1)
    studio.take(*mode, "--audio", "sound.wav", "--holdout", 2)
    before, verdict, page = results(), verdict_of(), Path("run/report.html").read_bytes()
    Path("sound.wav").unlink()
    for pattern in ("*/*/000001.*", "*/CAM0[1-5]", "cleanplate", "masks", "*", "../R"):
        studio.archive(pattern)
        assert studio.take(*mode, "--holdout", 2).trained == []
        assert (results(), verdict_of(), Path("run/report.html").read_bytes()) == (before, verdict, page)
    assert not command("export", "run", "--frames", "2-3", "--out", "cut.vgs").error
    assert samples_of(Path("cut.wav"))[0, 0] == 320
    assert not command("report", "run", "--device", "cpu").error


def test_a_batch_stands_without_its_footage(studio):
    assert not studio.batch().error
    shutil.rmtree("R")
    printed = studio.batch()
    assert (printed.error, printed.trained) == ("", [])


def test_a_frame_is_made_from_less_only_when_asked(studio):
    studio.finish("--mode", "independent")
    before = frames_of("run")
    studio.archive("*/CAM0[1-3]/000002.*")
    retouch("R/masks/CAM07/000002.png")
    assert "Made before a change to 1 mask" in studio.take("--mode", "independent")
    assert frames_of("run") == before
    assert studio.take("--mode", "independent", "--redo", "1-3").trained == [2]
    assert studio.take("--mode", "independent", "--redo", "1-3").trained == []
    studio.restore()
    assert studio.take("--mode", "independent").trained == [2]


def test_a_file_that_went_bad_costs_no_finished_frame(studio):
    studio.finish()
    before = frames_of("run")
    Path("R/frames/CAM03/000002.jpg").write_bytes(b"cut short")
    printed = studio.try_take()
    assert "its finished result is kept" in printed
    assert frames_of("run") == before
    assert studio.take("--redo", 2).trained == [2, 3]


def test_the_sound_stays_in_sync_when_earlier_frames_are_added_without_its_master(studio):
    write_counting_wav(Path("sound.wav"), 1)
    studio.take("--audio", "sound.wav", "--frames", "2-3")
    Path("sound.wav").unlink()
    studio.take()
    assert samples_of(Path("run/R.wav"))[[0, 320, 640], 0].tolist() == [0, 320, 640]


def test_a_rerun_keeps_what_the_run_was_told(studio):
    Path("R/calibration.xml").rename("rig.xml")
    studio.take("--frames", 1, "--calibration", "rig.xml", "--fps", "30000/1001", "--no-ply", "--quality", 60)
    printed = studio.take()
    assert printed.trained == [2, 3]
    assert all(flag in printed for flag in ("--calibration", "--fps", "--no-ply", "--quality 60"))
    assert open_sequence("run/R.vgs").fps == pytest.approx(29.97, abs=0.001)
    assert not list(Path("run").rglob("*.ply"))
    assert "changes from 29.97 to 25" in studio.take("--fps", 25)


@pytest.mark.parametrize(("finished", "copied"), [("1-3", "*/CAM0[1-6]/*.*"), ("1", "*/*/00000[23].*")])
def test_a_part_of_another_days_take_is_refused(studio, two_days, finished, copied):
    studio.take("--frames", finished)
    for path in two_days[1].glob(copied):
        shutil.copyfile(path, "R" / path.relative_to(two_days[1]))
    assert "another take" in studio.try_take().error
    assert not studio.take("--redo", "1-3").error


def test_a_copy_under_another_name_resumes(studio):
    studio.take("--frames", "1-2")
    shutil.copytree("R", "Restored")
    assert studio.take(take="Restored").trained == [3]
    assert list(frames_of("run/R.vgs")) == [1, 2, 3]


def test_a_calibration_that_is_archived_is_not_replaced_by_the_takes_own(studio):
    shutil.copy("R/calibration.xml", "fixed.xml")
    Path("R/calibration.xml").write_text(re.sub(r"<f>\d", "<f>7", Path("fixed.xml").read_text()))
    studio.take("--calibration", "fixed.xml")
    Path("fixed.xml").unlink()
    assert studio.take().trained == []


def test_a_4dgs_window_is_not_trained_again_without_a_frame(studio):
    studio.take("--mode", "4dgs")
    before = results()
    Path("R/frames/CAM03/000002.jpg").write_bytes(b"cut short")
    assert studio.try_take("--mode", "4dgs").error
    assert results() == before


def test_lost_frames_fail_the_verdict(studio):
    flags = "--mode", "independent", "--no-ply"
    studio.take(*flags)
    studio.archive("*")
    Path("run/R.vgs").unlink()
    Path("run/run/groups/000002.group").write_bytes(b"cut")
    assert "Verdict: Failed" in studio.take(*flags)


def test_a_correction_that_needs_the_archived_footage_is_an_error(studio):
    studio.finish()
    studio.archive("*")
    assert all(studio.try_take(*flags).error for flags in (("--frame-offset", "5=1"), ("--skip-cameras", 5)))
