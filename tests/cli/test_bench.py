import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.support.imperfect import expose
from tests.support.takes import copy_of
from volucap_gs.bench import measure, runner
from volucap_gs.bench.plan import parse_list
from volucap_gs.cli.app import app
from volucap_gs.config.settings import Settings
from volucap_gs.core.errors import DeviceMemoryError, UserError
from volucap_gs.io.takes.folder import open_take
from volucap_gs.pipeline.take import set_up
from volucap_gs.runs.config import RunConfig


@pytest.fixture
def trained(monkeypatch):
    """The resolution and splat limit of each run that trains a frame."""
    runs, train_take = [], measure.train_take

    def watched(config, listener):
        events = []
        result = train_take(config, lambda event: (events.append(event), listener(event)))
        if any(isinstance(event, measure.FrameFinished) for event in events):
            runs.append((config.settings.res, config.settings.max_splats))
        return result

    monkeypatch.setattr(measure, "train_take", watched)
    return runs


def run(*arguments):
    quick = "--steps", 10, "--device", "cpu", "--holdout", 2
    return CliRunner().invoke(app, ["bench", *map(str, (*quick, *arguments))])


def rows_in(folder):
    with (folder / "bench.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_each_distinct_run_is_trained_once_and_labelled(small_take, tmp_path, trained, monkeypatch):
    monkeypatch.setattr(runner, "warm_up", lambda *_: None)
    common = small_take, "--out", tmp_path, "--frames", 1, "--res", "1k,2k"
    assert run(*common, "--max-splats", "500k,1m").exit_code == 0
    first = rows_in(tmp_path)
    result = run(*common, "--max-splats", "600,2m")
    rows = rows_in(tmp_path)
    assert trained == [(160, 50_000_000), (160, 600)]
    assert [(row["res"], row["trained_res"], row["max_splats"], row["limits_splats"], row["note"]) for row in rows] == [
        ("1024", "160", "600", "yes", ""),
        ("1024", "160", "2000000", "no", ""),
        ("2048", "160", "600", "yes", "As 1k, 600"),
        ("2048", "160", "2000000", "no", "As 1k, 2000k"),
    ]
    assert int(rows[0]["splats"]) <= 600 < int(rows[1]["splats"])
    assert all(rows[1][name] == first[0][name] != "" for name in ("first_seconds", "psnr", "vgs_bytes"))
    assert "never enlarged" in result.stdout
    assert f"{float(rows[0]['psnr']):.2f}" in result.stdout
    assert (tmp_path / "bench.html").read_text(encoding="utf-8").count("<svg") == 5


def test_a_run_that_fails_leaves_the_others_which_are_scored_at_full_size(small_take, tmp_path, monkeypatch):
    train_take = measure.train_take

    def short_of_memory(config, listener):
        if config.settings.res > 80:
            raise DeviceMemoryError("The card ran out of memory.")
        return train_take(config, listener)

    monkeypatch.setattr(measure, "train_take", short_of_memory)
    monkeypatch.setattr(runner, "warm_up", lambda *_: None)
    result = run(small_take, "--out", tmp_path, "--frames", 1, "--res", "80,160")
    small, large = rows_in(tmp_path)
    assert isinstance(result.exception, UserError)
    assert (small["scored_res"], large["psnr"], large["note"]) == ("160", "", "Failed: The card ran out of memory")
    assert float(small["psnr"]) > 10


def test_a_dim_held_out_camera_is_corrected_as_in_the_runs_own_score(small_take, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "warm_up", lambda *_: None)
    take = copy_of(small_take, tmp_path)
    dim = set_up(RunConfig(open_take(take), Settings(holdout=2), device="cpu"))[2].held_out[0]
    expose(take, dim, np.full(3, 0.8), np.random.default_rng(0))
    assert run(take, "--out", tmp_path / "out", "--frames", 1, "--steps", 500).exit_code == 0
    (row,) = rows_in(tmp_path / "out")
    report = json.loads((tmp_path / "out" / row["run"] / "report.json").read_bytes())
    assert max(report["cameras"][dim]["gains"]) < 0.9
    assert float(row["psnr"]) == pytest.approx(report["totals"]["psnr"], abs=0.05)


def test_without_a_take_it_generates_one(tmp_path):
    result = run("--size", 64, "--out-root", tmp_path, "--frames", "1-2")
    assert result.exit_code == 0, result.exception
    (row,) = rows_in(tmp_path / "generated_64px/bench")
    expected = float(row["first_seconds"]) + 124 * float(row["later_seconds"])
    assert float(row["estimated_take_seconds"]) == pytest.approx(expected)


def test_a_table_that_bench_did_not_make_is_not_overwritten(small_take, tmp_path):
    (tmp_path / "bench.csv").write_text("mine")
    assert "set-aside" in run(small_take, "--out", tmp_path, "--frames", 1).output
    assert (tmp_path / "set-aside" / "bench.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("res", "4K, 1k;1024 2k,", [1024, 2048, 4096]),
        ("max_splats", "1m,500k,1000k", [500_000, 1_000_000]),
        ("max_splats", "500,000", [500_000]),
        ("max_splats", "1,5m", [1_500_000]),
        ("max_splats", None, [3_000_000]),
    ],
)
def test_lists_as_typed(name, text, values):
    assert parse_list(name, text, Settings()) == values


@pytest.mark.parametrize(
    ("flag", "text"), [("--res", "1k,huge"), ("--max-splats", ","), ("--holdout", 0), ("--size", "1k")]
)
def test_a_bad_flag_is_named_and_leaves_nothing(small_take, tmp_path, flag, text):
    error = run(small_take, "--out", tmp_path / "out", flag, text).exception
    assert isinstance(error, UserError)
    assert flag in str(error)
    assert not (tmp_path / "out").exists()
