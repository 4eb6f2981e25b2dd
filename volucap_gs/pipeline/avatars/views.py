"""Loads one performer's views. Pixels of other performers, unwanted parts or occlusion masks are unknown."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from volucap_gs.avatar.occlusion import hidden_by_others, small_view, without_pixels
from volucap_gs.avatar.training.start import NODE_SPACING, node_vertices
from volucap_gs.avatar.visibility import SurfacePoints
from volucap_gs.body.armature import Armature
from volucap_gs.body.parts import in_part
from volucap_gs.body.surface import load_surface
from volucap_gs.core.choices import Part
from volucap_gs.core.errors import FrameError
from volucap_gs.core.notices import Note
from volucap_gs.core.parallel import in_parallel
from volucap_gs.dataset.frame_masks import frame_masks
from volucap_gs.dataset.levels import blank_images
from volucap_gs.dataset.mask_sources import MaskProvider, resolve_mask_source
from volucap_gs.dataset.views import ViewLoader
from volucap_gs.imaging.views import cropped_round
from volucap_gs.io.takes.occlusion_masks import OcclusionMasks
from volucap_gs.masks.matte import Matte, resize_to
from volucap_gs.pipeline.performers import TakeSource
from volucap_gs.runs.events import RunLog
from volucap_gs.scene.camera import Camera
from volucap_gs.scene.pose import Motion, Pose
from volucap_gs.scene.view import View

_REACH = {Part.BODY: 0.35, Part.HEAD: 0.12}  # of clothes and hair, in metres from the body


@dataclass(frozen=True, eq=False)
class PerformerViews:
    source: TakeSource
    motion: Motion  # everyone's
    performer: int
    models: Path | None
    log: RunLog
    occlusion_masks: OcclusionMasks = field(default_factory=dict)
    part: Part = Part.BODY
    _bodies: dict[int, tuple[Armature, SurfacePoints, NDArray]] = field(default_factory=dict)  # by id
    _warnings: dict[str, str] = field(default_factory=dict)

    def _body(self, pose: Pose) -> SurfacePoints:
        if pose.id not in self._bodies:
            surface = load_surface(pose.rest, self.models)
            rows = node_vertices(surface, np.ones(len(surface.vertices), bool))
            points = SurfacePoints(surface.vertices[rows], surface.normals[rows], NODE_SPACING)
            self._bodies[pose.id] = surface.armature, points, surface.weights[rows]
        armature, points, weights = self._bodies[pose.id]
        return points.posed(weights, armature.bones(pose))

    def _split(self, number: int) -> tuple[SurfacePoints, list[SurfacePoints]]:
        """The part that is wanted, and everything else of every body."""
        others = {pose.id: self._body(pose) for pose in self.motion[number]}
        whole, (armature, points, _) = others.pop(self.performer), self._bodies[self.performer]
        is_wanted = in_part(points.positions, armature, self.part)
        own, rest = (
            SurfacePoints(whole.positions[each], whole.normals[each], whole.spacing) for each in (is_wanted, ~is_wanted)
        )
        return own, [each for each in (*others.values(), rest) if len(each.positions)]

    def _warn(self, number: int, texts: Iterable[str]) -> None:
        """Each once, since a fault mostly lasts."""
        for text in texts:
            self.log.warn(self._warnings.setdefault(text, f"Frame {number}: {text}"))

    def _mattes(self, number: int, cameras: Sequence[Camera]) -> dict[str, Matte]:
        """Checked against each other where they can be: many that are occluded may agree on no shape."""
        dataset, settings = self.source.dataset, self.source.settings
        with suppress(FrameError):
            if (masks := frame_masks(dataset, number, cameras, settings, with_images=False)) and not masks.is_empty:
                self._warn(number, (text for text in masks.warnings if not isinstance(text, Note)))
                return masks.mattes
        source = resolve_mask_source(dataset.take, settings.masks)
        raw, warnings = MaskProvider(dataset, number, cameras, settings, ()).load(source)
        self._warn(number, warnings)
        return {name: each.matte for name, each in raw.items()}

    def _with_given(self, matte: Matte, number: int, camera: Camera) -> Matte:
        if not (path := self.occlusion_masks.get(number, {}).get(camera.name)):
            return matte
        dataset = self.source.dataset
        shot = replace(dataset.take.shots[number][camera.name], mask=path, mask_index=None, override=None)
        given = dataset.stored_matte(camera, shot)
        return replace(
            matte, unknown=given if matte.unknown is None else np.maximum(given, resize_to(matte.unknown, given.shape))
        )

    def load(self, number: int, names: Collection[str], over_plate: bool = False) -> list[View]:
        """Of those of these cameras that see the performer. The whole rig makes and checks the masks."""
        mattes = self._mattes(number, rig := self.source.dataset.model_of(number)[0])
        cameras = [each for each in rig if each.name in mattes and each.name in names]
        dataset = self.source.dataset
        mattes = {each.name: self._with_given(mattes[each.name], number, each) for each in cameras}
        loader = ViewLoader.as_trained(dataset, self.source.settings, {})
        loaded = loader.read(number, cameras, mattes)
        blank = blank_images(dataset.without({each.name for each in rig} - loaded.views.keys()), number, loaded.views)
        self._warn(number, [*loaded.faults, *blank.values()])
        own, others = self._split(number)
        views = {
            name: cropped_round(view, own.positions, _REACH[self.part])
            for name, view in loaded.views.items()
            if view.subject_pixels and name not in blank
        }
        if over_plate:
            views = loader.finish(loaded._replace(views=views)).views

        def alone(view: View) -> View:
            view = without_pixels(view, hidden_by_others(small_view(view), own, others))
            return replace(view, matte=view.matte * view.valid)

        seeing = [view for view in views.values() if view.subject_pixels]
        return [view for view in (in_parallel(alone, seeing) if others else seeing) if view.subject_pixels]
