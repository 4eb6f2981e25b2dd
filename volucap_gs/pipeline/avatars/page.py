"""An avatar's report: its scores, what no camera saw, and what was found to hide the performer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from volucap_gs.avatar.model import Avatar
from volucap_gs.avatar.training.coverage import Coverage
from volucap_gs.avatar.training.footage import Footage
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.geometry import sh
from volucap_gs.imaging.morphology import as_levels
from volucap_gs.masks.matte import draw_overlay
from volucap_gs.pipeline.avatars.evaluation import HeldOutViews
from volucap_gs.render.backend import Backend
from volucap_gs.render.renderer import Renderer
from volucap_gs.report import images
from volucap_gs.report.framing import orbit_cameras
from volucap_gs.report.images import EmbeddedImage
from volucap_gs.report.page import render_page
from volucap_gs.scene.splats import Splats

_SIDES = {"Front": (0, 5), "Left": (90, 5), "Back": (180, 5), "Right": (270, 5), "From below": (20, -45)}
_HEIGHT, _LONG_SIDE = 600, 900
_UNSEEN_COLOUR = np.array([1, 0, 1], np.float32)
_PAIRS, _OCCLUDED_VIEWS, _MIN_HIDDEN = 3, 6, 0.05


class Pair(NamedTuple):
    title: str
    photograph: EmbeddedImage
    render: EmbeddedImage


def _sides(splats: Splats, backend: Backend) -> dict[str, EmbeddedImage]:
    renderer = Renderer(splats, backend)
    cameras = {name: orbit_cameras(splats.means, [angle], rise, _HEIGHT)[0] for name, (angle, rise) in _SIDES.items()}
    return {name: images.embed(images.on_background(renderer.rgba(camera))) for name, camera in cameras.items()}


def _with_unseen_marked(standing: Splats, avatar: Avatar, coverage: Coverage) -> Splats:
    unseen = (avatar.binding.weights.cpu().numpy() * (coverage.views == 0)[avatar.binding.nodes.cpu().numpy()]).sum(1)
    return replace(standing, sh=np.where(unseen[:, None, None] > 0.5, sh.dc_from_colour(_UNSEEN_COLOUR), standing.sh))


def _pair(avatar: Avatar, held_out: HeldOutViews, backend: Backend) -> Pair:
    view = max(held_out.views, key=lambda each: each.subject_pixels)
    render = images.on_background(Renderer(avatar.posed(*held_out.posture).to_splats(), backend).rgba(view.camera))
    shown = (images.upright(images.limit_size(each, _LONG_SIDE), view.camera) for each in (view.colour, render))
    kind = "a held-out pose" if held_out.is_new_pose else "a held-out camera"
    return Pair(f"{held_out.take}, frame {held_out.frame}, {view.camera.name}: {kind}", *map(images.embed, shown))


def _occluded(footage: Footage) -> list[tuple[str, EmbeddedImage]]:
    """The most hidden view of each of the most hidden cameras, whether training or the mask check found it."""
    found = [
        (np.count_nonzero(hidden) / np.count_nonzero(hidden | (view.matte > 0)), frame, view, hidden)
        for frame in footage.frames
        for view, by_objects in zip(frame.small, frame.hidden, strict=True)
        if (hidden := by_objects | (~view.valid & (view.matte > 0))).any()
    ]
    shown: dict[str, tuple[str, EmbeddedImage]] = {}
    for fraction, frame, view, hidden in sorted(found, key=lambda each: -each[0]):
        if fraction >= _MIN_HIDDEN and len(shown) < _OCCLUDED_VIEWS and (name := view.camera.name) not in shown:
            overlay = draw_overlay(images.rescale(view.colour, 2), view.matte, as_levels(hidden))
            shown[name] = f"{name}, frame {frame.number}", images.embed(images.upright(overlay, view.camera))
    return list(shown.values())


def avatar_page(
    avatar: Avatar,
    footage: Footage,
    coverage: Coverage,
    held_out: Sequence[HeldOutViews],
    backend: Backend,
    values: Mapping[str, Any],
) -> str:
    standing = avatar.posed(avatar.armature.standing).to_splats()
    kinds = ([each for each in held_out if each.is_new_pose == is_new] for is_new in (True, False))
    return render_page(
        "volucap_gs.pipeline.avatars",
        "avatar.html",
        title=values["out"].stem,
        sides=_sides(standing, backend),
        marked=_sides(_with_unseen_marked(standing, avatar, coverage), backend),
        pairs=[_pair(avatar, each, backend) for kind in kinds for each in sample_evenly(kind, _PAIRS)],
        occluded=_occluded(footage),
        **values,
    )
