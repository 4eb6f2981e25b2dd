import numpy as np

from tests.support.skeletons import standing
from volucap_gs.scene.humanoid import INDEX
from volucap_gs.skeleton.detection import Detection, is_person
from volucap_gs.skeleton.identity import identify
from volucap_gs.skeleton.landmarks import COUNT, HIPS, ON_BODY

RNG = np.random.default_rng(0)


def seen(x, z=0.0, size=1.0):
    joints, points = size * standing(1).positions + [x, 0, z], np.full((COUNT, 3), np.nan)
    for landmark, name in ON_BODY.items():
        if name in INDEX:
            points[landmark] = joints[INDEX[name]] + RNG.normal(0, 0.01, 3)
    return Detection(points, np.isfinite(points[:, 0]).astype(float))


def depths(track):
    return {round(each.points[HIPS, 2].mean(), 1) for each in track.values()}


def test_two_of_one_build_who_brush_past_each_other_are_not_swapped():
    people = {n: [seen(0.1 * n - 1, 0), seen(1 - 0.1 * n, 0.3)][:: (-1) ** n] for n in range(21)}
    del people[10][0], people[11][0]
    assert [depths(track) for track in identify(people, 25)] == [{0}, {0.3}]


def test_who_leaves_and_comes_back_elsewhere_is_known_by_their_build():
    people = {n: [seen(-1, 0), seen(1, 0.5, 0.85)] for n in range(10)} | {n: [] for n in range(10, 60)}
    people |= {n: [seen(1, 0), seen(-1, 0.5, 0.85), seen(0, 2, 1.15)] for n in range(60, 70)}
    people[30] = [seen(3, 3)]  # a false detection
    assert [(len(track), depths(track)) for track in identify(people, 25)] == [(20, {0}), (20, {0.5}), (10, {2})]


def test_a_doll_and_a_jumble_are_no_people():
    assert is_person(seen(0).points) and is_person(seen(0, size=0.65).points)
    assert not is_person(seen(0, size=0.3).points) and not is_person(RNG.permutation(seen(0).points))


def test_motion_is_not_carried_across_a_gap_in_the_frames():
    people = {n: [seen(0.01 * (n % 100), 0), seen(1 - 0.01 * (n % 100), 0.2)] for n in (0, 1, 2, 100, 101, 102)}
    assert [depths(track) for track in identify(people, 25)] == [{0}, {0.2}]
