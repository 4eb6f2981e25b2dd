import shutil

import cv2
import numpy as np
import pytest

from tests.support.masks import edit, overlap, read_mask
from tests.support.takes import fingerprints, frame_of
from volucap_gs.core.errors import UserError
from volucap_gs.dataset import plate_cache
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.imaging.morphology import large_components
from volucap_gs.io.takes.folder import open_take
from volucap_gs.masks.plate import Exposure, Plate, PlateDifference
from volucap_gs.synthetic.generate import JPEG_SETTINGS, DemoOptions, write_take


def mean_overlap(frame, truth):
    paths = {name: truth / "masks" / name / f"{frame.number:06d}.png" for name in frame.mattes}
    return np.mean([overlap(matte.levels() >= 128, read_mask(paths[name])) for name, matte in frame.mattes.items()])


def filmed(image, rng, noise, gain=1.0):
    return np.clip(image * gain + rng.normal(0, noise, image.shape), 0, 255).astype(np.uint8)


def test_a_take_without_masks_uses_its_plate(prop_take, take):
    shutil.rmtree(take / "masks")
    _, frame = frame_of(take, 3)
    assert (frame.warnings, len(frame.views)) == ([], 16)
    assert mean_overlap(frame, prop_take) > 0.96


def test_noise_exposure_shadows_and_a_passer_by(take):
    rng, take_cameras = np.random.default_rng(0), open_take(take).rig.cameras
    angles = np.linspace(0, 2 * np.pi, 24)
    for camera in take_cameras:
        path, shade = take / "frames" / camera.name / "000001.jpg", np.zeros((320, 240), np.float32)
        on_floor = camera.project(np.stack([0.2 + 0.5 * np.cos(angles), 0.35 * np.sin(angles), 0 * angles], 1))[0]
        shade = cv2.GaussianBlur(cv2.fillConvexPoly(shade, on_floor.astype(np.int32), 0.4), (0, 0), 4)
        shade *= ~read_mask(take / "masks" / camera.name / "000001.png")
        image = cv2.imread(str(path)) * (1 - shade[..., None])
        if camera.name == "CAM05":
            image[5:60, 5:25] = 20, 200, 200
        cv2.imwrite(str(path), filmed(image, rng, 3, rng.uniform(0.9, 1.1, 3)))
    edit(take.glob("cleanplate/*"), lambda plate: filmed(plate, rng, 3))
    _, frame = frame_of(take, masks="plate")
    assert not frame.mattes["CAM05"].levels()[5:60, 5:25].any()
    assert mean_overlap(frame, take) > 0.93


@pytest.mark.parametrize("grey", [25, 90])
def test_a_subject_of_the_studios_own_hue_is_no_shadow(take, grey):
    for path in take.glob("frames/*/000001.jpg"):
        image = cv2.imread(str(path))
        image[read_mask(take / "masks" / path.parent.name / "000001.png")] = grey
        cv2.imwrite(str(path), image, JPEG_SETTINGS)
    assert mean_overlap(frame_of(take, masks="plate")[1], take) > 0.9


def test_many_plates_model_a_flicker_and_ignore_a_passer_by():
    rng, studio = np.random.default_rng(0), np.full((60, 60, 3), 120.0)

    def shot(lamp):
        image = studio.copy()
        image[:15, :15, 0] += lamp
        return filmed(image, rng, 2)

    images = [shot(lamp) for lamp in np.linspace(-40, 40, 9)]
    images[3][40:, 40:] = 200, 200, 30
    image = shot(45)
    image[25:35, 25:35] = 200, 60, 60

    def sure(plate):
        exposure = Exposure.between(image, plate)
        return PlateDifference(image, exposure.expected(image, plate), plate.spread, exposure.noise).sure

    assert [sure(Plate.of(images))[at, at] for at in (5, 30, 50)] == [False, True, False]
    assert [sure(Plate.of(images[3:4]))[at, at] for at in (5, 30, 50)] == [True, True, True]


def test_exposure_is_found_behind_a_close_up():
    plate = np.random.default_rng(0).integers(60, 200, (80, 80, 3), np.uint8)
    image = (plate * np.array([1.1, 1.0, 0.9])).round().astype(np.uint8)
    image[:, :50] = 130
    assert Exposure.between(image, Plate.of([plate])).gain == pytest.approx([1.1, 1.0, 0.9], abs=0.01)


def test_a_prop_that_the_masks_omit_is_reported_and_can_be_kept(prop_take, take, tmp_path):
    write_take(tmp_path / "solo", DemoOptions(long_side=320, frames=3, cameras=16, seed=1))
    shutil.copytree(tmp_path / "solo/masks", take / "masks", dirs_exist_ok=True)
    assert frame_of(take, 2)[1].warnings == []
    _, frame = frame_of(take, 3)
    assert ["--masks given+plate keeps it" in warning for warning in frame.warnings] == [True]
    assert list(frame.mask_images) == ["omitted prop"]
    _, kept = frame_of(take, 3, masks="given+plate")
    found = []
    for name, matte in kept.mattes.items():
        person, truth = (read_mask(each / "masks" / name / "000003.png") for each in (take, prop_take))
        assert (matte.levels()[person] == 255).all()
        found += list(matte.levels()[large_components(truth & ~person, 20)] >= 128)
    assert kept.warnings == []
    assert np.mean(found) > 0.85
    assert mean_overlap(kept, prop_take) > 0.98


def test_a_camera_without_a_usable_plate_is_named(take):
    (take / "cleanplate/CAM02.jpg").unlink()
    edit([take / "cleanplate/CAM07.jpg"], np.rot90)
    lacking, turned = frame_of(take, masks="plate")[1].warnings
    assert lacking == "CAM02 is left out: it has no clean plate."
    assert turned.startswith(f"CAM07 is left out: {take / 'cleanplate/CAM07.jpg'} is 320x240")
    (with_given_masks,) = frame_of(take)[1].warnings
    assert "for CAM02, CAM07, so only masks are used" in with_given_masks


def test_the_plate_cache_keeps_to_its_limit(prop_take, monkeypatch):
    monkeypatch.setattr(plate_cache, "MAX_BYTES", 3 * 4 * 240 * 320)
    dataset = Dataset.of(open_take(prop_take))
    first, second = ([dataset.backgrounds.plate(each, (240, 320)) for each in dataset.cameras] for _ in range(2))
    assert [a is b for a, b in zip(first, second, strict=True)] == [True] * 3 + [False] * 13


def test_another_plate_changes_the_fingerprint(take):
    before = fingerprints(open_take(take))
    edit([take / "cleanplate/CAM07.jpg"], np.invert)
    assert fingerprints(open_take(take))[0] != before[0]


@pytest.mark.parametrize(
    ("removed", "masks", "message"),
    [
        (["masks", "cleanplate"], "auto", "no masks and no clean plate"),
        (["masks"], "given", "no masks, and"),
        (["masks"], "given+plate", "no masks, and"),
        (["cleanplate"], "plate", "--cleanplate"),
    ],
)
def test_a_source_that_the_take_lacks_is_refused(take, removed, masks, message):
    for name in removed:
        shutil.rmtree(take / name)
    with pytest.raises(UserError, match=message):
        frame_of(take, masks=masks)
