"""Common convention errors in a calibration, each with the function that undoes it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from volucap_gs.geometry.transforms import invert_rigid, rigid
from volucap_gs.scene.camera import Camera, ours_from_axes

Fix = Callable[[Camera], Camera]


def _inverted(camera: Camera) -> Camera:
    return replace(camera, cam_from_world=invert_rigid(camera.cam_from_world))


def _rebuilt(camera: Camera, transposed: bool = False, position: str = "centre", translation: str = "") -> Camera:
    """The pose with its rotation, position or translation reinterpreted."""
    rotation = camera.rotation.T if transposed else camera.rotation
    numbers = {"centre": camera.centre, "negated": -camera.centre, "translation": camera.cam_from_world[:3, 3]}
    shift = numbers[translation] if translation else -rotation @ numbers[position]
    return replace(camera, cam_from_world=rigid(rotation, shift))


def _with_axes(camera: Camera, axes: str) -> Camera:
    ours_from_theirs = ours_from_axes(axes.split("-"))
    mirror = np.diag([np.linalg.det(ours_from_theirs), 1, 1, 1])  # left-handed axes mean a left-handed world
    return replace(camera, cam_from_world=rigid(ours_from_theirs, np.zeros(3)) @ camera.cam_from_world @ mirror)


def with_focal_times(camera: Camera, factor: float) -> Camera:
    return camera.with_lens(replace(camera.lens, fx=factor * camera.lens.fx, fy=factor * camera.lens.fy))


def _for_image_times(camera: Camera, factor: float) -> Camera:
    lens = with_focal_times(camera, 1 / factor).lens
    return camera.with_lens(replace(lens, cx=lens.cx / factor, cy=lens.cy / factor))


def _from_middle(camera: Camera) -> Camera:
    lens = camera.lens
    return camera.with_lens(lens.cropped(-(lens.width // 2), -(lens.height // 2), lens.width, lens.height))


INVERTED, TRANSPOSED = "every pose is inverted", "every rotation is transposed"
LOOKS_BACK = "the cameras look along -z (OpenGL axes, right-up-back)"

POSE_ERRORS: dict[str, Fix] = {
    INVERTED: _inverted,
    TRANSPOSED: partial(_rebuilt, transposed=True),
    "every rotation is transposed, beside a translation": partial(_rebuilt, transposed=True, translation="translation"),
    "each translation is the camera's position": partial(_rebuilt, position="translation"),
    "each position is a world-to-camera translation": partial(_rebuilt, translation="centre"),
    "every position has the wrong sign": partial(_rebuilt, position="negated"),
}
AXES_ERRORS: dict[str, Fix] = {
    LOOKS_BACK: partial(_with_axes, axes="right-up-back"),
    **{
        f"the camera axes are {axes} ({where})": partial(_with_axes, axes=axes)
        for axes, where in {
            "left-up-forward": "or the images are upside down",
            "down-left-forward": "or the images are turned a quarter",
            "up-right-forward": "or the images are turned a quarter",
            "forward-left-up": "as in ROS",
            "right-up-forward": "left-handed, as in Unity",
            "forward-right-up": "left-handed, as in Unreal",
        }.items()
    },
}
LENS_ERRORS: dict[str, Fix] = {
    "the images are already undistorted (--undistorted)": lambda each: each.with_lens(each.lens.without_distortion()),
    "the distortion has the wrong sign": lambda each: each.with_lens(
        replace(each.lens, radial=tuple(-term for term in each.lens.radial))
    ),
    "p1 and p2 are swapped": lambda each: each.with_lens(replace(each.lens, tangential=each.lens.tangential[::-1])),
    "the principal point counts from the image's centre": _from_middle,
    "the principal point counts from the image's bottom": lambda each: each.with_lens(
        replace(each.lens, cy=each.lens.height - each.lens.cy)
    ),
    **{
        f"the lenses describe images {factor:g} times as large": partial(_for_image_times, factor=factor)
        for factor in (2, 4, 0.5)
    },
}
