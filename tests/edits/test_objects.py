"""A red ball flies to a performer, who holds it. Another performer stands by."""

import numpy as np
import pytest

from tests.support.moving_splats import unrelated
from tests.support.sequences import InMemory, sphere
from volucap_gs import UserError, edit_sequence
from volucap_gs.edits.objects.picking import point_along_ray
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats

BALL_X = {2: 1.0, 3: 0.88, 4: 0.76, 5: 0.64, 6: 0.52, 7: 0.4, 8: 0.4, 9: 0.4}  # it is absent from frame 1


def performer(x, colour):
    return Splats.joined(*(sphere([x, y, 0], 0.3, colour, 900) for y in (0.3, 0.85, 1.4)))


def frame(number):
    """Half of the ball's splats are new in each frame."""
    people = Splats.joined(performer(0, [0.6, 0.5, 0.4]), performer(-1 + 0.02 * number, [0.6, 0.5, 0.4]))
    if number not in BALL_X:
        return SplatFrame(number, people, np.arange(5400))
    rows = np.arange(400)
    ids = np.append(np.arange(5400), 10_000 * ((number + rows % 2) // 2) + rows)
    return SplatFrame(number, Splats.joined(people, sphere([BALL_X[number], 1.4, 0], 0.1, [0.7, 0.1, 0.1], 400)), ids)


FRAMES = list(map(frame, range(1, 10)))


def counts(sequence):
    """Of the ball's splats and of the others, by frame."""
    is_red = [frame.splats.base_colours[:, 1] < 0.3 for frame in sequence]
    return np.array([[each.sum(), (~each).sum()] for each in is_red])


@pytest.mark.parametrize("prepare", [list, unrelated])
@pytest.mark.parametrize("pick", ["3:0.98,1.4,0", "8: 0,5 1,4 0,0", "8:0.25,1.25,-0.15,0.55,1.55,0.15"])
def test_a_ball_picked_once_goes_from_every_frame(pick, prepare):
    left = counts(edit_sequence(InMemory(prepare(FRAMES)), remove_object=pick))
    assert left[:, 0].max() <= 4 and left[:, 1].min() >= 5390


def test_a_ball_that_is_never_free_is_told_by_its_colour():
    held = InMemory([SplatFrame(each.number, each.splats.rows(each.splats.means[:, 0] > -0.4)) for each in FRAMES[6:]])
    kept = counts(edit_sequence(held, keep_object="0.5,1.4,0"))
    assert kept[:, 0].min() >= 390 and kept[:, 1].max() <= 30


def test_two_performers_who_dress_alike_are_split():
    for each in edit_sequence(InMemory(FRAMES), keep_object="5:-0.9,0.85,0.3"):
        assert each.ids.tolist() == list(range(2700, 5400))


@pytest.mark.parametrize(
    ("pick", "cause"), [("12:0,1,0", "names no frame"), ("1:1,1.4,0", "finds no splats"), ("3:1,2", "give a frame")]
)
def test_a_pick_that_misses_is_refused_before_the_take_is_read(pick, cause):
    source = InMemory(FRAMES)
    with pytest.raises(UserError, match=f"--remove-object .*{cause}"):
        edit_sequence(source, remove_object=pick)
    assert len(source.reads) <= 1


def test_a_ray_picks_the_nearest_surface():
    splats, origin = FRAMES[2].splats, np.array([5, 1.4, 0])
    assert point_along_ray(splats, origin, np.array([-1.0, 0, 0])) == pytest.approx([0.98, 1.4, 0], abs=0.03)
    assert point_along_ray(splats, origin, np.array([1.0, 0, 0])) is None
