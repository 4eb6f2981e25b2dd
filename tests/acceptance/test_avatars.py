import json

import cv2
import numpy as np
import pytest

import volucap_gs
from tests.support.judge import animated, built, judge_module, on_rec008
from tests.support.occluders import boxed_copy
from volucap_gs.io.splats.ply_sequence import ply_files

pytestmark = pytest.mark.acceptance


@pytest.fixture(scope="module")
def rec030(reference, runs):
    """The coarse avatar's scores, and the full one's."""
    take = reference / "takes" / "REC030"
    avatars = (
        built(take, runs / "REC030_coarse.avatar", runs, "--coarse"),
        built(take, runs / "REC030_full.avatar", runs),
    )
    assert avatars[1].stat().st_size <= 15e6
    return [on_rec008(reference, avatar, runs) for avatar in avatars]


def test_rec030s_avatar_does_rec008s_motion(reference, runs, rec030):
    coarse, full = rec030
    assert full["psnr"] >= 27 and full["psnr"] > coarse["psnr"]
    assert full["psnr"] > on_rec008(reference, runs / "REC030_full.avatar", runs, "--no-refine")["psnr"]


@pytest.mark.parametrize("kind", ["included", "cut out"])
def test_a_box_in_half_of_the_cameras_leaves_no_hole_and_no_trace(reference, runs, rec030, tmp_path, kind):
    take = boxed_copy(reference / "takes" / "REC030", tmp_path / f"REC030_box_{kind.replace(' ', '_')}", kind)
    boxed, clear = on_rec008(reference, built(take, runs / f"{take.name}.avatar", runs), runs), rec030[1]
    assert boxed["psnr"] >= clear["psnr"] - 1
    assert boxed["worst_patch"] >= clear["worst_patch"] - 2 and boxed["stray_alpha"] <= 0.001


def test_one_of_courts_performers_in_frames_that_came_later(reference, real_takes, runs):
    """The truth has both performers and the ball, so only the pixels that the avatar covers are scored."""
    take, judge, truth = real_takes / "COURT", judge_module(reference), real_takes / "COURT.truth"
    avatar = built(take, runs / "COURT_1.avatar", runs, "--frames", "1-20", "--performer", 1)
    out, scores, tiles = animated(avatar, take, runs, "--frames", "21-30", "--performer", 1), [], []
    for number, ply in enumerate(sorted(ply_files(out / "ply")), 21):
        for camera in json.loads((truth / "cameras.json").read_bytes()):
            photograph = judge.read_view(truth / "views" / camera["name"] / f"{number:06d}.png")
            render = judge.render(judge.read_splats(ply), camera)
            inner = cv2.erode(np.uint8((render[..., 3] > 0.9) & (photograph[..., 3] == 1)), np.ones((9, 9))) > 0
            if inner.sum() > 500:
                pair = judge.over_grey(render), judge.over_grey(photograph)
                scores.append(judge.decibels(judge.matched_error(*pair, inner)))
                tiles += [np.vstack(pair[::-1])] * (number == 26)
    cv2.imwrite(str(out / "sheet.png"), np.uint8(255 * np.hstack(tiles)[..., ::-1]))
    print(f"\nCOURT: matched_psnr {np.mean(scores):.2f}, median {np.median(scores):.2f}, of {len(scores)} views\n{out}")
    assert np.median(scores) >= 22
    splats = volucap_gs.open_sequence(out.with_suffix(".vgs")).at(26).splats
    red, green, _ = splats.base_colours.T
    ball = splats.areas[(red > 0.4) & (red > 2.2 * green)].sum() / splats.areas.sum()
    print(f"The ball's colour is {ball:.2%} of the surface")
    assert ball < 0.003


def test_another_persons_take_gives_only_its_skeleton(reference, runs, rec030):
    lines = []
    volucap_gs.animate_avatar(
        runs / "REC030_full.avatar", reference / "takes" / "REC014", frames="1", out_root=runs, listener=lines.append
    )
    assert "from its skeleton" in lines[-1].lines["Motion"]
