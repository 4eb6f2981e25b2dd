"""The tracker on small generated takes, scored on held-out cameras against training from scratch."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.support.marks import for_acceptance
from tests.support.stand_in import stand_in_gpu
from tests.support.takes import SMALL, frame_of
from volucap_gs.config.budget import automatic_steps
from volucap_gs.core.choices import StrategyName
from volucap_gs.metrics.scoring import mean_psnr
from volucap_gs.render.backend import SplatTensors
from volucap_gs.scene.points import Points
from volucap_gs.synthetic.generate import write_take
from volucap_gs.tracking import tracker
from volucap_gs.tracking.births import protruding
from volucap_gs.tracking.options import BirthOptions
from volucap_gs.tracking.tracker import Reason, Tracker
from volucap_gs.train.from_scratch import TrainOptions
from volucap_gs.train.model import splats_from_points

HELD_OUT = "CAM05", "CAM06", "CAM15", "CAM16"


@pytest.fixture(scope="module")
def frame_at(tmp_path_factory):
    @cache
    def take(scenario):
        folder = tmp_path_factory.mktemp("takes") / scenario
        write_take(folder, replace(SMALL, frames=6, cameras=28, scenario=scenario))
        return folder

    @cache
    def frame(scenario, number):
        return frame_of(take(scenario), number, HELD_OUT, splat_density=0.5)[1]

    return frame


def made(frame, backend, start=None, is_key=False, **changes):
    """With the product's own options and steps."""
    training = replace(TrainOptions(automatic_steps(frame.splats, False), frame.splats), **changes)
    return Tracker(backend, state=start).step(frame, training, is_key)


@pytest.fixture(scope="module")
def scratch(frame_at, cpu):
    return cache(lambda scenario, number: made(frame_at(scenario, number), cpu).state)


def quality(state, frame, cpu):
    return mean_psnr(SplatTensors.of(state.splats, cpu.device), frame.held_out, cpu)


@pytest.mark.parametrize(
    ("scenario", "numbers"),
    [
        ("solo", [1, 2, 3]),
        ("solo", [1, 2, 4]),
        for_acceptance("solo", [3, 2, 1]),
        ("spin", [1, 2, 3]),
        for_acceptance("duo", [4, 5, 6]),
    ],
    ids=["forward", "a dropped frame", "backward", "turning round", "two people"],
)
def test_splats_follow_the_performers_and_keep_their_ids(frame_at, scratch, cpu, scenario, numbers):
    first = state = scratch(scenario, numbers[0])
    for number in numbers[1:]:
        result = made(frame_at(scenario, number), cpu, state)
        state = result.state
        assert not result.from_scratch
    last = frame_at(scenario, numbers[-1])
    assert quality(state, last, cpu) > quality(first, frame_at(scenario, numbers[0]), cpu) - 1
    assert quality(first, last, cpu) < quality(state, last, cpu) - 5
    assert len(np.unique(state.ids)) == len(state.ids) == len(state.splats)
    assert np.isin(first.ids, state.ids).mean() > 0.9


def test_splats_turn_with_the_body_rather_than_change_colour(frame_at, scratch, cpu):
    before = scratch("spin", 1)
    after = made(frame_at("spin", 2), cpu, before).state
    _, rows_before, rows_after = np.intersect1d(before.ids, after.ids, return_indices=True)
    places = (state.splats.means[rows] for state, rows in ((before, rows_before), (after, rows_after)))
    old, new = ((x - x.mean()) + 1j * (z - z.mean()) for x, _, z in (each.T for each in places))
    assert abs(np.degrees(np.median(np.angle(new / old)))) == pytest.approx(15, abs=4)


def test_a_performer_who_stands_still_gets_few_steps(frame_at, scratch, cpu):
    start = scratch("solo", 1)
    still, moving = (made(frame, cpu, start) for frame in (replace(frame_at("solo", 1), number=2), frame_at("solo", 3)))
    assert still.steps < moving.steps / 2
    assert quality(still.state, frame_at("solo", 1), cpu) > quality(start, frame_at("solo", 1), cpu) - 0.3


def test_a_prop_is_born_and_dies(frame_at, scratch, cpu):
    def outside_performer(state, number):
        return np.count_nonzero(~frame_at("solo", number).silhouettes.contain(state.splats.means, 0.04))

    appeared = made(frame_at("prop", 3), cpu, scratch("solo", 1)).state
    assert outside_performer(appeared, 3) > 30
    assert quality(appeared, frame_at("prop", 3), cpu) > quality(scratch("solo", 1), frame_at("solo", 1), cpu) - 1.5
    assert outside_performer(made(frame_at("solo", 4), cpu, appeared).state, 4) < 3


@pytest.mark.parametrize("is_seen_to_leave", [for_acceptance(True), False])
def test_a_performer_who_leaves_and_returns_elsewhere_gets_new_splats(frame_at, scratch, cpu, is_seen_to_leave):
    before = scratch("solo", 1)
    gone = made(frame_at("exit", 3), cpu, before)
    assert (len(gone.state.splats), gone.deaths) == (0, len(before.ids))
    back = made(frame_at("exit", 5), cpu, gone.state if is_seen_to_leave else before)
    assert back.is_key
    fresh = quality(scratch("exit", 5), frame_at("exit", 5), cpu)
    assert quality(back.state, frame_at("exit", 5), cpu) > max(26, fresh - 1)


def test_a_frame_that_falls_behind_gets_more_work_and_says_so(frame_at, scratch, cpu):
    start = scratch("solo", 1)
    usual = made(frame_at("solo", 2), cpu, start)
    faded = replace(start, splats=replace(start.splats, sh=0.3 * start.splats.sh))
    fixed = made(frame_at("solo", 2), cpu, faded)
    assert not usual.extra_work
    assert fixed.extra_work[0].reason is Reason.SECOND_ROUND
    assert fixed.steps > usual.steps
    assert quality(fixed.state, frame_at("solo", 2), cpu) > quality(usual.state, frame_at("solo", 2), cpu) - 1.5


@pytest.mark.parametrize(("lost", "solves"), [((0, 0), 1), ((0.1, 0), 2), ((0.02, 0.3), 2)])
def test_motion_that_loses_a_limb_is_solved_again_and_the_better_is_kept(
    frame_at, scratch, cpu, monkeypatch, lost, solves
):
    start, solve, fractions = scratch("solo", 1), tracker.solve_motion, list(lost)

    def losing(*arguments):
        moved = solve(*arguments)
        moved.means[: round(fractions.pop(0) * len(moved.means))] += 1
        return moved

    monkeypatch.setattr(tracker, "solve_motion", losing)
    result = made(frame_at("solo", 2), cpu, replace(start, reference=None))
    assert len(lost) - len(fractions) == solves
    assert result.deaths / len(start.ids) == pytest.approx(min(lost), abs=0.015)


@pytest.mark.parametrize("strategy", StrategyName)
@pytest.mark.parametrize("is_key", [False, True])
def test_the_budget_holds_and_a_key_frame_keeps_its_splats(frame_at, scratch, cpu, strategy, is_key):
    start, frame = scratch("solo", 1), frame_at("prop", 3)
    count = len(start.ids)
    state = made(frame, cpu, start, is_key, splats=count, max_splats=count, exact_count=True, strategy=strategy).state
    assert len(np.unique(state.ids)) == len(state.splats) == count
    assert np.isin(start.ids, state.ids).mean() > 0.75


def test_a_key_frame_is_tracked_on_the_stand_in_as_on_the_cpu(frame_at, scratch, cpu, monkeypatch):
    start, frame = scratch("solo", 1), frame_at("solo", 2)
    start = replace(start, reference=None)
    with stand_in_gpu(cpu, monkeypatch) as (gpu, _):
        on_gpu = made(frame, gpu, start, True, steps=230).state
    assert quality(on_gpu, frame, cpu) == pytest.approx(
        quality(made(frame, cpu, start, True, steps=230).state, frame, cpu), abs=0.2
    )


def test_wide_splats_just_outside_the_hull_protrude_and_narrow_ones_do_not(frame_at, cpu):
    frame = frame_at("solo", 1)
    places = frame.points.positions * (1.25, 1, 1.25)
    is_outside = ~frame.silhouettes.contain(places, 0.005)
    assert 0.1 < is_outside.mean() < 0.9
    splats = splats_from_points(Points(places, frame.points.colours), 0)
    for widths, expected in (((0.02, 0.02, 0.001), True), ((0.02, 0.001, 0.001), False)):
        sized = replace(splats, log_scales=np.log(np.tile(widths, (len(places), 1))))
        found = protruding(SplatTensors.of(sized, cpu.device), frame, 0.75, BirthOptions()).numpy()
        assert (found[is_outside] == expected).all()
        assert not found[frame.silhouettes.contain(places)].any()
