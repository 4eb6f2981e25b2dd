"""Paints a box over a third of the performer, in half of a take's cameras."""

import shutil

import cv2
import numpy as np

MASK_LEVELS = {"cut out": 0, "included": 255, "ignored": None}  # what the mask makes of the box


def box_over(masks, lower):
    """It stands still, and hides the middle third of these masks' area or the lowest."""
    area = np.cumsum(np.sum(masks, (0, 2)))
    top, bottom = np.searchsorted(area, area[-1] * (np.array([2, 3]) if lower else np.array([1, 2])) / 3)
    left, _, width, _ = cv2.boundingRect(np.max(masks, 0)[top:bottom])
    margin = len(area) // 30
    return slice(top, bottom + margin * lower), slice(max(0, left - margin), left + width + margin)


def with_box(image, mask, box, kind):
    """Cardboard, lit from one side. Both are changed in place."""
    height, width = mask[box].shape
    grain = np.random.default_rng(0).normal(0, 4, (height, width, 1))
    image[box] = np.linspace(0.8, 1.1, width)[:, None] * (168, 126, 84) + grain
    if MASK_LEVELS[kind] is not None:
        mask[box] = MASK_LEVELS[kind]


def boxed_copy(take, folder, kind):
    take = shutil.copytree(take, folder, copy_function=shutil.copyfile)
    for index, camera in enumerate(sorted((take / "frames").iterdir())[::2]):
        paths = sorted(camera.iterdir()), sorted((take / "masks" / camera.name).iterdir())
        masks = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths[1]]
        box = box_over(masks, lower=index % 4 == 3)
        for image_path, mask_path, mask in zip(*paths, masks, strict=True):
            image = cv2.imread(str(image_path))
            with_box(image[..., ::-1], mask, box, kind)
            cv2.imwrite(str(image_path), image, [cv2.IMWRITE_JPEG_QUALITY, 95])
            cv2.imwrite(str(mask_path), mask)
    return take
