import time

import cv2
import numpy as np
import pytest

import volucap_gs
from tests.support.faces import write_face_take
from tests.support.judge import animated, built, judge_module, judged, on_rec008, volucap
from volucap_gs.render.renderer import Renderer
from volucap_gs.synthetic.generate import cut_out

pytestmark = pytest.mark.acceptance

THREE_PICTURES = "--only-cameras", "CAM15", "--frames", "1,31,61"
FOUR_CAMERAS = "44,27,19,36"  # a quarter turn apart


@pytest.fixture(scope="module")
def prior(runs):
    if not (out := runs / "people.prior").exists():
        started = time.monotonic()
        volucap("prior", "train", "--generated", 24, "--out", out, "--out-root", runs, "--device", "cpu")
        print(f"\n{out.name}: {time.monotonic() - started:.0f} s")
    return out


def test_three_pictures_gain_from_the_prior(reference, runs, prior):
    choices = {use: ("--prior", prior, "--prior-use", use) for use in ("enhancer", "start", "both")}
    take, psnr = reference / "takes" / "REC030", {}
    for name, flags in ({"neither": ()} | choices).items():
        avatar = built(take, runs / f"REC030_three_{name}.avatar", runs, *THREE_PICTURES, *flags)
        psnr[name] = on_rec008(reference, avatar, runs)["psnr"]
        on_rec008(reference, avatar, runs, "--no-refine")  # for the docs
    assert min(psnr["both"], psnr["start"]) >= psnr["neither"] + 1.5 and psnr["enhancer"] > psnr["neither"]


def test_it_does_no_harm_to_a_real_person_from_four_cameras(reference, real_takes, runs, prior):
    take, psnr = real_takes / "ACTOR1", {}
    for name, flags in {"neither": (), "prior": ("--prior", prior)}.items():
        avatar = built(take, runs / f"ACTOR1_four_{name}.avatar", runs, "--only-cameras", FOUR_CAMERAS, *flags)
        out = animated(avatar, take, runs)
        psnr[name] = judged(reference, out, real_takes / "ACTOR1.truth")["matched_psnr"]
    assert psnr["prior"] >= psnr["neither"]


def test_a_head_makes_the_faces_of_another_take(reference, runs, cpu):
    """On the face, from cameras that the rig lacks. The neutral face is that of the first frame, which is at rest."""
    write_face_take(runs / "FACE", 24)
    person, postures, cameras = write_face_take(runs / "FACE_OTHER", 6, motion_seed=1)
    avatar, judge = (
        built(runs / "FACE", runs / "head.avatar", runs, "--part", "head", "--up", "y"),
        judge_module(reference),
    )
    truths = [cut_out(person.lit(*each), camera) / 255 for each in postures.values() for camera in cameras]
    truths = [np.dstack([each[..., :3] * each[..., 3:], each[..., 3]]) for each in truths]
    head = volucap_gs.animate_avatar(avatar, runs / "FACE_OTHER", up="y", out_root=runs)
    fitted, rows = [head.posture_at(frame) for frame in head.frames], [truths]
    on_stage = [camera.moved(head.facts.stage_from_calibration) for camera in cameras]
    for chosen in fitted, [each._replace(expression=fitted[0].expression) for each in fitted]:
        renderers = (Renderer(head.avatar.posed(*each).to_splats(), cpu) for each in chosen)
        rows.append([renderer.rgba(camera) for renderer in renderers for camera in on_stage])
    sheet = np.vstack([np.hstack(list(map(judge.over_grey, row[1::2]))) for row in rows])
    cv2.imwrite(str(runs / "head_sheet.png"), np.uint8(255 * sheet[..., ::-1]))
    moving, neutral = (
        np.mean([judge.compare(*pair)["psnr"] for pair in zip(row, truths, strict=True)][2:]) for row in rows[1:]
    )
    print(f"\nHead: {moving:.2f} dB, and {neutral:.2f} with a neutral face\n{runs / 'head_sheet.png'}")
    assert moving >= neutral + 1
