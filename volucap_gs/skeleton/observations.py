"""What the cameras show of one frame: each person's landmarks, and the silhouettes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from volucap_gs.config.settings import Settings
from volucap_gs.core.errors import FrameError
from volucap_gs.core.parallel import in_parallel
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frame_masks import FrameMasks, frame_masks
from volucap_gs.skeleton import search
from volucap_gs.skeleton.contours import Contours, SmallMask, contour_rays
from volucap_gs.skeleton.crops import FrameImages
from volucap_gs.skeleton.detection import SAME_PERSON, Detection, Detector, spread_out
from volucap_gs.skeleton.landmarks import HIPS, distance_between
from volucap_gs.skeleton.networks import Networks

_SILHOUETTE_VIEWS, _SETTLING_ROUNDS = 24, 2
# Without masks the whole floor is searched, which is slow: this often, and more often while nobody is there.
_SEARCH_SECONDS, _EMPTY_SEARCH_SECONDS = 1.0, 0.2
MAX_LOST_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Observations:
    people: list[Detection]
    contours: Contours
    missing: dict[str, NDArray] = field(default_factory=dict)  # by camera, directions to what its mask lacks
    warnings: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        """Whether its masks show that nobody is there."""
        return bool(len(self.contours.origins)) and not len(self.contours.normals)


class Observer:
    """Each frame's people are looked for where they were last seen. `remember` every frame, in order."""

    def __init__(self, dataset: Dataset, settings: Settings, networks: Callable[[], Networks]) -> None:
        self._dataset, self._settings, self._networks = dataset, settings, networks
        self._last_seen: list[tuple[int, NDArray]] = []
        self._searched = -np.inf

    def remember(self, number: int, people: Sequence[Detection]) -> None:
        lost = [
            (seen, points)
            for seen, points in self._last_seen
            if number - seen < MAX_LOST_SECONDS * self._dataset.take.fps
            and all(distance_between(points, each.points) > 2 * SAME_PERSON for each in people)
        ]
        self._last_seen = [*((number, each.points) for each in people), *lost]

    def _masks(self, number: int) -> FrameMasks:
        try:
            cameras = self._dataset.model_of(number)[0]
            return frame_masks(self._dataset, number, cameras, self._settings, with_images=False) or FrameMasks()
        except FrameError as error:
            return FrameMasks(warnings=[f"Its masks are not used: {error}."])

    def _places(
        self, number: int, images: FrameImages, masks: list[SmallMask], known: list[NDArray]
    ) -> Iterator[NDArray]:
        """The caller adds to `known` meanwhile. Two who stand close share a column of the hull until one is found."""
        stage, count = self._dataset.stage, -1
        if masks:
            hull = search.visual_hull(stage, masks)
            while count < (count := len(known)):
                for place in search.in_a_hull(search.unexplained(hull, known)):
                    if len(known) == count:
                        yield place
        elif (number - self._searched) / self._dataset.take.fps >= (
            _SEARCH_SECONDS if known else _EMPTY_SEARCH_SECONDS
        ):
            self._searched = number
            yield from search.on_a_grid(stage, images.cameras)

    def observe(self, number: int) -> Observations:
        images, masks, focus = FrameImages(self._dataset, number), self._masks(number), self._dataset.stage.focus
        if len(images.cameras) < 2:
            raise FrameError(f"only {len(images.cameras)} of its images can be read")
        cameras = spread_out([each for each in images.cameras if each.name in masks.mattes], focus, _SILHOUETTE_VIEWS)
        small = in_parallel(lambda camera: SmallMask.of(camera, masks.mattes[camera.name], focus), cameras)
        detector, bodies, known = Detector(self._networks(), images), list[Detection](), list[NDArray]()

        def is_new(points: NDArray) -> bool:
            return all(distance_between(points, each) > SAME_PERSON for each in known)

        def add(guess: NDArray, others: list[NDArray]) -> None:
            if (body := detector.body(guess, others)) and is_new(body.points):
                bodies.append(body)
                known.append(body.points)

        guesses = [points for _, points in self._last_seen]
        for guess in guesses:
            add(guess, [other for other in guesses if other is not guess])
        followed = len(bodies)
        for place in self._places(number, images, small, known):
            rough = detector.search(place, known) if len(search.unexplained(place[None], known)) else None
            if rough is not None and is_new(rough) and search.are_on_stage(rough[HIPS], images.cameras).any():
                add(rough, known)
        for index in range(len(bodies) * _SETTLING_ROUNDS * (len(bodies) > max(1, followed))):
            index %= len(bodies)  # each was first found without knowing all the others
            bodies[index] = detector.body(known[index], known[:index] + known[index + 1 :]) or bodies[index]
            known[index] = bodies[index].points
        people = [
            detector.with_hands_and_face(body, [each for each in known if each is not body.points]) for body in bodies
        ]
        contours = Contours.of(cameras, in_parallel(contour_rays, small))
        warnings = [*images.faults, *(() if masks.mattes else masks.warnings)]
        return Observations(people, contours, masks.missing, list(dict.fromkeys(warnings)))
