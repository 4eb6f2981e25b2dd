"""Real people: HiFi4G (Jiang et al.) and CMU Panoptic (Joo et al.)."""

import pytest

from tests.support.judge import judged, take_and_judge

pytestmark = pytest.mark.acceptance


@pytest.fixture(scope="module")
def actor_4k(reference, real_takes, runs):
    out, flags = runs / "ACTOR1_4K", ("--res", "4k", "--max-splats", "3000k", "--steps", "2500")
    return out, take_and_judge(reference, real_takes / "ACTOR1_4K", out, *flags)


def test_a_4k_frame_holds_its_detail(actor_4k):
    assert actor_4k[1]["matched_psnr"] >= 29.5


def test_a_4k_frame_seen_small_looks_like_one_trained_small(reference, real_takes, runs, actor_4k):
    seen_small = judged(reference, actor_4k[0], real_takes / "ACTOR1.truth")
    trained_small = take_and_judge(reference, real_takes / "ACTOR1", runs / "ACTOR1")
    assert seen_small["matched_psnr"] >= trained_small["matched_psnr"] - 0.7
    assert seen_small["inner_psnr"] >= trained_small["inner_psnr"] - 1


def test_rough_masks_with_shadows_leave_no_floaters(reference, real_takes, runs):
    scores = take_and_judge(reference, real_takes / "COURT", runs / "COURT")
    assert len(scores["frames"]) == 30
    assert scores["stray_alpha"] <= 0.002
    assert scores["matched_psnr"] >= 29.8
