import json
from statistics import fmean

import pytest

from tests.support.judge import judged, take_and_judge, volucap

pytestmark = pytest.mark.acceptance


@pytest.fixture(scope="module")
def rec008(reference, runs):
    out = runs / "REC008_4dgs"
    return out, take_and_judge(reference, reference / "takes" / "REC008", out, "--mode", "4dgs")


def test_rec008_is_sharp(rec008):
    scores = rec008[1]
    assert len(scores["frames"]) == 12
    assert scores["psnr"] >= 30.5
    assert scores["worst_frame"] >= 29.5


@pytest.mark.xfail(strict=True, reason="a flicker of 1.84, against 1.76 when tracked")
def test_rec008_is_as_steady_as_tracked(rec008, tracked_rec008):
    assert rec008[1]["flicker"] <= tracked_rec008[1]["flicker"]


def test_rec008_keeps_its_hands(rec008, tracked_rec008):
    """A lost hand costs its patch about 10 dB. The sheet's path is printed, to look at too."""
    for ours, theirs in zip(rec008[1]["frames"], tracked_rec008[1]["frames"], strict=True):
        assert ours["worst_patch"] >= theirs["worst_patch"] - 2


def test_the_model_is_under_a_fifth_of_its_plys(rec008):
    out = rec008[0]
    assert (out / "REC008.4dgs").stat().st_size < sum(ply.stat().st_size for ply in out.glob("ply/*.ply")) / 5


def test_it_takes_less_time_than_independent(reference, runs, rec008):
    def seconds(out):
        totals = json.loads((out / "report.json").read_bytes())["totals"]
        return totals["prepare_seconds"] + totals["train_seconds"]

    apart = runs / "REC008_independent"
    take_and_judge(reference, reference / "takes" / "REC008", apart, "--mode", "independent")
    assert seconds(rec008[0]) < seconds(apart)


def test_trained_on_odd_frames_it_shows_the_even_ones(reference, runs):
    takes, out, sampled = reference / "takes", runs / "REC008_4dgs_odd", runs / "REC008_4dgs_odd_sampled"
    volucap("take", takes / "REC008", "--mode", "4dgs", "--frames", "1,3,5,7,9,11", "--out", out, "--device", "cpu")
    volucap("export", out, "--format", "ply", "--axes", "calibration", "--out", sampled / "ply", "--overwrite")
    scores = [frame["psnr"] for frame in judged(reference, sampled, takes / "REC008.truth", "1-11")["frames"]]
    assert min(scores[1::2]) >= fmean(scores[::2]) - 2
