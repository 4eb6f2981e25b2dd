"""The tracker on small generated takes, scored on held-out cameras against training from scratch."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest

from tests.support.stand_in import stand_in_gpu
from tests.support.takes import SMALL, frame_of
from volucap_gs.core.choices import StrategyName
from volucap_gs.metrics.scoring import mean_psnr
from volucap_gs.render.backend import SplatTensors
from volucap_gs.scene.points import Points
from volucap_gs.synthetic.generate import write_take
from volucap_gs.tracking.births import protruding
from volucap_gs.tracking.moment import Moment
from volucap_gs.tracking.tracker import Tracker, TrackingOptions
from volucap_gs.train.from_scratch import TrainOptions
from volucap_gs.train.model import splats_from_points

OPTIONS = TrackingOptions(step_share=0.2, key_step_share=0.3)
HELD_OUT = "CAM05", "CAM06", "CAM15", "CAM16"


@dataclass(frozen=True, eq=False, kw_only=True)
class Judged(Moment):
    held_out: list


@pytest.fixture(scope="module")
def moment_of(tmp_path_factory):
    @cache
    def take(scenario):
        folder = tmp_path_factory.mktemp("takes") / scenario
        write_take(folder, replace(SMALL, frames=6, cameras=28, scenario=scenario))
        return folder

    @cache
    def moment(scenario, number):
        frame = frame_of(take(scenario), number, HELD_OUT, splat_density=0.5)[1]
        given = frame.views, frame.points, frame.silhouettes, frame.points, frame.belongs
        return Judged(number, *given, TrainOptions(400, frame.splats), 10**6, held_out=frame.held_out)

    return moment


def made(moment, backend, start=None, is_key=False):
    return Tracker(moment, backend, np.random.default_rng(0), lambda share: None, OPTIONS).make(start, is_key)


@pytest.fixture(scope="module")
def scratch(moment_of, cpu):
    return cache(lambda scenario, number: made(moment_of(scenario, number), cpu).state)


def quality(state, moment, cpu):
    return mean_psnr(SplatTensors.of(state.splats, cpu.device), moment.held_out, cpu)


@pytest.mark.parametrize(
    ("scenario", "numbers"),
    [("solo", [1, 2, 3]), ("solo", [1, 2, 4]), ("solo", [3, 2, 1]), ("spin", [1, 2, 3]), ("duo", [4, 5, 6])],
    ids=["forward", "a dropped frame", "backward", "turning round", "two people"],
)
def test_splats_follow_the_performers_and_keep_their_ids(moment_of, scratch, cpu, scenario, numbers):
    first = state = scratch(scenario, numbers[0])
    for number in numbers[1:]:
        outcome = made(moment_of(scenario, number), cpu, state)
        state = outcome.state
        assert not outcome.from_scratch
    last = moment_of(scenario, numbers[-1])
    assert quality(state, last, cpu) > quality(first, moment_of(scenario, numbers[0]), cpu) - 1
    assert quality(first, last, cpu) < quality(state, last, cpu) - 5
    assert len(np.unique(state.ids)) == len(state.ids) == len(state.splats)
    assert np.isin(first.ids, state.ids).mean() > 0.9


def test_splats_turn_with_the_body_rather_than_change_colour(moment_of, scratch, cpu):
    before = scratch("spin", 1)
    after = made(moment_of("spin", 2), cpu, before).state
    _, rows_before, rows_after = np.intersect1d(before.ids, after.ids, return_indices=True)
    places = (state.splats.means[rows] for state, rows in ((before, rows_before), (after, rows_after)))
    old, new = ((x - x.mean()) + 1j * (z - z.mean()) for x, _, z in (each.T for each in places))
    assert abs(np.degrees(np.median(np.angle(new / old)))) == pytest.approx(15, abs=4)


def test_a_prop_is_born_and_dies(moment_of, scratch, cpu):
    def outside_performer(state, number):
        return np.count_nonzero(~moment_of("solo", number).silhouettes.contain(state.splats.means, 0.04))

    appeared = made(moment_of("prop", 3), cpu, scratch("solo", 1)).state
    assert outside_performer(appeared, 3) > 30
    assert quality(appeared, moment_of("prop", 3), cpu) > quality(scratch("solo", 1), moment_of("solo", 1), cpu) - 2
    assert outside_performer(made(moment_of("solo", 4), cpu, appeared).state, 4) < 3


def test_a_performer_who_leaves_and_returns_elsewhere_gets_new_splats(moment_of, scratch, cpu):
    before = scratch("solo", 1)
    gone = made(moment_of("exit", 3), cpu, before)
    assert (len(gone.state.splats), gone.deaths) == (0, len(before.ids))
    for start in (gone.state, before):
        back = made(moment_of("exit", 5), cpu, start)
        assert back.is_key
        fresh = quality(scratch("exit", 5), moment_of("exit", 5), cpu)
        assert quality(back.state, moment_of("exit", 5), cpu) > max(26, fresh - 1)


def test_a_frame_that_falls_behind_gets_more_work_and_says_so(moment_of, scratch, cpu):
    start = scratch("solo", 1)
    usual = made(moment_of("solo", 2), cpu, start)
    faded = replace(start, splats=replace(start.splats, sh=0.3 * start.splats.sh))
    fixed = made(moment_of("solo", 2), cpu, faded)
    assert not usual.remarks
    assert "behind" in " ".join(fixed.remarks)
    assert fixed.steps > usual.steps
    assert quality(fixed.state, moment_of("solo", 2), cpu) > quality(usual.state, moment_of("solo", 2), cpu) - 1.5


@pytest.mark.parametrize("strategy", StrategyName)
@pytest.mark.parametrize("is_key", [False, True])
def test_the_budget_holds_and_a_key_frame_keeps_its_splats(moment_of, scratch, cpu, strategy, is_key):
    start, moment = scratch("solo", 1), moment_of("prop", 3)
    ceiling = len(start.ids)
    recipe = replace(moment.recipe, splats=ceiling, exact_count=True, strategy=strategy)
    state = made(replace(moment, recipe=recipe, ceiling=ceiling), cpu, start, is_key).state
    assert len(np.unique(state.ids)) == len(state.splats) == ceiling
    assert np.isin(start.ids, state.ids).mean() > 0.75


def test_a_key_frame_is_tracked_on_the_stand_in_as_on_the_cpu(moment_of, scratch, cpu, monkeypatch):
    start, moment = scratch("solo", 1), moment_of("solo", 2)
    start, moment = replace(start, standard=None), replace(moment, recipe=replace(moment.recipe, steps=100))
    with stand_in_gpu(cpu, monkeypatch) as (gpu, _):
        on_gpu = made(moment, gpu, start, True).state
    assert quality(on_gpu, moment, cpu) == pytest.approx(
        quality(made(moment, cpu, start, True).state, moment, cpu), abs=0.2
    )


def test_wide_splats_just_outside_the_hull_protrude_and_narrow_ones_do_not(moment_of):
    moment = moment_of("solo", 1)
    places = moment.points.positions * (1.25, 1, 1.25)
    is_outside = ~moment.silhouettes.contain(places, 0.005)
    assert 0.1 < is_outside.mean() < 0.9
    splats = splats_from_points(Points(places, moment.points.colours), 0)
    for widths, expected in (((0.02, 0.02, 0.001), True), ((0.02, 0.001, 0.001), False)):
        found = protruding(replace(splats, log_scales=np.log(np.tile(widths, (len(places), 1)))), moment, 0.75)
        assert (found[is_outside] == expected).all()
        assert not found[moment.silhouettes.contain(places)].any()
