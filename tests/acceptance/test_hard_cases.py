"""Hair, glass, imperfect cameras and whole images."""

import json

import cv2
import numpy as np
import pytest

from tests.support.imperfect import imperfect_copy
from tests.support.judge import judge_module, take_and_judge

pytestmark = pytest.mark.acceptance


@pytest.fixture(scope="module")
def rec009(reference, runs):
    return runs / "REC009", take_and_judge(reference, reference / "takes" / "REC009", runs / "REC009")


@pytest.fixture(scope="module")
def rec009_images(reference, rec009):
    """True and rendered premultiplied RGBA, from each of the judge's cameras."""
    judge, truth = judge_module(reference), reference / "takes" / "REC009.truth"
    splats = judge.read_splats(rec009[0] / "ply" / "REC009_000001.ply")
    return [
        (judge.read_view(truth / "views" / camera["name"] / "000001.png"), judge.render(splats, camera))
        for camera in json.loads((truth / "cameras.json").read_text())
    ]


def alphas_where(images, low, high, width):
    """True and rendered alpha, where the truth stays within these bounds over `width` pixels."""
    kernel = np.ones((width, width), np.uint8)
    regions = [
        cv2.erode(((true[..., 3] >= low) & (true[..., 3] <= high)).astype(np.uint8), kernel) for true, _ in images
    ]
    return np.hstack([np.array(pair)[:, region > 0, 3] for pair, region in zip(images, regions, strict=True)])


@pytest.mark.xfail(strict=True, reason="27.74 dB; nearly half of the error is on the chrome ball")
def test_rec009_reaches_28_db(rec009):
    assert rec009[1]["psnr"] >= 28


def test_the_plate_beats_plain_masks(reference, runs, rec009):
    plain = take_and_judge(reference, reference / "takes" / "REC009", runs / "REC009_plain", "--no-over-plate")
    assert rec009[1]["psnr"] >= plain["psnr"] + 0.3


def test_glass_is_clear_hair_is_there_and_the_rest_is_solid(rec009, rec009_images):
    assert np.median(alphas_where(rec009_images, 0.05, 0.5, 7)[1]) < 0.4
    true, rendered = alphas_where(rec009_images, 0.1, 0.5, 1)
    assert rendered.mean() > 0.6 * true.mean()
    for pair in rec009_images[:-1]:
        assert (alphas_where([pair], 0.999, 1, 5)[1] > 0.9).mean() > 0.99
    assert rec009[1]["stray_alpha"] <= 0.002


@pytest.mark.xfail(strict=True, reason="98.7% of it")
def test_the_close_up_with_the_sheet_of_paper_is_solid(rec009_images):
    assert (alphas_where(rec009_images[-1:], 0.999, 1, 5)[1] > 0.9).mean() > 0.99


def test_edges_have_the_subjects_colour_and_place_so_no_background_shows_a_halo(rec009_images):
    """A halo is a tint that the whole outline shares, so errors are averaged with their signs: noise cancels."""
    for true, rendered in rec009_images:
        outline = cv2.morphologyEx(true[..., 3], cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0.5
        true_edge, edge = (each[outline & (true[..., 3] > 0.2) & (true[..., 3] < 0.9)] for each in (true, rendered))
        tint = edge[:, :3] - edge[:, 3:] * true_edge[:, :3] / true_edge[:, 3:]
        assert abs(tint.mean()) < 0.02 * edge[:, 3].mean()
        assert abs((edge - true_edge)[:, 3].mean()) < 0.2  # of a pixel


@pytest.mark.xfail(strict=True, reason="32.78 dB over the plate and with corrections, against 32.81 dB without")
def test_rec008_is_no_worse_over_the_plate(reference, runs, tracked_rec008):
    flags = "--no-over-plate", "--no-correct-cameras"
    plain = take_and_judge(reference, reference / "takes" / "REC008", runs / "REC008_plain", *flags, frames="1")
    assert tracked_rec008[1]["frames"][0]["psnr"] >= plain["psnr"]


@pytest.fixture(scope="module")
def imperfect(reference, tmp_path_factory):
    """The true gains, the learned corrections, and the scores."""
    folder = tmp_path_factory.mktemp("imperfect")
    take, gains, _ = imperfect_copy(reference / "takes" / "REC008", folder)
    scores = take_and_judge(reference, take, folder / "out", truth=reference / "takes" / "REC008.truth", frames="1")
    return gains, json.loads((folder / "out" / "report.json").read_text())["cameras"], scores


def test_the_cameras_gains_are_learned(imperfect):
    gains, cameras, _ = imperfect
    assert np.std([cameras[name]["gains"] / gains[name] for name in gains], 0).max() < 0.015


@pytest.mark.xfail(strict=True, reason="31.49 dB against 32.78; an aim that all the cameras get wrong cannot be seen")
def test_imperfect_cameras_cost_under_1_db(imperfect, tracked_rec008):
    assert imperfect[2]["psnr"] >= tracked_rec008[1]["frames"][0]["psnr"] - 1


def test_a_whole_image_cropped_to_the_stage_leaves_the_performer_alone(reference, tmp_path):
    flags = "--masks", "none", "--crop", "stage", "--res", "300"
    scores = take_and_judge(reference, reference / "takes" / "REC008", tmp_path / "out", *flags, frames="1")
    assert scores["inner_psnr"] >= 27
    assert scores["stray_alpha"] <= 0.01
