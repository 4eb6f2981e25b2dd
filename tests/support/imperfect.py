"""A perfect take as real cameras would have recorded it."""

import shutil
from functools import partial

import cv2
import numpy as np
from lxml import etree
from scipy.spatial.transform import Rotation


def turn_cameras(calibration, turns):
    """Leaves each named camera turned by this rotation vector, in degrees, from where the file then says it is."""
    tree = etree.parse(calibration)
    for camera in tree.iter("camera"):
        if (turn := turns.get(camera.get("label"))) is not None:
            pose = np.array(camera.findtext("transform").split(), float).reshape(4, 4)
            pose[:3, :3] = pose[:3, :3] @ Rotation.from_rotvec(turn, degrees=True).as_matrix()
            camera.find("transform").text = " ".join(map(repr, pose.ravel().tolist()))
    calibration.unlink()
    tree.write(calibration)


def rewrite(path, change):
    image = change(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
    path.unlink()
    quality = cv2.IMWRITE_JPEG_QUALITY, 97, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    cv2.imwrite(str(path), image, quality if path.suffix == ".jpg" else ())


def expose(take, name, gains, rng, noise=0.0):
    """`gains` are red, green and blue, on the stored levels of the frames and the plate alike."""

    def exposed(image):
        return (image * gains[::-1] + rng.normal(0, noise, image.shape)).round().clip(0, 255).astype(np.uint8)

    for path in (*sorted((take / "frames" / name).iterdir()), take / "cleanplate" / f"{name}.jpg"):
        rewrite(path, exposed)


def roughened(mask, fatness, rng):
    """As cheap keying gives it: `fatness` pixels too fat, often with a shadow by the feet, sometimes a part short."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * abs(fatness) + 1,) * 2)
    rough = (cv2.dilate if fatness > 0 else cv2.erode)(mask, disc)
    rows, columns = np.nonzero(mask > 127)
    size = np.ptp(rows)
    if rng.random() < 0.5:
        axes = round(size * rng.uniform(0.1, 0.2)), round(size * rng.uniform(0.03, 0.06))
        cv2.ellipse(rough, (int(columns[-1]), int(rows[-1])), axes, 0, 0, 360, 255, -1)
    if rng.random() < 0.25:
        cv2.circle(rough, (int(columns.min()), int(rows[columns.argmin()])), size // 14, 0, -1)
    return rough


def roughen_masks(take):
    rng = np.random.default_rng(0)
    for folder in sorted((take / "masks").iterdir()):
        change = partial(roughened, fatness=int(rng.integers(-1, 2)), rng=rng)
        for path in sorted(folder.iterdir()):
            rewrite(path, change)


def shake_cameras(calibration, degrees):
    """As on another day: every camera is turned a little."""
    rng = np.random.default_rng(0)
    names = [camera.get("label") for camera in etree.parse(calibration).iter("camera")]
    turn_cameras(calibration, {name: rng.normal(0, degrees, 3) for name in names})


def imperfect_copy(take, folder, seed=0):
    """Frame 1, with gains within 10%, cameras 0.1 degrees off, noise of 2 levels and masks 2 px too fat."""
    first_only = shutil.ignore_patterns("00000[2-9].*", "0000[1-9]?.*")
    copy = shutil.copytree(take, folder / take.name, ignore=first_only, copy_function=shutil.copyfile)
    rng, names = np.random.default_rng(seed), sorted(path.name for path in (copy / "frames").iterdir())
    gains = dict(zip(names, rng.uniform(0.9, 1.1, (len(names), 3)), strict=True))
    axes = rng.normal(size=(len(names), 3))
    turns = dict(zip(names, 0.1 * axes / np.linalg.norm(axes, axis=1, keepdims=True), strict=True))
    turn_cameras(copy / "calibration.xml", turns)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    for name in names:
        expose(copy, name, gains[name], rng, noise=2)
        rewrite(copy / "masks" / name / "000001.png", lambda mask: cv2.dilate(mask, disc))
    return copy, gains, turns
