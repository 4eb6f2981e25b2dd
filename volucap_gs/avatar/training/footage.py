"""The views and poses that an avatar is trained and scored on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from volucap_gs.avatar.occlusion import small_view, without_pixels
from volucap_gs.body.armature import Bones, Posture
from volucap_gs.imaging.correction import Correction
from volucap_gs.scene.view import View
from volucap_gs.train.view_cache import ViewCache

_ENOUGH_CAMERAS = 4


@dataclass(eq=False)
class PosedFrame:
    take: int  # its place among the takes
    number: int
    skeleton: Posture  # as it was found
    bones: Bones  # as training has refined it
    expression: NDArray | None = None  # likewise
    small: list[View] = field(default_factory=list)
    hidden: list[NDArray] = field(default_factory=list)  # by objects, in each small view

    @property
    def posture(self) -> Posture:
        return Posture(self.bones, self.expression)

    def known_small_views(self) -> Iterator[View]:
        return map(without_pixels, self.small, self.hidden)


def depth_certainty(frames: Sequence[PosedFrame]) -> float:
    """Up to 1. Only cameras that see one instant fix the shape; between instants, the errors of the poses mislead."""
    return min(1.0, float(np.median([len(frame.small) for frame in frames])) / _ENOUGH_CAMERAS)


class Footage(ViewCache):
    """A frame's place in `frames` is its time. Views are read back corrected, and without their hidden pixels."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        folder.mkdir(exist_ok=True)
        self.frames: list[PosedFrame] = []
        self.corrections: dict[int, dict[str, Correction]] = {}  # by take, then camera

    def add_frame(self, take: int, number: int, posture: Posture, views: Sequence[View]) -> None:
        if seeing := [view for view in views if view.subject_pixels and view.matte[view.valid].any()]:
            self.add(len(self.frames), seeing)
            small = list(map(small_view, seeing))
            hidden = [np.zeros_like(view.valid) for view in small]
            self.frames.append(PosedFrame(take, number, posture, *posture, small, hidden))

    def view(self, frame: int, index: int) -> View:
        posed = self.frames[frame]
        view = without_pixels(super().view(frame, index), posed.hidden[index])
        correction = self.corrections.get(posed.take, {}).get(view.camera.name)
        return correction.applied(view) if correction else view

    def views(self, frame: int) -> list[View]:
        return [self.view(frame, index) for index in range(len(self.frames[frame].small))]

    def forget_small_views(self) -> None:
        """Frees their pixels, once nothing is hidden and only whole views will be read."""
        for at, frame in enumerate(self.frames):
            frame.small, frame.hidden = self._metadata[at], [np.zeros(0, bool)] * len(frame.small)

    @property
    def has_expressions(self) -> bool:
        return any(frame.expression is not None for frame in self.frames)

    @property
    def view_count(self) -> int:
        return sum(len(frame.small) for frame in self.frames)

    def some_small_views(self, count: int) -> Iterator[tuple[PosedFrame, list[View]]]:
        """About `count` in all, from every frame and every camera."""
        rng, fraction = np.random.default_rng(0), count / self.view_count
        for frame in self.frames:
            views = list(frame.known_small_views())
            yield frame, [views[at] for at in rng.permutation(len(views))[: max(1, round(fraction * len(views)))]]

    def state(self) -> dict[str, NDArray]:
        state = {
            f"camera/{take}/{name}": np.array(each)
            for take, own in self.corrections.items()
            for name, each in own.items()
        }
        state |= {
            f"expression/{at}": each.expression for at, each in enumerate(self.frames) if each.expression is not None
        }
        hidden = np.concatenate([each.ravel() for frame in self.frames for each in frame.hidden])
        return state | {"bones": np.array([frame.bones for frame in self.frames]), "hidden": np.packbits(hidden)}

    def restore(self, state: Mapping[str, NDArray]) -> None:
        for key in (key for key in state if key.startswith("camera/")):
            _, take, name = key.split("/", 2)
            self.corrections.setdefault(int(take), {})[name] = Correction(*state[key])
        hidden = np.unpackbits(state["hidden"]).view(bool)
        for at, (frame, bones) in enumerate(zip(self.frames, state["bones"], strict=True)):
            frame.bones, frame.expression = bones, state.get(f"expression/{at}")
            for index, each in enumerate(frame.hidden):
                frame.hidden[index], hidden = hidden[: each.size].reshape(each.shape), hidden[each.size :]
