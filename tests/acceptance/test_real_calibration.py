"""Real captures pass the calibration check, and what is wrong in them is still named."""

import json
import shutil

import pytest

from tests.support.commands import volucap
from tests.support.imperfect import shake_cameras, turn_cameras

pytestmark = pytest.mark.acceptance


def test_a_dry_run_passes_real_takes_with_all_their_cameras(real_takes, reference, tmp_path):
    takes = [*(real_takes / name for name in ("ACTOR1", "ACTOR1_4K", "COURT")), reference / "takes/TEMPLE"]
    printed, error = volucap("batch", *takes, "--profile", "preview", "--dry-run", "--out", tmp_path)
    assert (error, "4 ready" in printed, ", cameras left out:" in printed) == ("", True, False)


@pytest.mark.parametrize("degrees", [(0.5, 0, 0), (0, 0.5, 0)])
@pytest.mark.parametrize(("name", "index"), [("ACTOR1", 5), ("COURT", 3)])
def test_half_a_degree_is_named_alone(real_takes, tmp_path, name, index, degrees):
    take = real_takes / name
    camera = sorted(each.name for each in (take / "frames").iterdir())[index]
    calibration = shutil.copyfile(take / "calibration.xml", tmp_path / "turned.xml")
    turn_cameras(calibration, {camera: degrees})
    _, error = volucap("calib", "check", take, "--calibration", calibration, "--out", tmp_path / "out")
    cameras = json.loads((tmp_path / "out/calibration-check.json").read_bytes())["cameras"]
    assert f"apart from {camera}, which" in error
    assert cameras[camera]["degrees"] == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("name", ["ACTOR1", "COURT"])
def test_take_stops_when_every_camera_has_turned(real_takes, tmp_path, name):
    calibration = shutil.copyfile(real_takes / name / "calibration.xml", tmp_path / "shaken.xml")
    shake_cameras(calibration, 0.6)
    _, error = volucap("take", real_takes / name, "--calibration", calibration, "--steps", 1, "--out", tmp_path / "out")
    assert "another day's" in error


def test_rec008_stops_on_rec014s_calibration(reference, tmp_path):
    other = reference / "takes/REC014/calibration.xml"
    _, error = volucap("take", reference / "takes/REC008", "--calibration", other, "--steps", 1, "--out", tmp_path)
    assert f"{other} is this take's and not another day's" in error
    assert not list(tmp_path.rglob("*.ply"))
