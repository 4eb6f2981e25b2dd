"""`take --mode 4dgs` on small generated takes."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from tests.support.moving_splats import assert_close
from tests.support.stand_in import stand_in_gpu
from tests.support.studio import retouch
from tests.support.takes import SMALL, contents, copy_of, frame_of, request_for, run_take, trained_frames
from volucap_gs import UserError, open_sequence
from volucap_gs.config.settings import resolve_settings
from volucap_gs.deformation import training
from volucap_gs.metrics.scoring import mean_psnr
from volucap_gs.pipeline import take as take_stage
from volucap_gs.render.backend import SplatTensors
from volucap_gs.runs.events import Progressed
from volucap_gs.synthetic.generate import write_take

QUICK = {"mode": "4dgs", "splat_density": 0.3, "colmap": False}


def generated(tmp_path_factory, scenario, frames):
    folder = tmp_path_factory.mktemp("takes") / scenario
    write_take(folder, replace(SMALL, frames=frames, scenario=scenario))
    return folder


def model_bytes(out):
    return next(out.glob("*.4dgs")).read_bytes()


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    """Two windows, frames 1-6 and 4-10, with an empty stage in the first."""
    take, out = generated(tmp_path_factory, "exit", 10), tmp_path_factory.mktemp("runs") / "long"
    flags = QUICK | {"window": 9, "max_splats": 1000, "crop": "-9,0.5,-9,9,9,9"}
    return take, out, flags, run_take(take, out, **flags)


@pytest.mark.acceptance
def test_a_prop_that_appears_after_the_canonical_frame_is_there_only_then(tmp_path_factory, tmp_path, cpu):
    take = generated(tmp_path_factory, "prop", 3)
    report = run_take(take, tmp_path, steps=500, holdout=2, **QUICK)
    sequence, frames = open_sequence(tmp_path), [frame_of(take, n, report.held_out)[1] for n in (1, 2, 3)]

    def stray_opacity(time, frame):
        splats = sequence.at(time).splats
        return (0.5 + 0.5 * np.tanh(splats.opacity_logits / 2))[~frame.silhouettes.contain(splats.means, 0.15)].sum()

    assert stray_opacity(3, frames[1]) > 3
    assert stray_opacity(2, frames[1]) < 0.1 * stray_opacity(3, frames[1])
    frozen = mean_psnr(SplatTensors.of(sequence.at(2).splats, cpu.device), frames[0].held_out, cpu)
    assert min(record.psnr for record in report.frames) > max(frozen + 1, report.frames[1].psnr - 1.5)


def test_the_plys_and_the_vgs_are_samples_of_the_model(long_run):
    _, out, _, report = long_run
    model, plys, coded = (open_sequence(out / name) for name in ("", "ply", "exit.vgs"))
    assert (model.is_continuous, model.windows) == (True, [[*range(1, 7)], [*range(4, 11)]])
    assert [record.frame for record in report.frames if not record.splats] == [3, 4]
    for sample, ply, decoded in zip(model, plys, coded, strict=True):
        assert sample.ids.tolist() == ply.ids.tolist()
        assert sorted(sample.ids) == sorted(decoded.ids)
        if len(sample.splats):
            assert_close(sample.splats, ply.splats, position=1e-5, opacity=1e-5)
            assert sample.splats.means[:, 1].min() >= 0.5
            assert len(sample.splats) <= 1000
    assert len(np.unique(model.at(5).ids >> 26)) == 2  # both windows, and still under the ceiling


def test_only_the_window_of_a_changed_frame_is_trained_again(long_run, tmp_path):
    take, out, flags = copy_of(long_run[0], tmp_path), shutil.copytree(long_run[1], tmp_path / "out"), long_run[2]
    plys, model = contents(out / "ply"), model_bytes(out)
    (out / "exit.4dgs").unlink()
    assert trained_frames(take, out, frames="2", **flags) == []
    assert (contents(out / "ply"), model_bytes(out)) == (plys, model)
    retouch(take / "masks/CAM03/000008.png")
    assert trained_frames(take, out, **flags) == [*range(4, 11)]
    assert contents(out / "ply")["exit_000002.ply"] == plys["exit_000002.ply"]


def test_a_stopped_run_goes_on_from_its_checkpoints_to_the_same_bytes(small_take, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_INTERVAL", 10)
    flags, phases = QUICK | {"frames": "1-2", "iterations": 24, "densify_until": 24, "batch_size": 2}, []

    def stopping(phase, count):
        def listener(event):
            if isinstance(event, Progressed):
                phases.append(event.doing.partition(",")[0])
                if phases.count(phase) == count:
                    raise KeyboardInterrupt

        phases.clear()
        return listener

    run_take(small_take, tmp_path / "unbroken", **flags)
    for phase, count in ("fitting motion", 1), ("training", 14):
        with pytest.raises(KeyboardInterrupt):
            run_take(small_take, tmp_path / "broken", stopping(phase, count), **flags)
    assert "warming up" not in phases
    run_take(small_take, tmp_path / "broken", stopping(None, 1), **flags)
    assert (phases.count("training"), phases.count("fitting motion")) == (14, 0)
    assert model_bytes(tmp_path / "broken") == model_bytes(tmp_path / "unbroken")
    assert not list(tmp_path.glob("broken/run/windows/checkpoint*"))


def test_an_unreadable_frame_fails_alone_and_is_bridged(small_take, tmp_path):
    take = copy_of(small_take, tmp_path)
    for image in take.glob("frames/*/000002.jpg"):
        image.write_bytes(b"")
    report = run_take(take, tmp_path / "out", **QUICK)
    assert ([each.frame for each in report.failures], [each.frame for each in report.frames]) == ([2], [1, 3])
    assert len(open_sequence(tmp_path / "out").at(2).splats)
    assert trained_frames(take, tmp_path / "out", **QUICK) == []


def test_a_lone_frame_fills_its_budget(small_take, tmp_path):
    run_take(small_take, tmp_path, frames="2", max_splats=700, fill_budget=True, **QUICK)
    assert [len(frame.splats) for frame in open_sequence(tmp_path)] == [700]


def test_adc_resets_opacity_alike_on_the_stand_in_and_the_cpu(small_take, tmp_path, cpu, monkeypatch):
    flags = QUICK | {"frames": "1-2", "strategy": "adc", "iterations": 11, "densify_until": 11}
    flags |= {"opacity_reset_interval": 10}
    on_cpu = run_take(small_take, tmp_path / "cpu", **flags)
    with stand_in_gpu(cpu, monkeypatch) as (gpu, _):
        monkeypatch.setattr(take_stage, "open_backend", lambda *arguments: gpu)
        on_gpu = take_stage.train_take(request_for(small_take, tmp_path / "gpu", steps=30, **flags), id).report
    assert on_gpu.totals.psnr == pytest.approx(on_cpu.totals.psnr, abs=0.3)
    ours, theirs = (open_sequence(tmp_path / name).at(2).splats for name in ("gpu", "cpu"))
    assert np.median(ours.opacity_logits) < -4
    # A GPU takes more views a step, so other splats divide; they lie on the same surface.
    assert np.median(KDTree(theirs.means).query(ours.means)[0]) < 0.02


@pytest.mark.parametrize(
    ("flags", "needed"),
    [({"window": 9}, "--mode 4dgs"), ({"mode": "4dgs", "opacity_reset_interval": "3k"}, "--strategy adc")],
)
def test_a_flag_that_would_do_nothing_is_refused(flags, needed):
    with pytest.raises(UserError, match=f"is for {needed}"):
        resolve_settings(None, flags)


def test_a_profile_may_serve_every_mode(tmp_path):
    profile = tmp_path / "studio.toml"
    profile.write_text('window = 9\niterations = "2k"')
    assert resolve_settings(str(profile), {})[0] == resolve_settings(None, {})[0]
    assert resolve_settings(str(profile), {"mode": "4DGS"})[0].iterations == 2000
