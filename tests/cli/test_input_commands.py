"""`inspect`, `mask` and the input flags, through the real parser."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.support.masks import edit, truncate
from tests.support.takes import contents, copy_of
from volucap_gs.cli.app import app
from volucap_gs.core.errors import UserError
from volucap_gs.io.splats.ply import write_ply
from volucap_gs.scene.splats import Splats


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def take(small_take, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return copy_of(small_take, tmp_path / "root")


def test_inspect_says_what_is_there_and_what_is_not(take, tmp_path, small_frame):
    shutil.rmtree(take / "frames/CAM16")
    (take / "frames/CAM02/000002.jpg").unlink()
    (take / "masks/CAM04/000003.png").write_bytes(b"")
    truncate(take / "frames/CAM07/000001.jpg")
    before = contents(tmp_path)
    said = run("inspect", "rec001", "--root", take.parent, "--fps", "50")
    for part in (
        "15 of 16",
        "1-3: 0.06 s at 50 fps",
        "120x160",
        "CAM16",
        "CAM02 in 2",
        "000003.png",
        "CAM07 is left out",
    ):
        assert part in said
    assert int(said.split("Splats     about ")[1].split()[0].replace(",", "")) == pytest.approx(small_frame.splats, 0.1)
    assert contents(tmp_path) == before


def test_inspect_does_not_estimate_from_an_empty_stage(take):
    expected = run("inspect", take, "--frames", "2").split("Splats")[1].splitlines()[0]
    edit(take.glob("masks/*/000001.png"), lambda mask: 0 * mask)
    assert expected in run("inspect", take)


def test_inspect_names_what_would_stop_a_run(take):
    for name in "masks", "cleanplate":
        shutil.rmtree(take / name)
    with pytest.raises(UserError, match="no masks and no clean plate"):
        run("inspect", take)
    assert "whole images" in run("inspect", take, "--masks", "none")


def test_inspect_describes_a_sequence(take, tmp_path):
    (tmp_path / "plys").mkdir()
    write_ply(tmp_path / "plys/a_000001.ply", Splats.empty(0))
    shutil.copy(tmp_path / "plys/a_000001.ply", take / "mesh.ply")
    assert ["Layout" in run("inspect", path) for path in ("plys", "plys/a_000001.ply", take)] == [False, False, True]


def test_a_days_takes_share_what_the_studio_file_names(take, tmp_path):
    for name in "calibration.xml", "cleanplate":
        (take / name).rename(take.parent / name)
    settings = "version = 1\ncalibration = 'calibration.xml'\ncleanplate = 'cleanplate'\nmasks = 'plate'\nup = '-z'\n"
    (take.parent / "volucap-studio.toml").write_text(settings)
    assert "up (0, 0, -1)" in run("inspect", take, "--masks", "given")
    assert "from the clean plate" in run("prepare", take, "--frames", "1", "--out", "out", "--up", "z")
    assert json.loads((tmp_path / "out/run/plan.json").read_text())["settings"]["masks"] == "plate"
    with pytest.raises(UserError, match="masks plate, not given"):
        run("prepare", take, "--frames", "1", "--out", "out", "--up", "z", "--masks", "given")


def test_a_run_picks_up_what_mask_wrote(take):
    assert "2 written" in run("mask", take, "--frames", "2", "--cameras", "CAM01,CAM02")
    assert "2 overrides in" in run("prepare", take, "--frames", "2")
    assert "override" not in run("inspect", next(Path().glob("volucap-out/*/*/colmap/000002")))
    with pytest.raises(UserError, match="mistyped is not a folder"):
        run("prepare", take, "--overrides", "mistyped")
