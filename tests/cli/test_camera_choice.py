"""--skip-cameras and --only-cameras, wherever they can be given."""

import json
import shutil

import pytest

from tests.support.commands import QUICK, volucap
from tests.support.takes import copy_of
from volucap_gs.batch.take_queue import queue_entries
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.core.errors import UserError
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.pipeline.configure import open_named_take
from volucap_gs.sequences.run_dataset import open_run_dataset


@pytest.fixture
def take(small_take, tmp_path):
    return copy_of(small_take, tmp_path / "day")


def opened_take(take, **flags):
    return open_named_take(str(take), TakeArguments(**flags)).take


def missing(take):
    """By their numbers, from the rig and from every frame."""
    names = {camera.name for camera in take.rig.cameras}
    assert all(shots.keys() == names for shots in take.shots.values())
    return [number for number in range(1, 17) if f"CAM{number:02d}" not in names]


@pytest.mark.parametrize(
    ("skip", "only", "numbers"),
    [
        ("cam3, 12", None, [3, 12]),
        ("3 12", None, [3, 12]),
        ("CAM03;\n", None, [3]),
        ("CAM1*", None, [*range(10, 17)]),
        ("2", "CAM0?", [2, *range(10, 17)]),
        ("none", "ALL", []),
    ],
)
def test_the_choice_leaves_the_stage_where_it_is(small_take, skip, only, numbers):
    whole = Dataset.of(opened_take(small_take))
    chosen = Dataset.of(opened_take(small_take, skip_cameras=skip, only_cameras=only))
    assert missing(chosen.take) == numbers
    assert (chosen.cameras[0].cam_from_world == whole.cameras[0].cam_from_world).all()


@pytest.mark.parametrize("command", ["take", "prepare", "inspect", "mask", "calib check", "wardrobe", "bench"])
def test_a_name_that_matches_nothing_is_refused(small_take, tmp_path, command):
    _, error = volucap(*command.split(), small_take, "--skip-cameras", "3,CAM77", "--out-root", tmp_path)
    assert error.startswith("--skip-cameras 'CAM77' matches no camera: choose from CAM01, ")
    assert not list(tmp_path.iterdir())


def test_two_cameras_must_be_left(small_take):
    with pytest.raises(UserError, match="fewer than two"):
        opened_take(small_take, only_cameras="1,2", skip_cameras="2")


@pytest.mark.parametrize("value", ['"CAM03, CAM12"', '["cam03", 12]', "[3, 12]"])
def test_the_studios_choice_holds_whatever_became_of_those_files(take, value):
    (take.parent / "volucap-studio.toml").write_text(f"skip-cameras = {value}")
    shutil.rmtree(take / "frames/CAM03")
    shutil.copy(take / "frames/CAM12/000001.jpg", take / "frames/CAM12/copy_1.jpg")
    opened = opened_take(take)
    assert missing(opened) == [3, 12]
    assert opened.warnings == ("Left out, as --skip-cameras or --only-cameras asks: CAM03, CAM12.",)
    assert missing(opened_take(take, skip_cameras="12,5")) == [3, 5, 12]


def test_a_shot_lists_row_wins_over_its_calibrations_and_that_over_the_flag(take):
    shutil.copy(take / "calibration.xml", take.parent / "C1.xml")
    rows = "Shot,Type,Skip cameras,only_cameras", "REC001,take", "C1,calibration,2", "REC001,take"
    (take.parent / "shots.csv").write_text("\n".join([*rows, 'REC001,take,"3, 4",CAM0*', "REC001,take,none"]))
    flags = TakeArguments(skip_cameras="1", out_root=take.parent / "out")
    configs = [entry.make_spec().run_config("cpu") for entry in queue_entries([str(take.parent / "shots.csv")], flags)]
    assert [missing(each.take) for each in configs] == [[1], [2], [3, 4, *range(10, 17)], []]


def test_a_run_resumes_however_its_cameras_are_typed(small_take, tmp_path):
    command = "take", small_take, "--frames", 1, *QUICK, "--no-calib-check"
    assert "Frame 1 finished" in volucap(*command, "--out-root", tmp_path, "--skip-cameras", "10,11,12,13,14,15,16")[0]
    assert "1 already finished" in volucap(*command, "--out-root", tmp_path, "--only-cameras", "cam0*")[0]
    (out,) = tmp_path.glob("*/*")
    assert (
        json.loads((out / "report.json").read_bytes())["frames"][0]["cameras"]
        == len(open_run_dataset(out).cameras)
        == 9
    )
    assert "other settings (skip_cameras" in volucap(*command, "--out", out)[1]


def test_a_colmap_folder_is_trained_without_a_camera(small_take, tmp_path):
    volucap("prepare", small_take, "--frames", 1, "--skip-cameras", 1, "--out", tmp_path / "prepared")
    volucap("train", tmp_path / "prepared/colmap/000001", *QUICK, "--skip-cameras", 2, "--out", tmp_path / "out")
    report = json.loads((tmp_path / "out/report.json").read_bytes())
    assert (report["frames"][0]["cameras"], report["settings"]["skip_cameras"]) == (14, ["CAM02"])
