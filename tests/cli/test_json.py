import json

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from tests.support.commands import QUICK
from tests.support.figures import figure_frames
from tests.support.player import write_groups
from volucap_gs import UserError, run_take
from volucap_gs.cli.app import app
from volucap_gs.export import exporter


def result_of(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"])
    fields = json.loads(result.stdout)
    assert (fields["version"], fields["exit_code"]) == (1, result.exit_code)
    assert fields["command"].split() == list(arguments[: len(fields["command"].split())])
    return fields


def test_every_command_but_view_takes_it():
    commands = dict(get_command(app).commands)
    for group in "calib", "avatar", "prior":
        commands |= {f"{group} {name}": each for name, each in commands.pop(group).commands.items()}
    assert [name for name, each in commands.items() if not any("--json" in p.opts for p in each.params)] == ["view"]


def test_the_commands_on_a_take(small_take, tmp_path):
    found = result_of("inspect", small_take)
    assert (found["kind"], found["frames"][0], found["cameras"][0]) == ("take", 1, "CAM01")
    assert len(result_of("calib", "show", small_take)["cameras"]) == len(found["cameras"])
    assert result_of("calib", "export", small_take, "--out", tmp_path / "model")["cameras"] == len(found["cameras"])
    assert len(result_of("mask", small_take, "--frames", 1, "--cameras", 1, "--out-root", tmp_path)["written"]) == 1


def test_a_run_from_python_is_the_one_that_take_resumes(small_take, tmp_path):
    flags, seen = {"steps": 8, "max_splats": 500, "device": "cpu", "frames": 1, "out": tmp_path / "run"}, []
    trained = run_take(small_take, progress=lambda fraction, doing: seen.append(fraction), colmap=False, **flags)
    assert seen and all(0 <= fraction <= 1 for fraction in seen)
    found = result_of("take", small_take, *QUICK, "--frames", 1, "--out", trained.folder, "--no-colmap")
    assert found["report"]["frames"][0]["token"] == trained.report.frames[0].token
    assert result_of("inspect", found["vgs"])["splats"] == trained.report.frames[0].splats
    with pytest.raises(UserError, match="no such setting as step: use steps"):
        run_take(small_take, step=8)


def test_warnings_errors_and_ctrl_c_are_in_the_result(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    take = write_groups(tmp_path / "take.vgs", [figure_frames()])
    export = "export", take, "--loop", "--out", tmp_path / "new.vgs"
    found = result_of(*export)
    assert (found["error"], found["files"], found["frames"]) == (None, [str(tmp_path / "new.vgs")], [1, 2, 3, 4])
    assert "too few" in found["warnings"][0]
    found = result_of(*export)
    assert found["exit_code"] == 1 and "exists" in found["error"] and "files" not in found
    assert result_of("render", take, "--size", 64, "--device", "cpu", "--out", tmp_path / "a.png")["size"] == [64, 36]
    monkeypatch.setattr(exporter, "checked_delivery", interrupt)
    assert result_of(*export)["exit_code"] == 130
