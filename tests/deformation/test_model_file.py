import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import safetensors.numpy
import torch
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from tests.support.moving_splats import assert_close, moving_frames
from tests.support.stored_runs import write_counting_wav
from volucap_gs import UserError, open_sequence
from volucap_gs.cli.export import app
from volucap_gs.deformation.model_file import write_model
from volucap_gs.deformation.training import WindowOptions, WindowTraining
from volucap_gs.scene.box import Box
from volucap_gs.scene.sequence import SequenceFacts
from volucap_gs.sequences.summary import summarise
from volucap_gs.train.from_scratch import TrainOptions

WINDOWS = [1, 3, 5, 7], [5, 7, 9], [20, 21]
SPLATS = next(moving_frames(300)).splats


def random_model(frames, cpu):
    training = WindowTraining(WindowOptions(TrainOptions(1, 300), 1, 1, 1, 1), frames, 0.75, 0, cpu, [frames[0]])
    model, rng = training.new_model(SPLATS, Box(SPLATS.means.min(0), SPLATS.means.max(0))), np.random.default_rng(0)
    state = model.state()
    for name, values in state.items():
        if name.startswith(("motion", "detail")) and name.endswith("values"):
            values += rng.normal(0, 0.05, values.shape)
    model.restore(state, 0)
    return model, training.packed(model, frames)


@pytest.fixture(scope="module")
def models(cpu):
    return [random_model(frames, cpu) for frames in WINDOWS]


@pytest.fixture
def path(models, tmp_path):
    path = tmp_path / "take.4dgs"
    write_model(path, SequenceFacts("take", 25, "10:00:00:05"), 1, WINDOWS, [blob for _, blob in models])
    return path


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for each, data in members.items():
            archive.writestr(each, change(data) if each == name else data)
    return path


def export(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_the_file_gives_what_training_saw(path, models):
    sequence = open_sequence(path)
    assert (sequence.frames, sequence.is_continuous) == ([*range(1, 10), 20, 21], True)
    for index, frame in (0, 1), (0, 3), (1, 9), (2, 21):
        with torch.no_grad():
            trained = models[index][0].splats_at(frame).to_splats()
        assert np.linalg.norm(trained.means - SPLATS.means, axis=1).mean() > 0.01
        assert_close(sequence.at(frame).splats, trained, position=2e-5, rotation=0.2, size=0.005, opacity=1e-3, sh=2e-3)


def test_overlapping_windows_let_through_as_much_light_as_one(path):
    sequence = open_sequence(path)
    earlier, later = (sequence.window(index).at(5.5) for index in (0, 1))
    both = sequence.at(5.5)
    wanted = np.concatenate(
        [0.75 * np.logaddexp(0, earlier.opacity_logits), 0.25 * np.logaddexp(0, later.opacity_logits)]
    )
    assert_allclose(np.logaddexp(0, both.splats.opacity_logits), wanted, rtol=1e-4)
    assert_array_equal(both.ids, np.concatenate([sequence.at(4).ids, sequence.at(8).ids]))
    assert len(np.unique(both.ids)) == 600


def test_export_at_100_fps_samples_between_frames_and_keeps_gaps(path, tmp_path):
    assert "4 times slower" in export(path, "--fps", 100, "--format", "ply", "--out", tmp_path / "slow")
    slow, model = open_sequence(tmp_path / "slow"), open_sequence(path)
    assert slow.frames == [*range(1, 34), *range(77, 82)]
    for number, time in (1, 1), (2, 1.25), (11, 3.5), (81, 21):
        assert_close(slow.at(number).splats, model.at(time).splats, position=1e-6)
    assert np.abs(slow.at(2).splats.means - slow.at(1).splats.means).max() > 1e-3


def test_frames_count_the_takes_own_and_timecode_and_sound_follow(path, tmp_path):
    write_counting_wav(path.with_suffix(".wav"), 1)
    export(path, "--fps", 50, "--frames", "3-6", "--out", tmp_path / "part.vgs")
    part = open_sequence(tmp_path / "part.vgs")
    assert (part.frames, part.fps, part.facts.start_timecode) == (list(range(5, 12)), 50, "10:00:00:14")
    assert part.sound.path == tmp_path / "part.wav"
    with pytest.raises(UserError, match="nothing between its frames"):
        export(tmp_path / "part.vgs", "--fps", 100, "--out", tmp_path / "again.vgs")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--fps", "1e9"], "lower it"),
        (["--fps", 0], "not a frame rate"),
        (["--fps", 5, "--frames", 3], "no frame falls"),
    ],
)
def test_a_useless_rate_is_refused(path, tmp_path, flags, message):
    with pytest.raises(UserError, match=message):
        export(path, *flags, "--out", tmp_path / "out.vgs")


def test_a_damaged_window_is_named_and_the_others_still_play(path):
    data = bytearray(path.read_bytes())
    data[-2000] ^= 1
    path.write_bytes(data)
    assert len(open_sequence(path).at(3).splats) == 300
    lines, (fault,), _ = summarise(path)
    assert "window 3 (frames 20-21)" in fault
    assert lines["Checksums"] == "right for frames 1-9"


@pytest.mark.parametrize("name", ["motion/level1.xy", "detail/level0.zt", "detail/weights", "splats/sh", "filled"])
def test_arrays_that_do_not_fit_never_reach_the_kernels(path, name):
    def shortened(blob):
        arrays = safetensors.numpy.load(blob)
        return safetensors.numpy.save(arrays | {name: arrays[name][1:]})

    with pytest.raises(UserError, match=r"window 1 .* is damaged"):
        open_sequence(rewritten(path, "windows/000000.safetensors", shortened)).at(1)


def test_a_newer_or_cut_file_and_a_time_outside_are_refused(path):
    with pytest.raises(UserError, match=r"no frame 21\.5"):
        open_sequence(path).at(21.5)
    with pytest.raises(UserError, match="version 2"):
        open_sequence(rewritten(path, "header.json", lambda text: json.dumps(json.loads(text) | {"version": 2})))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(UserError, match=r"header .* is damaged"):
        open_sequence(path)


def test_reading_needs_no_torch(path):
    script = "import sys, volucap_gs; volucap_gs.open_sequence(sys.argv[1]).at(2.5); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, path], check=True)
