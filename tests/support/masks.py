"""Reading, harming and comparing masks and images, without the code under test."""

import cv2
import numpy as np


def read_mask(path):
    return cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) >= 128


def overlap(first, second):
    return np.count_nonzero(first & second) / np.count_nonzero(first | second)


def edit(paths, change):
    for path in paths:
        cv2.imwrite(str(path), change(cv2.imread(str(path), cv2.IMREAD_UNCHANGED)))


def truncate(path, length=900):
    path.write_bytes(path.read_bytes()[:length])


def without_outstretched_arm(mask):
    """Erases the largest part of the upper body that is too thin to be a head or a trunk."""
    rows = np.flatnonzero(mask.any(1))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (len(rows) // 11,) * 2)
    thin = cv2.morphologyEx(cv2.subtract(mask, cv2.morphologyEx(mask, cv2.MORPH_OPEN, disc)), cv2.MORPH_OPEN, None)
    thin[rows[len(rows) // 2] :] = 0
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(thin)
    arm = np.uint8(labels == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax())
    return mask * (cv2.dilate(arm, None, iterations=len(mask) // 100) == 0)


def covered_by(points, camera, shape, radius):
    """The pixels within `radius` of these points of the stage."""
    image = np.zeros(shape[:2], np.uint8)
    for column, row in camera.project(points)[0].astype(int):
        cv2.circle(image, (column, row), radius, 1, -1)
    return image > 0
