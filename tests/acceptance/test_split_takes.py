"""Two segments of one take, each from a key frame of its own, with and without the fit between them."""

import shutil
from statistics import fmean

import pytest

from tests.support.joins import flicker_into
from tests.support.takes import run_take
from volucap_gs.runs.frame_plan import MissingRange

pytestmark = pytest.mark.acceptance
FLAGS = {"steps": 1200, "res": 260, "holdout": 4, "colmap": False, "correct_cameras": False, "over_plate": False}


def test_a_fitted_join_does_not_pop(reference, tmp_path, cpu, monkeypatch):
    take, fitted, cut = reference / "takes" / "REC008", tmp_path / "fitted", tmp_path / "cut"
    run_take(take, fitted, frames="1,2,7,8", **FLAGS)
    shutil.copytree(fitted, cut)
    scores = {fitted: run_take(take, fitted, frames="1-8", **FLAGS).totals.psnr}
    monkeypatch.setattr(MissingRange, "joins_segments", lambda missing, records: False)
    scores[cut] = run_take(take, cut, frames="1-8", **FLAGS).totals.psnr
    levels = {run: flicker_into(take, run, cpu) for run in scores}
    for run, each in levels.items():
        print(
            f"{run.name}: flicker {each[7]:.2f} at the join, {fmean(each.values()):.2f} in all; PSNR {scores[run]:.2f}"
        )
    assert max(levels[fitted].values()) <= 1.5 * fmean(levels[fitted].values())
    assert levels[fitted][7] < 0.9 * levels[cut][7]
    assert scores[fitted] > scores[cut] - 0.2
