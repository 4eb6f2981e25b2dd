import numpy as np

from tests.support.stand_in import stand_in_gpu
from volucap_gs.render.backend import SplatTensors
from volucap_gs.train import callbacks
from volucap_gs.train.callbacks import AtStep, Every, LivePreview, Progress
from volucap_gs.train.from_scratch import TrainOptions, train_frame
from volucap_gs.train.mcmc import Mcmc
from volucap_gs.train.model import splats_from_points


def test_callbacks_run_when_they_are_due_and_leave_the_result_alone(cpu, small_frame):
    seen, previews, options = [], [], TrainOptions(6, 500)
    extra = [AtStep(1, lambda: seen.append("at")), Every(3, lambda: seen.append("every")), Progress(seen.append)]
    plain, watched = (
        train_frame(small_frame, options, cpu, np.random.default_rng(0), each)
        for each in ([], [*extra, LivePreview(previews.append)])
    )
    assert seen == [1 / 6, "at", 2 / 6, "every", 3 / 6, 4 / 6, 5 / 6, "every", 1]
    assert previews
    assert np.array_equal(plain.means, watched.means)


def test_previews_are_occasional_copies(cpu, small_frame, monkeypatch):
    now, events = [100.0], []
    monkeypatch.setattr(callbacks, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    preview, splats = LivePreview(events.append), SplatTensors.of(splats_from_points(small_frame.points, 1), cpu.device)
    splats.means.zero_().requires_grad_()
    for _ in range(20):
        preview.before_render(splats)
        now[0] += 0.25
        splats.means.data += 1
    assert [event.splats.means[0, 0] for event in events] == [0, 6, 12, 18]


def test_splats_on_a_gpu_are_previewed(cpu, small_frame, monkeypatch):
    events, splats = [], splats_from_points(small_frame.points, 1)
    with stand_in_gpu(cpu, monkeypatch) as (gpu, _):
        tensors = SplatTensors(*(part.requires_grad_() for part in SplatTensors.of(splats, gpu.device)))
        LivePreview(events.append).before_render(tensors)
    assert np.array_equal(events[0].splats.means, splats.means)


def test_a_callback_sees_the_splats_before_the_strategy_changes_them(cpu, small_frame, monkeypatch):
    order = []
    monkeypatch.setattr(Mcmc, "after_step", lambda self, step, *rest: order.append(step))
    options = TrainOptions(steps=3, splats=500, max_splats=500)
    train_frame(small_frame, options, cpu, np.random.default_rng(0), [AtStep(1, lambda: order.append("callback"))])
    assert order == [0, "callback", 1, 2]
