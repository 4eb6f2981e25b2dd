"""The wardrobe test points at chrome and glass, and at nothing of the kind on cloth, however it was filmed."""

import shutil

import cv2
import numpy as np
import pytest

from volucap_gs.config.arguments import TakeArguments
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.io.media.images import read_colour, write_image
from volucap_gs.io.takes.folder import open_take
from volucap_gs.wardrobe.findings import FindingKind, FindingOutcome
from volucap_gs.wardrobe.runner import run_wardrobe

pytestmark = pytest.mark.acceptance

MATERIALS = FindingKind.SEE_THROUGH, FindingKind.SHINY
# Boxes round each prop in two of REC009's photographs, model-labelled: left, top, right, bottom.
BALL = {"CAM01": (101, 284, 152, 335), "CAM09": (267, 262, 330, 326)}
GLASS = {"CAM01": (118, 198, 146, 248), "CAM09": (299, 221, 333, 268)}


def findings_of(take, runs, frame=None):
    arguments = TakeArguments(out_root=runs / "wardrobe", device="cpu", calib_check=False)
    (outfit,) = run_wardrobe([str(take)], arguments, frame, lambda event: None, lambda title: None).outfits
    return outfit.findings


def is_on(boxes, finding, take):
    cameras = {camera.name: camera for camera in Dataset.of(open_take(take)).cameras}
    pixels = {name: cameras[name].project(finding.position[None])[0][0] for name in boxes}
    return all((box[:2] <= pixels[name]).all() and (pixels[name] <= box[2:]).all() for name, box in boxes.items())


def test_the_chrome_ball_is_shiny_and_the_glass_see_through(reference, runs):
    take = reference / "takes" / "REC009"
    found = [each for each in findings_of(take, runs) if each.kind in MATERIALS]
    (ball,), (glass,) = ([each for each in found if is_on(boxes, each, take)] for boxes in (BALL, GLASS))
    assert ball.kind is FindingKind.SHINY and ball.outcome is not FindingOutcome.WELL
    assert glass.kind is FindingKind.SEE_THROUGH
    assert len(found) == 2


def test_plain_clothes_have_no_such_finding(reference, runs):
    assert [each.title for each in findings_of(reference / "takes" / "REC008", runs) if each.kind in MATERIALS] == []


def test_noise_soft_lenses_unequal_cameras_and_rough_masks_make_none(reference, tmp_path):
    folder, rng = shutil.copytree(reference / "takes" / "REC014", tmp_path / "REC014"), np.random.default_rng(0)
    take = open_take(folder)
    for name, shot in take.shots[1].items():
        gains, softness = rng.uniform(0.85, 1.1) * rng.uniform(0.96, 1.04, 3), rng.uniform(0.3, 1)
        for path in (shot.image, take.plates[name][0].image):
            soft = cv2.GaussianBlur(read_colour(path), (0, 0), softness)
            write_image(path, (gains * soft + rng.normal(0, 4, soft.shape)).clip(0, 255).astype(np.uint8))
        roughen = cv2.dilate if rng.random() < 0.7 else cv2.erode
        write_image(shot.mask, roughen(read_colour(shot.mask)[..., 0].copy(), np.ones((3, 3), np.uint8)))
    assert [
        each.title for each in findings_of(folder, tmp_path, 1) if each.kind in (*MATERIALS, FindingKind.MASKS)
    ] == []


def test_real_photographs_of_plaster_make_none(reference, runs):
    assert [each.title for each in findings_of(reference / "takes" / "TEMPLE", runs) if each.kind in MATERIALS] == []
