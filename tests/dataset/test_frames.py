"""Faults in a studio's footage, and the right response to each."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

from tests.io.samples import save_image
from tests.support.masks import edit, truncate
from tests.support.takes import copy_of, frame_of
from volucap_gs.config.settings import Settings
from volucap_gs.core.errors import FrameError, UserError
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import load_frame, prefetch
from volucap_gs.dataset.sizes import fitted_lens
from volucap_gs.geometry.lens import Lens
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.io.takes.folder import open_take
from volucap_gs.scene.camera import Rig
from volucap_gs.scene.take import ImageFiles


@pytest.fixture
def take(small_take, tmp_path):
    return copy_of(small_take, tmp_path)


def assert_same_shape(frame, clean):
    gaps, _ = KDTree(frame.points.positions).query(clean.points.positions)
    assert np.quantile(gaps, 0.99) < 0.06


FAULTS = {
    "truncated": lambda take: truncate(take / "frames/CAM03/000001.jpg"),
    "missing": lambda take: (take / "frames/CAM03/000001.jpg").unlink(),
    "rotated": lambda take: edit([take / "frames/CAM03/000001.jpg"], np.rot90),
    "black mask": lambda take: edit([take / "masks/CAM03/000001.png"], np.zeros_like),
    "inverted mask": lambda take: edit([take / "masks/CAM03/000001.png"], np.invert),
    "another's mask": lambda take: shutil.copy(take / "masks/CAM09/000001.png", take / "masks/CAM03"),
    "shifted mask": lambda take: edit([take / "masks/CAM03/000001.png"], lambda mask: np.roll(mask, 30, 1)),
    "truncated mask": lambda take: truncate(take / "masks/CAM03/000001.png", 200),
    "mask of another shape": lambda take: edit([take / "masks/CAM03/000001.png"], lambda mask: mask[:100]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_view_is_left_out_and_named(take, small_frame, fault):
    FAULTS[fault](take)
    _, frame = frame_of(take)
    assert [warning[:17] for warning in frame.warnings] == ["CAM03 is left out"]
    assert len(frame.views) == 15
    assert_same_shape(frame, small_frame)


def test_swapped_sides_are_named(take):
    FAULTS["rotated"](take)
    assert "160x120 but should be 120x160" in (warning := frame_of(take)[1].warnings[0])
    assert "width and height are swapped" in warning


@pytest.mark.parametrize("scale", [0.5, 2])
def test_masks_of_another_size_give_the_same_shape(take, small_frame, scale):
    edit(take.glob("masks/*/000001.png"), lambda mask: cv2.resize(mask, None, fx=scale, fy=scale))
    _, frame = frame_of(take)
    assert frame.warnings == []
    assert_same_shape(frame, small_frame)


def test_a_video_coders_padding_leaves_the_lens_as_it_is(tmp_path):
    lens = Lens(1088, 1920, 1500, 1500, 540, 960)
    assert fitted_lens(lens, (1080, 1920), tmp_path) == Lens(1080, 1920, 1500, 1500, 540, 960)
    with pytest.raises(UnreadableImage, match="another shape"):
        fitted_lens(lens, (1060, 1920), tmp_path)


@pytest.mark.parametrize(("pictured", "stored"), [(1080, 1088), (1088, 1080)])
def test_a_mask_or_plate_with_other_padding_than_its_image_is_not_stretched(small_take, tmp_path, pictured, stored):
    pixels = np.zeros((stored, 640), np.uint8)
    pixels[1000:1040] = 255
    path, take = save_image(tmp_path / "padded.png", pixels), open_take(small_take)
    camera = take.rig.cameras[0].with_lens(Lens(640, pictured, 900, 900, 320, 540))
    dataset = Dataset.of(replace(take, plates={camera.name: (ImageFiles(path),)}))
    matte = dataset.stored_matte(camera, ImageFiles(path, path))
    plate = dataset.backgrounds.plate(camera, (320, pictured // 2))
    assert matte.shape == (pictured, 640)
    assert np.flatnonzero(matte[:, 0]).tolist() == list(range(1000, 1040))
    assert np.flatnonzero(plate.colour[:, 0, 0]).tolist() == list(range(500, 520))


def test_views_are_bytes_cropped_to_the_subject(small_frame):
    assert {part.dtype.itemsize for view in small_frame.views for part in (view.colour, view.matte, view.valid)} == {1}
    assert sum(view.matte.size for view in small_frame.views) < 0.6 * 16 * 120 * 160


def test_a_missing_camera_leaves_the_stage_where_it_was(take, small_take):
    shutil.rmtree(take / "frames/CAM03")
    short, whole = (Dataset.of(open_take(each)) for each in (take, small_take))
    assert np.array_equal(short.stage.from_calibration.translation, whole.stage.from_calibration.translation)
    assert "CAM03" in short.take.warnings[0]


def test_inverted_poses_stop_before_any_image_is_read(small_take):
    take = open_take(small_take)
    cameras = tuple(replace(each, cam_from_world=np.linalg.inv(each.cam_from_world)) for each in take.rig.cameras)
    with pytest.raises(UserError, match=r"share no volume.*inverted"):
        Dataset.of(replace(take, rig=Rig(cameras)))


def test_a_clean_frame_has_no_warnings(small_frame):
    assert small_frame.warnings == []
    assert len(small_frame.views) == 16


def test_images_at_half_size_scale_the_lens(take, small_frame):
    edit(take.glob("frames/*/000001.jpg"), lambda image: cv2.resize(image, None, fx=0.5, fy=0.5))
    _, frame = frame_of(take)
    assert "scaled" in frame.warnings[0]
    assert frame.views[0].camera.lens.fx == pytest.approx(small_frame.views[0].camera.lens.fx / 2)
    assert_same_shape(frame, small_frame)


@pytest.mark.parametrize(("res", "scale"), [("80", 0.5), ("4k", 1)])
def test_res_caps_and_never_enlarges(small_take, res, scale):
    dataset, frame = frame_of(small_take, res=res)
    assert frame.views[0].camera.lens.fy == pytest.approx(dataset.cameras[0].lens.fy * scale)


def test_an_empty_stage_is_valid(take):
    edit(take.glob("masks/*/000001.png"), np.zeros_like)
    assert "masks omit" in frame_of(take)[1].warnings[0]
    for plate in take.glob("cleanplate/*.jpg"):
        shutil.copy(plate, take / "frames" / plate.stem / "000001.jpg")
    assert frame_of(take, masks="plate")[1].warnings == ["The stage is empty."]
    _, frame = frame_of(take)
    assert (len(frame.points), frame.warnings) == (0, ["The stage is empty."])


def test_masks_that_are_all_inverted_are_named(take):
    edit(take.glob("masks/*/000001.png"), np.invert)
    with pytest.raises(FrameError, match="white on black"):
        frame_of(take)


def test_masks_that_fit_no_calibration_fail_the_frame(take):
    rng = np.random.default_rng(0)
    edit(take.glob("masks/*/000001.png"), lambda mask: np.roll(mask, rng.integers(-50, 50, 2), (0, 1)))
    with pytest.raises(FrameError, match="calibration"):
        frame_of(take)


def test_too_few_views_fail_the_frame(take):
    for path in sorted(take.glob("frames/*/000001.jpg"))[3:]:
        truncate(path)
    with pytest.raises(FrameError, match="only 3 of 16 views"):
        frame_of(take)


def test_held_out_cameras_do_not_shape_the_start(take):
    def points():
        return load_frame(Dataset.of(open_take(take)), 1, Settings(), ["CAM01", "CAM02"]).points

    before = points()
    edit(take.glob("*/CAM01/000001.*"), np.invert)
    assert np.array_equal(points().positions, before.positions)
    assert np.array_equal(points().colours, before.colours)


def test_prefetching_runs_one_frame_ahead_and_no_further():
    loaded = []
    for number, result in prefetch(range(5), lambda number: loaded.append(number) or number):
        assert result() == number
        assert max(loaded) <= number + 1
    assert loaded == [0, 1, 2, 3, 4]
