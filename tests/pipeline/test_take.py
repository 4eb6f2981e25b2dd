import gc
import json
import os
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.support.studio import retouch
from tests.support.takes import SMALL, contents, copy_of, request_for, run_take, trained_frames
from volucap_gs.core.errors import UserError
from volucap_gs.io.splats.ply import read_ply
from volucap_gs.pipeline.take import train_take
from volucap_gs.render.target_cache import TargetCache
from volucap_gs.runs import frame_plan
from volucap_gs.runs.events import FrameFinished, FrameStarted, Planned
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.frame_files import read_track
from volucap_gs.synthetic.generate import write_take


@pytest.fixture
def take(small_take, tmp_path):
    return copy_of(small_take, tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def first_ply(out):
    return read_ply(min((out / "ply").iterdir()))


def test_a_take_gives_upright_plys_and_a_report_and_leaves_its_input_alone(take, out):
    before, events = contents(take), []
    run_take(take, out, events.append, holdout=2, max_splats="2k", sh_degree=3)
    assert contents(take) == before
    assert [path.name for path in sorted((out / "ply").iterdir())] == [f"{take.name}_00000{n}.ply" for n in (1, 2, 3)]
    assert not list(out.rglob("*.png"))
    assert [type(event) for event in events[:2]] == [FrameStarted, Planned]
    assert events[1].lines["Splats"] == "about 2,000 splats, at most 2,000"
    heights = -first_ply(out).means[:, 1]
    assert (heights.min(), heights.max()) == (pytest.approx(0, abs=0.12), pytest.approx(1.85, abs=0.25))
    report = json.loads((out / "report.json").read_text())
    assert (report["scored_on"], len(report["held_out"])) == ("held-out cameras", 2)
    assert report["totals"]["ply_bytes"] == sum(path.stat().st_size for path in (out / "ply").iterdir())
    assert report["frames"][0]["cameras"] == 14
    assert report["settings"]["steps"] == 30
    assert report["device"].startswith("CPU")
    assert report["totals"]["key_frames"][0] == 1
    assert [frame["flicker"] is None for frame in report["frames"]] == [True, False, False]
    assert "torch" in report["versions"]
    data = min((out / "ply").iterdir()).read_bytes()
    assert len(data.partition(b"end_header\n")[2]) == 236 * report["frames"][0]["splats"]


def test_an_interrupted_run_resumes_to_the_same_bytes(take, out, finish, tmp_path):
    def interrupt(event):
        if isinstance(event, FrameFinished):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_take(take, out, interrupt)
    assert trained_frames(take, out) == [2, 3]
    assert trained_frames(take, out) == []
    finish(take, tmp_path / "whole")
    assert [data for data, _ in contents(out / "ply").values()] == [
        data for data, _ in contents(tmp_path / "whole" / "ply").values()
    ]


def test_another_seed_gives_other_splats(take, tmp_path):
    for seed in (0, 1):
        run_take(take, tmp_path / str(seed), frames="1", seed=seed)
    assert not np.array_equal(first_ply(tmp_path / "0").means[:100], first_ply(tmp_path / "1").means[:100])


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(b"ply")])
def test_a_lost_or_cut_ply_is_made_again(take, out, finish, harm):
    finish(take, out)
    harm(max((out / "ply").iterdir()))
    assert trained_frames(take, out) == [3]


def test_a_fixed_mask_redoes_an_independent_frame_alone(take, out):
    run_take(take, out, mode="independent")
    before = contents(out / "ply")
    retouch(take / "masks/CAM05/000002.png")
    assert trained_frames(take, out, mode="independent") == [2]
    assert list(contents(out / "ply").items())[::2] == list(before.items())[::2]


@pytest.mark.parametrize(("fixed", "redone"), [(1, [2, 1]), (2, [2]), (3, [3])])
def test_a_fixed_mask_redoes_no_more_than_its_group(take, out, finish, monkeypatch, fixed, redone):
    monkeypatch.setattr(frame_plan, "GROUP_LENGTH", 2)
    assert finish(take, out).totals.key_frames == [1, 3]
    before = list(contents(out / "ply").values())
    retouch(take / f"masks/CAM05/00000{fixed}.png")
    assert trained_frames(take, out) == redone
    after = list(contents(out / "ply").values())
    assert [number for number in (1, 2, 3) if before[number - 1] != after[number - 1]] == sorted(redone)
    assert trained_frames(take, out) == []


def test_a_take_grows_outward_from_a_frame_that_was_tried_alone(take, out):
    run_take(take, out, frames="2")
    assert [record.parent and record.parent.frame for record in run_take(take, out).frames] == [2, None, 2]
    ids = [read_track(RunFolder(out, take.name).track_path(number)).ids for number in (1, 3)]
    assert np.isin(*ids).mean() > 0.7


def test_a_frame_that_fails_is_tracked_across(take, out):
    for path in take.glob("frames/*/000002.jpg"):
        path.write_bytes(b"")
    assert run_take(take, out).frames[-1].parent.frame == 1


def test_a_lost_track_file_is_made_again(take, out, finish):
    finish(take, out)
    RunFolder(out, take.name).track_path(3).unlink()
    assert trained_frames(take, out) == [3]


def test_other_settings_need_overwrite_which_spares_other_files(take, out, finish):
    finish(take, out)
    (out / "ply" / "notes.txt").write_text("mine")
    before = contents(out / "ply")
    with pytest.raises(UserError, match=r"sh_degree 1, not 2.*--overwrite"):
        run_take(take, out, sh_degree=2)
    assert contents(out / "ply") == before
    run_take(take, out, sh_degree=2, overwrite=True, frames="2")
    assert sorted(contents(out / "ply")) == [f"{take.name}_000002.ply", "notes.txt"]
    assert trained_frames(take, out, sh_degree=2, overwrite=True, frames="2") == []


def test_another_days_take_of_the_same_name_is_not_mistaken_for_a_fixed_one(take, out, finish, tmp_path):
    finish(take, out, frames="1")
    assert trained_frames(copy_of(take, tmp_path / "moved"), out, frames="1") == []
    write_take(tmp_path / "tuesday" / take.name, replace(SMALL, frames=1, seed=1))
    with pytest.raises(UserError, match="another take"):
        run_take(tmp_path / "tuesday" / take.name, out)


def test_other_axes_and_padding_rewrite_without_retraining(take, out):
    run_take(take, out, axes="y-up", sh_degree=1)
    upright = first_ply(out)
    assert trained_frames(take, out, axes="calibration", sh_degree=1, pad_sh=True, frames="3", text=True) == []
    assert first_ply(out).means[:, 2] == pytest.approx(upright.means[:, 1], abs=1e-5)
    assert first_ply(out).sh_degree == 3
    assert (out / "colmap/000003/sparse/0/images.txt").is_file()
    run_take(take, out, axes="y-up", sh_degree=1)
    assert first_ply(out).sh == pytest.approx(upright.sh, abs=1e-5)


def test_a_bad_frame_fails_alone_and_an_empty_one_is_valid(take, out):
    for path in sorted(take.glob("frames/*/000001.jpg"))[2:]:
        path.write_bytes(b"")
    for path in take.glob("masks/*/000002.png"):
        cv2.imwrite(str(path), np.zeros((160, 120), np.uint8))
    report = run_take(take, out)
    assert [failure.frame for failure in report.failures] == [1]
    assert [(record.frame, record.splats > 0) for record in report.frames] == [(2, False), (3, True)]
    assert len(first_ply(out)) == 0


def test_millimetres_train_as_metres_do(take, out, tmp_path):
    write_take(tmp_path / "mm", replace(SMALL, frames=1, units_per_metre=1000))
    metres = run_take(take, out, frames="1", steps=150, axes="calibration")
    millimetres = run_take(tmp_path / "mm", tmp_path / "out-mm", steps=150, axes="calibration")
    assert millimetres.totals.psnr == pytest.approx(metres.totals.psnr, abs=0.3)
    assert first_ply(tmp_path / "out-mm").means.mean(0) == pytest.approx(1000 * first_ply(out).means.mean(0), abs=15)


def test_a_world_far_from_its_origin_keeps_its_detail(take, out):
    xml = (take / "calibration.xml").read_text()
    tail = xml.rpartition("<translation")[2]
    numbers = tail.partition(">")[2].partition("<")[0]
    (take / "calibration.xml").write_text(xml.replace(numbers, "5e6 -4e6 3e6"))
    report = run_take(take, out, frames="1", axes="calibration")
    means = first_ply(out).means
    assert np.linalg.norm(means.mean(0) - (5e6, -4e6, 3e6)) < 20
    assert len(np.unique(means[:, 0])) > len(means) / 2
    assert "doubles" in report.warnings[0]


def test_the_output_may_not_lie_in_the_input_or_over_foreign_files(take, out):
    with pytest.raises(UserError, match="mix with the input"):
        run_take(take, take / "out")
    (out / "ply").mkdir(parents=True)
    (out / "ply" / f"{take.name}_000001.ply").write_text("another tool's")
    with pytest.raises(UserError, match="not made by volucap-gs"):
        run_take(take, out, overwrite=True)


def test_two_runs_cannot_share_a_folder(take, out):
    with RunFolder(out, take.name).locked(), pytest.raises(UserError, match="Another run"):
        run_take(take, out)


def test_a_disk_that_is_too_small_stops_the_run_before_anything_is_replaced(take, out, finish, monkeypatch):
    finish(take, out, frames="1")
    before, usage = contents(out / "ply"), shutil.disk_usage(take)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=1000))
    with pytest.raises(UserError, match="make room"):
        run_take(take, out, seed=1, overwrite=True)
    assert contents(out / "ply") == before


def test_the_default_folder_ignores_frames_device_and_axes(take, tmp_path):
    def folder(**flags):
        return replace(request_for(take, None, **flags), out_root=tmp_path / "root")

    first = train_take(folder(steps=5, frames="1"), lambda event: None).folder
    assert first.parent == tmp_path / "root" / take.name
    assert replace(folder(steps=5, frames="2", axes="z-up"), device="cuda").out_folder("tracked") == first
    assert folder(steps=6).out_folder("tracked") != first


def test_a_frame_that_stays_bad_does_not_hold_up_the_others_outputs(take, out):
    for path in take.glob("frames/*/000003.jpg"):
        path.write_bytes(b"")
    run_take(take, out)
    next(out.glob("*.vgs")).unlink()
    report = run_take(take, out, axes="z-up")
    assert [record.ply.axes for record in report.frames] == ["z-up", "z-up"]
    assert report.totals.vgs_bytes == next(out.glob("*.vgs")).stat().st_size


def test_a_rewrite_that_a_viewer_blocks_loses_no_frame(take, out, monkeypatch):
    def refuse(source, target):
        raise PermissionError(target)

    run_take(take, out, axes="y-up")
    upright = first_ply(out)
    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr("volucap_gs.runs.folder.RunFolder.commit_rewrite", refuse)
        run_take(take, out, axes="z-up")
    assert trained_frames(take, out, axes="z-up") == []
    assert first_ply(out).means[:, 2] == pytest.approx(upright.means[:, 1], abs=1e-5)


def test_a_take_moved_to_a_disk_with_coarser_times_resumes(take, out, finish, tmp_path):
    finish(take, out, frames="1")
    moved = copy_of(take, tmp_path / "moved")
    for path in moved.rglob("*"):
        os.utime(path, ns=(path.stat().st_mtime_ns // 10**7 * 10**7,) * 2)
    assert trained_frames(moved, out, frames="1") == []


def blacken(take, pattern):
    for path in take.glob(f"masks/*/{pattern}.png"):
        cv2.imwrite(str(path), np.zeros((160, 120), np.uint8))


def test_the_plan_is_judged_from_the_first_frame_with_a_subject(take, out):
    blacken(take, "000001")
    events = []
    report = run_take(take, out, events.append)
    (said,) = [event.lines["Splats"] for event in events if isinstance(event, Planned) and "Splats" in event.lines]
    assert int(said.split()[1].replace(",", "")) == pytest.approx(report.frames[1].splats, rel=0.1)


def test_a_take_with_nothing_in_it_is_an_error(take, out):
    blacken(take, "*")
    with pytest.raises(UserError, match=r"Every frame.*masks"):
        run_take(take, out)


@pytest.mark.parametrize(("masks", "redone"), [("given", []), ("plate", [1])])
def test_a_new_plate_redoes_only_frames_whose_masks_come_from_it(take, out, masks, redone):
    run_take(take, out, frames="1", masks=masks, over_plate=False)
    retouch(take / "cleanplate/CAM05.jpg")
    assert trained_frames(take, out, frames="1", masks=masks, over_plate=False) == redone


def test_no_frames_images_wait_for_the_garbage_collector(take, out):
    """It may not come by for dozens of frames, and a 4K frame holds gigabytes of the device."""
    gc.collect()
    gc.disable()
    before = [each for each in gc.get_objects() if type(each) is TargetCache]
    try:
        run_take(take, out)
        assert not [each for each in gc.get_objects() if type(each) is TargetCache and each not in before]
    finally:
        gc.enable()
