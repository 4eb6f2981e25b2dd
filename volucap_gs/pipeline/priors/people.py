"""Gathers the people that a prior is trained on: from takes, or generated."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from volucap_gs.avatar.file import TrainedOn
from volucap_gs.avatar.pose_fit import COARSE, FINE
from volucap_gs.avatar.training.clothing import with_loose_clothes
from volucap_gs.avatar.training.footage import Footage, depth_certainty
from volucap_gs.avatar.training.poses import refine_poses
from volucap_gs.avatar.training.start import NODE_SPACING
from volucap_gs.body.armature import Posture
from volucap_gs.body.surface import BodySurface, load_surface
from volucap_gs.config.prior_settings import PriorSettings
from volucap_gs.core.errors import DeviceMemoryError, FrameError, UserError
from volucap_gs.core.sampling import sample_evenly
from volucap_gs.imaging.views import downscale
from volucap_gs.io.media.image_reader import ImageReader
from volucap_gs.pipeline.avatars.plan import TakePlan
from volucap_gs.pipeline.avatars.takes import AvatarTake, CheckedTake
from volucap_gs.pipeline.avatars.views import PerformerViews
from volucap_gs.pipeline.performers import find_motion
from volucap_gs.prior.file import body_checksum
from volucap_gs.prior.generated.person import Person
from volucap_gs.prior.network import avatar_from, pictures_of, untrained_weights
from volucap_gs.prior.subjects import Subject
from volucap_gs.prior.texels import TexelBody, TexelGrid
from volucap_gs.render.backend import Backend
from volucap_gs.retargeting.transfer import choose_performer
from volucap_gs.runs.events import Listener, Progressed, RunLog, part_of

_POSES, _GENERATED_VIEWS = 10, 6  # of each person, and of each pose
_POSE_ROUNDS = 3


@dataclass
class People:
    settings: PriorSettings
    scratch: Path
    models: Path | None
    backend: Backend
    subjects: list[Subject] = field(default_factory=list)
    described: list[TrainedOn] = field(default_factory=list)
    fingerprints: list[object] = field(default_factory=list)
    body: str = ""  # its checksum

    def _body_of(self, surface: BodySurface, footage: Footage | None = None) -> TexelBody:
        """With `footage`, it is moved out to loose clothes, as a build's is."""
        if self.subjects:
            grid = self.subjects[0].body.grid
        else:
            grid, self.body = TexelGrid.of(surface, self.settings.prior_texels, self.backend), body_checksum(surface)
        if footage:
            surface = with_loose_clothes(surface, grid.node_vertices, NODE_SPACING, footage)
        return TexelBody.of(surface, grid, self.backend)

    def _new_footage(self) -> Footage:
        return Footage(self.scratch / f"person{len(self.subjects)}")

    def _add(self, name: str, body: TexelBody, footage: Footage, fingerprint: object) -> None:
        footage.forget_small_views()
        self.subjects.append(Subject(name, body, footage))
        self.described.append(TrainedOn.of(name, footage.frames))
        self.fingerprints.append(fingerprint)

    def add_generated(self, count: int, seed: int, listener: Listener) -> None:
        for index in range(count):
            listener(Progressed(f"generating person {index + 1}", index / count))
            person = Person(np.random.default_rng([seed, 0, index]), self.settings.pixels_a_metre, self.models)
            footage = self._new_footage()
            for number in range(1, 1 + _POSES):
                posture = Posture(person.random_pose(), person.random_expression())
                footage.add_frame(0, number, posture, person.views(posture, _GENERATED_VIEWS))
            self._add(f"generated person {index + 1}", self._body_of(person.fitted), footage, index)

    def _performers(self, take: CheckedTake, log: RunLog, listener: Listener) -> Iterator[AvatarTake]:
        """Their images are read at a few times the size that is trained on, at most."""
        dataset, settings = take.source.dataset, take.source.settings
        # A dataset of its own, so that its caches go when it is done.
        whole = replace(take.source, dataset=replace(dataset, reader=ImageReader(), recent_mattes={}))
        smaller = settings.model_copy(update={"res": min(settings.res, 8 * self.settings.prior_texels)})
        motion = find_motion(whole, sample_evenly(take.frames, _POSES), self.models, listener)
        source = replace(whole, settings=smaller)
        counts = Counter(pose.id for poses in motion.values() for pose in poses)
        # Between frames so far apart, someone who is found only now and then may be another under a new id.
        for id in sorted(id for id, count in counts.items() if 2 * count > max(counts.values())):
            poses = choose_performer(motion, id, dataset.take.name)
            views = PerformerViews(source, motion, id, self.models, log, take.occlusion_masks)
            yield AvatarTake(views, poses, TakePlan(list(poses), [], take.cameras[0], []))

    def _add_performer(self, take: AvatarTake, name: str) -> None:
        surface, footage = load_surface(take.rest, self.models), self._new_footage()
        for frame in take.plan.frames:
            try:
                views = take.views.load(frame, take.plan.cameras_in(frame))
            except FrameError as error:
                take.views.log.warn(f"{name}'s frame {frame} is left out: {error}.")
                continue
            scales = (view.camera.pixels_a_metre_at(take.poses[frame].root) for view in views)
            small = [
                downscale(view, max(1, each / self.settings.pixels_a_metre))
                for view, each in zip(views, scales, strict=True)
            ]
            footage.add_frame(0, frame, take.posture(frame, surface.armature), small)
        if not footage.frames:
            take.views.log.warn(f"{name} is left out, since no chosen camera shows them.")
            return
        body, rng = self._body_of(surface, footage), np.random.default_rng(0)
        with threadpool_limits(1, "blas"):  # a skeleton's poses agree too little for one frame to teach about another
            for _ in range(_POSE_ROUNDS if depth_certainty(footage.frames) == 1 else 0):
                plain = avatar_from(untrained_weights(self.backend.device), body, pictures_of(footage))
                refine_poses(plain, (COARSE, FINE), footage, self.backend, rng)
        self._add(name, body, footage, take.fingerprint())

    def add_takes(self, takes: Sequence[CheckedTake], log: RunLog, listener: Listener) -> None:
        """Each performer is one person. A take that turns out unusable does not stop the rest of an archive."""
        for index, take in enumerate(takes):
            name, own = take.source.dataset.take.name, part_of(listener, index / len(takes), (index + 1) / len(takes))
            try:
                performers = list(self._performers(take, log, part_of(own, 0, 0.6)))
                for each in performers:
                    own(Progressed(f"reading {name}", 0.6))
                    self._add_performer(each, f"{name}, performer {each.views.performer}" if performers[1:] else name)
            except DeviceMemoryError:
                raise
            except UserError as error:
                log.warn(f"{name} is left out: {error}")
