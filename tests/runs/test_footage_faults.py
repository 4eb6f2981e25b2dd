"""Faults in the footage are named, in the terminal and in the verdict."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support.marks import every_pair, for_acceptance
from tests.support.studio import Studio, command, verdict_of
from volucap_gs.runs.records import FrameRecord, Plan
from volucap_gs.runs.verdict import verdict_of as judge


@pytest.fixture
def studio(small_take, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Studio(small_take)


def change(pattern, how):
    for path in Path("R/frames").glob(pattern):
        cv2.imwrite(str(path), np.clip(how(cv2.imread(str(path)).astype(float)), 0, 255).astype(np.uint8))


def frames_with(words):
    return [frame for reason in verdict_of()["reasons"] if words in reason["text"] for frame in reason["frames"]]


def test_sound_footage_is_good(studio):
    assert "Verdict: Good." in studio.take("--steps", 300, "--max-splats", 3000)
    assert '<h2 class="good">Good</h2>' in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    ("level", "word", "masks"), [for_acceptance(0, "black", "given"), (16, "black", "plate"), (200, "blank", "given")]
)
def test_a_blank_image_is_left_out(studio, level, word, masks):
    change("CAM07/000002.jpg", lambda image: level + np.random.default_rng(0).normal(0, 2, image.shape))
    assert f"CAM07 is left out: its image is {word}" in studio.take("--masks", masks)
    assert frames_with(f"its image is {word}") == [2]


@pytest.mark.parametrize(("cameras", "is_saved_again"), every_pair(["*", "CAM07"], [False, True]))
def test_a_repeated_image_is_named_and_can_be_mended(studio, cameras, is_saved_again):
    words = "The images repeat" if cameras == "*" else "image of CAM07 repeats"
    for path in Path("R").glob(f"*/{cameras}/000001.*"):
        shutil.copyfile(path, path.with_stem("000002"))
        if is_saved_again and path.suffix == ".jpg":
            path.with_stem("000002").write_bytes(path.read_bytes() + b"\0")
    assert words in studio.take()
    assert frames_with(words) == [1, 2]
    studio.restore()
    assert 2 in studio.take().trained
    assert not frames_with("repeat")


@pytest.mark.parametrize("has_background", [True, False])
def test_lights_that_change_are_named(studio, has_background):
    for mask in [] if has_background else Path("R/masks").glob("*/*.png"):
        change(f"{mask.parent.name}/{mask.stem}.jpg", lambda image, mask=mask: image * (cv2.imread(str(mask)) > 0))
    change("*/000002.jpg", lambda image: 1.06 * image)
    studio.take()
    assert frames_with("The lights change") == [2]


def test_an_exposure_that_is_off_in_the_first_frame_is_named_and_not_learned(studio):
    change("CAM07/000001.jpg", lambda image: 0.8 * image)
    change("CAM09/*.jpg", lambda image: 0.8 * image)
    shutil.rmtree("R/cleanplate")
    printed = studio.take("--steps", 500, "--max-splats", 2000)
    assert frames_with("CAM07's exposure changes") == [1]
    assert "Check camera CAM09" in printed
    assert "Check camera CAM07" not in printed


def test_the_batch_summary_repeats_the_verdict(studio):
    change("*/000002.jpg", lambda image: 1.06 * image)
    for _ in range(2):  # the second time, it has nothing to train
        assert "The lights change" in studio.batch()
        for path in Path("night/batch").glob("summary.*"):
            assert "The lights change" in path.read_text()
    assert "The lights change" in command("status", "night")


@pytest.mark.parametrize(
    ("psnrs", "failures", "headline"),
    [
        ([31, 30, 31], {}, "Good"),
        ([31, 26, 31], {}, "Look at frame 2"),
        ([20, 20, 20], {}, "Look at frames 1-3"),
        ([31, 31], {}, "Look at frame 3"),
        ([31, 31], {3: "only 2 views are usable"}, "Failed"),
        ([31, 12, 31], {}, "Failed"),
    ],
)
def test_the_verdict(psnrs, failures, headline):
    plan = Plan(job="train", take="R", source="R", settings={}, frames=[1, 2, 3])
    usual = {"fingerprint": "", "cameras": 12, "points": 1, "prepare_seconds": 0, "splats": 1}
    records = [FrameRecord(frame=frame, psnr=psnr, **usual) for frame, psnr in enumerate(psnrs, 1)]
    assert judge(plan, records, failures).headline == headline
