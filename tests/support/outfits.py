"""A figure made of splats and photographed in a noisy studio, so that what should be found in it is known."""

import math
from dataclasses import replace

import cv2
import numpy as np

from volucap_gs.geometry import sh
from volucap_gs.geometry.lens import Lens
from volucap_gs.geometry.transforms import Similarity, look_at
from volucap_gs.render.renderer import Renderer
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.stage import StageSpace
from volucap_gs.scene.view import View
from volucap_gs.wardrobe.outfit_metrics import measure_outfit
from volucap_gs.wardrobe.view_comparison import Photograph

BALL, BALL_RADIUS = np.array([0.42, 0.9, 0.0]), 0.16
FOCUS, LENS = np.array([0.0, 0.7, 0.0]), Lens(128, 160, 250, 250, 64, 80)
HELD_OUT = "CAM01", "CAM10", "CAM17"


def _splats(means, colours, opacity=0.99):
    count = len(means)
    logits, scales = np.full(count, math.log(opacity / (1 - opacity))), np.full((count, 3), math.log(0.009))
    quats = np.tile([1.0, 0, 0, 0], (count, 1))
    return Splats(means, scales, quats, logits, sh.dc_from_colour(colours)[:, None]).with_sh_degree(1)


def body(colours=((0.9, 0.85, 0.8), (0.15, 0.1, 0.2))):
    """A pillar in a bold check."""
    angles, heights = (each.ravel() for each in np.meshgrid(np.linspace(0, math.tau, 90), np.linspace(0, 1.4, 100)))
    means = np.stack([0.2 * np.sin(angles), heights, 0.2 * np.cos(angles)], 1)
    return _splats(means, np.array(colours)[(angles * 16 // math.tau + heights // 0.08).astype(int) % 2])


def ball(colour=(0.5, 0.45, 0.4), specularity=0.0, opacity=0.99):
    angles, heights = np.arange(1600) * math.pi * (3 - 5**0.5), np.linspace(-1, 1, 1600)
    rings = np.sqrt(1 - heights**2)
    means = BALL + BALL_RADIUS * np.stack([rings * np.sin(angles), heights, rings * np.cos(angles)], 1)
    splats = _splats(means, np.tile(colour, (len(means), 1)), opacity)
    splats.sh[:, 1:] = specularity
    return splats


def rig(arc=math.tau, count=24):
    cameras = []
    for index in range(count):
        angle = arc * index / count
        eye = np.array([3 * math.sin(angle), (0.1, 1.6)[index % 2], 3 * math.cos(angle)])
        cameras.append(Camera(f"CAM{index + 1:02d}", LENS, look_at(eye, FOCUS, np.array([0.0, 1, 0]))))
    return cameras


def photographed(prop, backend, cameras=None, figure=None, held_out=HELD_OUT, with_plates=True):
    """With sensor noise and a gain of its own in each camera. The masks hold all of the prop, however clear it is."""
    figure, rng, photographs = figure or body(), np.random.default_rng(0), []
    truth, solid = (Renderer(Splats.joined(figure, each), backend) for each in (prop, ball()))
    for camera in cameras or rig():
        plate = cv2.resize(rng.uniform(0.25, 0.75, (40, 32)), (LENS.width, LENS.height))[..., None].repeat(3, 2)
        rgba, gain = truth.rgba(camera), rng.uniform(0.85, 1.1, 3)
        colour, plate = (
            cv2.convertScaleAbs(255 * (gain * each + rng.normal(0, 0.015, each.shape)).clip(0))
            for each in (rgba[..., :3] + (1 - rgba[..., 3:]) * plate, plate)
        )
        matte = cv2.convertScaleAbs(solid.rgba(camera)[..., 3], alpha=255)
        view = View(camera, colour, matte, np.ones(matte.shape, bool), (0, 0, LENS.width, LENS.height))
        photographs.append(Photograph(view, plate if with_plates else None, camera.name in held_out))
    return photographs


def with_matte(photograph, matte):
    return photograph._replace(view=replace(photograph.view, matte=matte))


def measure(photographs, prop, backend, figure=None):
    """`prop` is the one in the reconstruction."""
    return measure_outfit(
        photographs, Renderer(Splats.joined(figure or body(), prop), backend), StageSpace(Similarity(), FOCUS, 3)
    )
