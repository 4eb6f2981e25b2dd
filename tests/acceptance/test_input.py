"""Real studio input: masks made from the plate and by SAM, and damaged footage."""

import json
import re
import shutil

import cv2
import numpy as np
import pytest

from tests.support.judge import take_and_judge, volucap
from tests.support.masks import overlap, read_mask, without_outstretched_arm
from volucap_gs.io.colmap.library import load_pycolmap

pytestmark = pytest.mark.acceptance


def first_frame(take, folder, *parts):
    """A writable copy of the calibration and of frame 1 of these parts."""
    for path in (path for part in parts for path in take.glob(part)):
        target = folder / take.name / path.relative_to(take)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    shutil.copyfile(take / "calibration.xml", folder / take.name / "calibration.xml")
    return folder / take.name


def judged_copy(reference, take, out):
    return take_and_judge(reference, take, out, frames="1", truth=reference / "takes" / "REC008.truth")


@pytest.fixture(scope="module")
def clean(reference, tmp_path_factory):
    return judged_copy(reference, reference / "takes" / "REC008", tmp_path_factory.mktemp("runs") / "clean")


@pytest.mark.parametrize(
    ("name", "frames", "least"), [("REC008", "1,6,12", 0.97), ("REC014", "4", 0.97), ("REC009", "1", 0.92)]
)
def test_plate_masks_match_the_true_ones(reference, tmp_path, name, frames, least):
    take = reference / "takes" / name
    volucap("mask", take, "--masks", "plate", "--frames", frames, "--overrides", tmp_path)
    made = sorted(tmp_path.glob("*/*.png"))
    overlaps = [overlap(read_mask(path), read_mask(take / "masks" / path.relative_to(tmp_path))) for path in made]
    print(f"\n{name}: mean IoU {np.mean(overlaps):.4f}, worst {min(overlaps):.4f}")
    assert len(made) == 42 * len(frames.split(","))
    assert np.mean(overlaps) >= least


def test_rec008_without_its_masks(reference, clean, tmp_path):
    take = first_frame(reference / "takes" / "REC008", tmp_path, "frames/*/000001.jpg", "cleanplate/*")
    assert judged_copy(reference, take, tmp_path / "plate")["psnr"] >= clean["psnr"] - 1


def test_rec008_with_five_faults(reference, clean, tmp_path):
    take = first_frame(reference / "takes" / "REC008", tmp_path, "*/*/000001.*", "cleanplate/*")
    harms = dict.fromkeys(["CAM08", "CAM20", "CAM33"], without_outstretched_arm) | {"CAM13": np.invert}
    for name, harm in harms.items():
        path = str(take / "masks" / name / "000001.png")
        cv2.imwrite(path, harm(cv2.imread(path, cv2.IMREAD_GRAYSCALE)))
    image = take / "frames/CAM27/000001.jpg"
    image.write_bytes(image.read_bytes()[: image.stat().st_size // 2])
    out = tmp_path / "damaged"
    assert judged_copy(reference, take, out)["psnr"] >= clean["psnr"] - 0.5
    warnings = json.loads((out / "report.json").read_text())["frames"][0]["warnings"]
    assert sorted(name for each in warnings for name in set(re.findall(r"CAM\d+", each))) == sorted([*harms, "CAM27"])
    assert {path.parent.name for path in out.glob("mask-checks/*/000001.png")} == harms.keys()


def test_lab_from_videos_with_sam(reference, tmp_path):
    pytest.importorskip("transformers", reason="needs the sam extra")
    volucap(
        "prepare",
        reference / "takes" / "LAB",
        "--masks",
        "sam",
        "--frames",
        "70-71",
        "--out",
        tmp_path,
        "--device",
        "cpu",
    )
    print(f"\nLook at {tmp_path / 'colmap/000070/masked_images'}")
    for folder in (tmp_path / "colmap/000070", tmp_path / "colmap/000071"):
        model = load_pycolmap().Reconstruction(folder / "sparse" / "0")
        points = np.array([point.xyz for point in model.points3D.values()])
        assert model.num_images() == 4
        # The file's world is in millimetres with z up: a stooping man on a treadmill.
        assert 1200 < np.ptp(np.quantile(points[:, 2], [0.005, 0.995])) < 2100
        for image in model.images.values():
            mask = read_mask(folder / "masks" / image.name)
            columns, rows = image.camera.img_from_cam(image.cam_from_world() * points).astype(np.int32).T
            hull = np.zeros(mask.shape, np.uint8)
            hull[rows.clip(0, len(mask) - 1), columns.clip(0, mask.shape[1] - 1)] = 1
            assert 0.03 < mask.mean() < 0.12
            assert overlap(mask, cv2.morphologyEx(hull, cv2.MORPH_CLOSE, np.ones((15, 15))) > 0) > 0.65
