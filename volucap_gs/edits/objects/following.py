"""Follows labelled splats through a take, forwards and backwards from the frame in which they were picked."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from volucap_gs.edits.objects.propagation import propagate
from volucap_gs.edits.reverse import Reversed
from volucap_gs.scene.sequence import SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats

Decide = Callable[[Splats, NDArray], NDArray]  # from each splat's log odds to whether it is the object's


def _frames_from(sequence: SplatSequence, number: int, is_backwards: bool) -> Iterator[SplatFrame]:
    if not is_backwards:
        return (sequence.at(each) for each in sequence.frames if each > number)
    backwards = Reversed(sequence)
    numbers = (each for each in reversed(sequence.frames) if each < number)
    return (replace(backwards.at(backwards.source_number(each)), number=each) for each in numbers)


def follow(
    sequence: SplatSequence, start: SplatFrame, picked: NDArray, voxel_size: float, decide: Decide
) -> Iterator[tuple[SplatFrame, NDArray]]:
    """Every frame once, with a mask of the object's splats."""
    yield start, picked
    for is_backwards in (False, True):
        before, was_object, velocity = start, picked, np.zeros(3)
        for now in _frames_from(sequence, start.number, is_backwards):
            is_object = decide(now.splats, propagate(before, was_object, now, velocity, voxel_size))
            yield now, is_object
            if is_object.any():  # otherwise it is sought where it was last seen
                velocity = np.median(now.splats.means[is_object], 0) - np.median(before.splats.means[was_object], 0)
                before, was_object = now, is_object
