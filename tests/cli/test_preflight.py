"""The calibration check that comes before training."""

import json

import numpy as np
import pytest

from tests.support.commands import QUICK, volucap
from tests.support.imperfect import rewrite, roughen_masks, shake_cameras, turn_cameras
from tests.support.takes import contents, copy_of
from volucap_gs.calibration import preflight
from volucap_gs.sequences.run_dataset import open_run_dataset


def trained(take, out, *arguments):
    printed, error = volucap("take", take, "--out", out, "--no-colmap", *QUICK, *arguments)
    assert not error
    return printed, json.loads((out / "report.json").read_bytes())


def cameras_by_frame(report):
    return [record["cameras"] for record in report["frames"]]


@pytest.fixture
def take(small_take, tmp_path):
    return copy_of(small_take, tmp_path)


@pytest.fixture
def checks(monkeypatch):
    """Grows by one with each check."""
    calls, check_take = [], preflight.check_take
    monkeypatch.setattr(preflight, "check_take", lambda *given: calls.append(1) or check_take(*given))
    return calls


@pytest.mark.parametrize("command", ["take", "wardrobe", "bench"])
def test_another_days_calibration_stops_before_training(take, tmp_path, command):
    shake_cameras(take / "calibration.xml", 0.8)
    said = " ".join(volucap(command, take, "--out-root", tmp_path / "out", *QUICK))
    assert f"{take / 'calibration.xml'} is this take's and not another day's" in said
    assert not list(tmp_path.rglob("*.ply"))


def test_a_refusal_keeps_earlier_results_and_has_a_way_past(take, tmp_path):
    out = tmp_path / "out"
    trained(take, out, "--frames", 1)
    before = contents(out / "ply")
    shake_cameras(take / "calibration.xml", 0.8)
    assert "--no-calib-check" in volucap("take", take, "--out", out, *QUICK, "--seed", 1, "--overwrite")[1]
    assert contents(out / "ply") == before
    assert "Frame 1 finished" in trained(take, out, "--frames", 1, "--no-calib-check")[0]


def test_rough_masks_are_trained_and_checked_only_once(take, tmp_path, checks):
    roughen_masks(take)
    for frames in "1-2", "1-2", "3":
        _, report = trained(take, tmp_path / "out", "--frames", frames)
    assert (report["left_out"], len(report["frames"]), len(checks)) == ([], 3, 1)


def test_a_run_without_a_stored_check_is_checked_only_if_there_is_work(take, tmp_path, checks):
    trained(take, tmp_path / "out", "--frames", 1, "--no-calib-check")
    trained(take, tmp_path / "out", "--frames", 1)
    assert not checks
    printed, _ = trained(take, tmp_path / "out", "--frames", "1-2")
    assert (len(checks), "Frame 1 finished" in printed) == (1, False)


def test_junk_masks_in_some_frames_do_not_condemn_the_calibration(take, tmp_path):
    rng = np.random.default_rng(0)
    for path in sorted(take.glob("masks/*/00000[13].png")):
        rewrite(path, lambda mask: np.roll(mask, rng.integers(-20, 21, 2), (0, 1)))
    printed, error = volucap("calib", "check", take, "--out", tmp_path / "out")
    assert (error, "fits frame 2, but not frames 1,3" in printed) == ("", True)


def test_a_bumped_camera_stays_out_until_it_is_calibrated_again(take, tmp_path):
    out = tmp_path / "out"
    turn_cameras(take / "calibration.xml", {"CAM03": (0, 2, 0)})
    printed, report = trained(take, out, "--frames", 1)
    assert "CAM03 has rotated" in printed
    assert "CAM03" not in [camera.name for camera in open_run_dataset(out).cameras]
    _, report = trained(take, out, "--frames", "1-2", "--no-calib-check")
    assert (report["left_out"], cameras_by_frame(report)) == (["CAM03"], [15, 15])
    assert "CAM03 has rotated" in report["warnings"][0]
    turn_cameras(take / "calibration.xml", {"CAM03": (0, -2, 0)})
    _, report = trained(take, out, "--frames", "1-2")
    assert (report["left_out"], cameras_by_frame(report), report["warnings"]) == ([], [16, 16], [])


def test_a_camera_comes_back_when_its_masks_are_fixed(take, tmp_path):
    right = {path: path.read_bytes() for path in take.glob("masks/CAM03/00000[23].png")}
    for path in right:
        rewrite(path, lambda mask: np.roll(mask, 10, 1))
    assert trained(take, tmp_path / "out")[1]["left_out"] == ["CAM03"]
    for path, content in right.items():
        path.write_bytes(content)
    _, report = trained(take, tmp_path / "out")
    assert (report["left_out"], cameras_by_frame(report)) == ([], [16, 16, 16])


def test_training_cameras_score_a_run_whose_held_out_cameras_are_left_out(take, tmp_path):
    held_out = trained(take, tmp_path / "first", "--frames", 1, "--holdout", 2)[1]["held_out"]
    turn_cameras(take / "calibration.xml", dict(zip(held_out, [(0, 3, 0), (3, 0, 0)], strict=True)))
    _, report = trained(take, tmp_path / "out", "--frames", 1, "--holdout", 2)
    assert set(held_out) <= set(report["left_out"])
    assert (report["held_out"], report["scored_on"]) == ([], "training cameras")
    assert report["totals"]["psnr"] > 15


def test_overwriting_without_the_check_brings_a_camera_back(take, tmp_path):
    turn_cameras(take / "calibration.xml", {"CAM03": (0, 0.8, 0)})
    assert cameras_by_frame(trained(take, tmp_path / "out", "--frames", 1)[1]) == [15]
    _, report = trained(take, tmp_path / "out", "--frames", 1, "--no-calib-check", "--overwrite")
    assert (report["left_out"], cameras_by_frame(report)) == ([], [16])
