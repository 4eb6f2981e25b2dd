"""Parts that many masks include and many omit."""

import re
import shutil

import cv2
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from tests.support.marks import every_pair
from tests.support.masks import covered_by, edit, read_mask
from tests.support.takes import frame_of
from volucap_gs.masks.checks import check_masks
from volucap_gs.masks.coarse_mask import CoarseMask

FRAME = 3
PARTS = ["hand", "foot", "head", "ball"]
LACKING = {
    "6 scattered": (slice(0, 16, 3), True),
    "8 scattered, no plate": (slice(0, 16, 2), False),
    "11 neighbours": (slice(0, 11), True),
    "11 neighbours, no plate": (slice(5, 16), False),
}


class Scene:
    """The take's true shape, and ways to harm a copy of it."""

    def __init__(self, folder):
        self.folder = folder
        self.dataset, frame = frame_of(folder, FRAME)
        self.cameras = {camera.name: camera for camera in self.dataset.cameras}
        self.names, self.points = list(self.cameras), frame.points.positions

    def true_mask(self, name):
        return read_mask(mask_path(self.folder, name))

    def is_in(self, part):
        tree, heights = KDTree(self.points), self.points[:, 1]
        labels = connected_components(tree.sparse_distance_matrix(tree, 0.06))[1]
        is_body = labels == np.bincount(labels).argmax()
        if part == "ball":
            return labels == np.bincount(labels[~is_body]).argmax()
        reach = np.linalg.norm((self.points - np.median(self.points, 0))[:, [0, 2]], axis=1)
        scores = {"hand": reach * (heights > 0.7), "foot": reach * (heights < 0.05), "head": heights}
        return np.linalg.norm(self.points - self.points[np.argmax(scores[part] * is_body)], axis=1) < 0.27

    def erase(self, take, part, names):
        """The part's points, and the pixels that each mask loses."""
        inside, lost = self.is_in(part), {}
        for name in names:
            mask, camera = self.true_mask(name), self.cameras[name]
            gone = covered_by(self.points[inside], camera, mask.shape, 3)
            lost[name] = mask & gone & ~covered_by(self.points[~inside], camera, mask.shape, 2)
            cv2.imwrite(str(mask_path(take, name)), np.uint8(mask & ~lost[name]) * 255)
        return self.points[inside], lost

    def cast_shadow(self, take, holders, side, blur):
        """A disc of floor beside the feet, darkened in every image. Gives its points."""
        offsets = np.mgrid[-20:21, -20:21].reshape(2, -1).T / 100
        feet = self.points[self.points[:, 1] < 0.1].mean(0)
        disc = np.insert(offsets[np.hypot(*offsets.T) < 0.2] + feet[[0, 2]] + [0.5 * side, 0], 1, 0, axis=1)
        for name, camera in self.cameras.items():
            subject = self.true_mask(name)
            region = covered_by(disc, camera, subject.shape, 0)
            light = 1 - 0.35 * cv2.GaussianBlur(np.float32(region), (0, 0), blur) * ~subject
            edit([image_path(take, name)], lambda image, light=light: np.uint8(image * light[..., None]))
            if name in holders:
                edit([mask_path(take, name)], lambda mask, region=region: np.maximum(mask, np.uint8(region) * 255))
        return disc


def mask_path(take, name):
    return take / f"masks/{name}/{FRAME:06d}.png"


def image_path(take, name):
    return take / f"frames/{name}/{FRAME:06d}.jpg"


def final(frame, name):
    return frame.mattes[name].levels() >= 128


def assert_untouched(frame, take, names):
    for name in names:
        assert np.array_equal(final(frame, name), read_mask(mask_path(take, name))), name
        assert frame.mattes[name].unknown is None, name


@pytest.fixture(scope="module")
def scene(prop_take):
    return Scene(prop_take)


@pytest.mark.parametrize(("cameras", "part"), every_pair(list(LACKING), PARTS))
def test_masks_that_lack_a_part_are_repaired_and_correct_ones_kept(scene, take, cameras, part):
    lacking, has_plate = LACKING[cameras]
    points, lost = scene.erase(take, part, scene.names[lacking])
    if not has_plate:
        shutil.rmtree(take / "cleanplate")
    _, frame = frame_of(take, FRAME)
    [warning] = frame.warnings
    named = set(re.findall(r"CAM\d+", warning))
    assert warning.startswith(f"{len(named)} masks are repaired")
    assert "lack a part" in warning
    assert {name for name, region in lost.items() if region.sum() > 100} <= named <= lost.keys()
    assert frame.mask_images.keys() == named
    assert_untouched(frame, take, set(scene.names) - named)
    assert frame.silhouettes.contain(points, 0.015).mean() > 0.9


@pytest.mark.parametrize(("lacking", "has_plate"), every_pair([slice(0, 16, 2), slice(0, 11)], [False, True]), ids=str)
def test_a_part_that_the_images_lack_too_is_undecided(scene, take, lacking, has_plate):
    for name, region in scene.erase(take, "head", scene.names[lacking])[1].items():
        plate, gone = cv2.imread(str(take / f"cleanplate/{name}.jpg")), cv2.dilate(np.uint8(region), None)[..., None]
        edit([image_path(take, name)], lambda image, plate=plate, gone=gone: np.where(gone, plate, image))
    if not has_plate:
        shutil.rmtree(take / "cleanplate")
    _, frame = frame_of(take, FRAME)
    assert [warning.startswith("The masks are undecided") for warning in frame.warnings] == [True]
    assert list(frame.mask_images) == ["undecided part"]
    assert_untouched(frame, take, scene.names)


@pytest.mark.parametrize(
    ("cameras", "blur"), every_pair([(slice(0, 11), True), (slice(0, 16, 2), False), (slice(2), False)], [0.3, 6])
)
def test_a_shadow_is_erased_however_many_masks_include_it(scene, take, cameras, blur):
    right, has_plate = cameras
    disc = scene.cast_shadow(take, set(scene.names) - set(scene.names[right]), 1, blur)
    if not has_plate:
        shutil.rmtree(take / "cleanplate")
    _, frame = frame_of(take, FRAME)
    assert frame.warnings == ["Floor shadow is erased from the masks that include it (see mask-checks/floor shadow)."]
    assert_untouched(frame, take, scene.names[right])
    assert frame.silhouettes.contain(disc, 0.015).mean() < 0.05
    assert frame.silhouettes.contain(scene.points[scene.points[:, 1] < 0.15], 0.015).mean() > 0.98
    held = sum(np.sum(read_mask(mask_path(take, name)) & ~scene.true_mask(name)) for name in scene.names)
    assert sum(np.sum(final(frame, name) & ~scene.true_mask(name)) for name in scene.names) < 0.2 * held


@pytest.mark.parametrize("beside_an_ambiguous_one", [True, False])
def test_a_shadow_in_every_mask_is_erased(scene, take, beside_an_ambiguous_one):
    if beside_an_ambiguous_one:
        scene.cast_shadow(take, scene.names[::2], 1, 6)
    disc = scene.cast_shadow(take, scene.names, -1, 6)
    assert frame_of(take, FRAME)[1].silhouettes.contain(disc, 0.015).mean() < 0.2


def painted_like_the_floor(scene, take, is_part):
    for name, camera in scene.cameras.items():
        plate = cv2.imread(str(take / f"cleanplate/{name}.jpg"))
        part = covered_by(scene.points[is_part], camera, plate.shape, 2)[..., None]
        edit([image_path(take, name)], lambda image, plate=plate, part=part: np.where(part, plate, image))


def test_clothes_of_the_floors_colour_are_not_erased_with_a_shadow_behind_them(scene, take):
    is_clothes = scene.points[:, 1] > 0.45
    painted_like_the_floor(scene, take, is_clothes)
    scene.cast_shadow(take, scene.names, -1, 6)
    frame = frame_of(take, FRAME)[1]
    assert frame.warnings[0].startswith("Floor shadow")
    for name, camera in scene.cameras.items():
        mask = scene.true_mask(name)
        clothes = cv2.erode(np.uint8(mask & covered_by(scene.points[is_clothes], camera, mask.shape, 2)), None) > 0
        assert final(frame, name)[clothes].mean() > 0.99, name


def test_boots_of_the_floors_colour_are_not_taken_for_shadow(scene, take):
    painted_like_the_floor(scene, take, scene.points[:, 1] < 0.4)
    assert_untouched(frame_of(take, FRAME)[1], take, scene.names)


def test_a_lacking_hand_is_told_from_a_shadow_in_the_same_masks(scene, take):
    points, _ = scene.erase(take, "hand", scene.names[::2])
    disc = scene.cast_shadow(take, scene.names[1::2], 1, 6)
    _, frame = frame_of(take, FRAME)
    assert frame.silhouettes.contain(points, 0.015).mean() > 0.9
    assert frame.silhouettes.contain(disc, 0.015).mean() < 0.05


def test_few_images_are_read_while_the_masks_agree(scene):
    masks = [CoarseMask.of(camera, np.uint8(scene.true_mask(name)) * 255) for name, camera in scene.cameras.items()]
    asked = []
    check_masks(masks, scene.dataset.take, scene.dataset.stage, asked.append)
    assert len(asked) <= 4
