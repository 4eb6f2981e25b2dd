import wave
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from typer.testing import CliRunner

from tests.support.figures import BLUE, GREEN, RED, balls, figure, figure_frames, place_of, shown_frame, write_run_of
from tests.support.stored_runs import write_run
from tests.support.takes import contents
from volucap_gs import UserError
from volucap_gs.cli.view import app
from volucap_gs.edits.options import Edit
from volucap_gs.geometry.transforms import rigid
from volucap_gs.io.splats.ply import write_ply
from volucap_gs.scene.sequence import SequenceFacts, SplatSequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats
from volucap_gs.scene.viewpoint import Upright
from volucap_gs.sequences.with_rig import SequenceWithRig
from volucap_gs.video.options import VideoOptions
from volucap_gs.video.renderer import render_video

LEVEL = "--degrees", 0, "--elevation", 0


def render(source, out, *flags, size="96x128"):
    words = ["render", source, "--out", out, "--device", "cpu", *(["--size", size] if size else []), *flags]
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def images_in(out):
    if out.suffix != ".mp4":
        return [np.asarray(Image.open(path)) for path in (sorted(out.iterdir()) if out.is_dir() else [out])]
    with av.open(out) as movie:
        return [frame.to_ndarray(format="rgb24") for frame in movie.decode(video=0)]


def frames_in(out):
    return [round(shown_frame(image)) for image in images_in(out)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its take has gone."""
    return write_run(tmp_path_factory.mktemp("runs") / "run", figure_frames()).path


def test_a_video_is_upright_h264_in_true_colours(run, tmp_path):
    render(run, tmp_path / "take.mp4", *LEVEL, "--background", "00b1f0")
    with av.open(tmp_path / "take.mp4") as movie:
        (video,) = movie.streams
        assert (video.codec.name, video.format.name, video.average_rate) == ("h264", "yuv420p", 25)
        assert (video.codec_context.colorspace, video.codec_context.color_range) == (1, 1)
        luma, blue, red = (np.frombuffer(plane, np.uint8)[0] for plane in next(movie.decode(video)).planes)
    assert_allclose([luma, blue, red], [140, 173, 48], atol=1)  # BT.709 at video levels
    assert frames_in(tmp_path / "take.mp4") == [1, 2, 3, 4]
    first = images_in(tmp_path / "take.mp4")[0]
    head, hand, feet = (place_of(first, colour) for colour in (RED, GREEN, BLUE))
    assert head[1] < 15 and feet[1] > 113 and hand[0] > head[0] + 20


def test_an_odd_size_is_kept_with_a_warning_and_2997_is_exact(run, tmp_path):
    assert "4:4:4" in render(run, tmp_path / "odd.mp4", "--fps", "29,97", size="97 X 129")
    assert [image.shape for image in images_in(tmp_path / "odd.mp4")] == [(129, 97, 3)] * 5
    with av.open(tmp_path / "odd.mp4") as movie:
        assert movie.streams.video[0].average_rate == Fraction(30000, 1001)


def test_pngs_have_straight_alpha_and_the_frames_numbers(run, tmp_path):
    render(run, tmp_path / "rgba", "--frames", "2-3", *LEVEL)
    render(run, tmp_path / "white.png", "--frames", "2", *LEVEL, "--background", "white")
    assert [path.name for path in sorted((tmp_path / "rgba").iterdir())] == ["REC001_000002.png", "REC001_000003.png"]
    rgba, (white,) = images_in(tmp_path / "rgba")[0] / 255, images_in(tmp_path / "white.png")
    assert rgba[0, 0, 3] == 0 and rgba[..., 3].max() > 0.95
    assert_allclose(255 * (rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:]), white, atol=1.5)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--speed", "0,5"], [1, 1, 2, 2, 3, 3, 4, 4]),
        (["--fps", "12.5"], [1, 3]),
        (["--frames", "1,3-4"], [1, 1, 3, 4]),
        (["--seconds", "0.24"], [1, 2, 3, 4, 4, 4]),
        (["--seconds", "0.24", "--loop"], [1, 2, 3, 4, 1, 2]),
        (["--seconds", "0.12", "--freeze", "3"], [3, 3, 3]),
    ],
)
def test_time_moves_as_asked(run, tmp_path, flags, expected):
    render(run, tmp_path / "out", *LEVEL, *flags)
    assert frames_in(tmp_path / "out") == expected


def test_plain_plys_are_taken_to_have_the_rate_that_is_asked_for(tmp_path):
    for frame in figure_frames():
        write_ply(tmp_path / f"a{frame.number}.ply", frame.splats)
    render(tmp_path, tmp_path / "out", "--from-axes", "y-up", "--fps", 60, *LEVEL)
    assert frames_in(tmp_path / "out") == [1, 2, 3, 4]


def test_a_continuous_sequence_is_sampled_between_its_frames(tmp_path):
    class Smooth(SplatSequence):
        facts, frames, sh_degree, is_continuous = SequenceFacts("../a/b"), (1, 2), 1, True

        def at(self, frame):
            return SplatFrame(int(frame), figure(frame))

    options = VideoOptions(out=tmp_path / "out", size="192x256", fps=50, degrees=0, elevation=0, device="cpu")
    render_video(SequenceWithRig(Smooth(), tmp_path), Edit(), options, lambda event: None)
    assert_allclose([shown_frame(each) for each in images_in(tmp_path / "out")], [1, 1.5, 2, 2], atol=0.06)


def test_frozen_time_orbits_once_and_keeps_the_figure_in_view(run, tmp_path):
    render(run, tmp_path / "out", "--freeze", 2, "--fps", 0.8, size="40x128")
    across = [place_of(each, GREEN)[0] - place_of(each, RED)[0] for each in images_in(tmp_path / "out")]
    assert len(across) == 4 and across[0] > 20 > -20 > across[2] and np.abs(across[1::2]).max() < 3


def test_a_path_steers_the_camera_and_time(run, tmp_path):
    keys = (
        "seconds=0\nposition=[0,1,5]\nlook_at=[0,1,0]\nframe=4",
        "seconds=0.08\nframe=2",
        "seconds=0.16\nposition=[0,1,-5]\nframe=2",
    )
    (tmp_path / "path.toml").write_text("".join(f"[[key]]\n{key}\n" for key in keys))
    render(run, tmp_path / "out", "--path", tmp_path / "path.toml")
    assert frames_in(tmp_path / "out") == [4, 3, 2, 2, 2]
    focal, images = 64 / np.tan(np.radians(15)), images_in(tmp_path / "out")
    assert_allclose(place_of(images[0], RED), [48, 64 - focal * 0.7 / 5], atol=0.5)
    assert_allclose(place_of(images[-1], GREEN)[0], 48 - focal * 0.4 / 5, atol=0.5)


def test_a_rig_camera_sees_the_splats_where_its_mask_has_the_subject(small_take, small_frame, tmp_path):
    points = small_frame.points.positions
    splats = balls(points, np.ones_like(points), 0.008)
    run = write_run_of(small_take, tmp_path / "run", [SplatFrame(1, splats, np.arange(len(points)))])
    render(run, tmp_path / "cam.png", "--camera", "3", "--as-shot", size=None)
    drawn = images_in(tmp_path / "cam.png")[0][..., 3] > 127
    mask = np.asarray(Image.open(min((small_take / "masks" / "CAM03").iterdir())).convert("L")) > 127
    assert (drawn & mask).sum() / mask.sum() > 0.9 and (drawn & mask).sum() / drawn.sum() > 0.6
    render(run, tmp_path / "small", "--camera", "cam03", size="80")
    assert [max(image.shape) for image in images_in(tmp_path / "small")] == [80]
    with pytest.raises(UserError, match="would mix with the input"):
        render(run, small_take / "frames" / "CAM03")


@pytest.mark.parametrize("roll", [0, 1, 2, 3])
def test_a_camera_on_its_side_is_rotated_upright_as_its_image_would_be(small_frame, roll):
    camera = Upright.of(small_frame.views[0].camera).camera
    turn = np.linalg.matrix_power(np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]), roll)
    rolled = replace(camera, cam_from_world=rigid(turn, np.zeros(3)) @ camera.cam_from_world)
    upright, lens = Upright.of(rolled), rolled.lens
    assert_allclose(upright.camera.rotation, camera.rotation, atol=1e-12)
    point = rolled.centre + np.append(lens.unproject(np.array([5.5, 9.5])), 1) @ rolled.rotation
    image = np.zeros((lens.height, lens.width))
    image[9, 5] = 1
    expected = np.argwhere(np.rot90(image, upright.turns))[:, ::-1] + 0.5
    assert_allclose(upright.camera.project(point[None])[0], expected)


def sound_of(path):
    with av.open(path) as movie:
        if not movie.streams.audio:
            return None
        return np.concatenate([frame.to_ndarray() for frame in movie.decode(audio=0)], 1)


@pytest.mark.parametrize("channels", [1, 4])
def test_the_sound_stays_in_step_with_trimmed_and_looped_frames(tmp_path, channels):
    folder = write_run(tmp_path / "run", figure_frames())
    times = np.arange(7056) / 44100
    beep = 20000 * np.sin(2 * np.pi * 1000 * times) * (times // 0.04 == 2)  # during frame 3
    with wave.open(str(tmp_path / "plys.wav"), "wb") as file:
        file.setparams((channels, 2, 44100, 0, "NONE", ""))
        file.writeframes(beep.repeat(channels).astype("<i2").tobytes())
    plys = folder.ply_folder.rename(tmp_path / "plys")
    render(plys, tmp_path / "a.mp4", "--frames", "2-4", "--seconds", 0.24, "--loop")
    sound = sound_of(tmp_path / "a.mp4")
    assert_array_equal(sound[0, : 6 * 1920].reshape(6, -1).std(1) > 0.15, [0, 1, 0, 0, 1, 0])
    assert 0 <= sound.shape[1] - 6 * 1920 < 1024
    assert "left out" in render(plys, tmp_path / "b.mp4", "--speed", 2) and sound_of(tmp_path / "b.mp4") is None


def test_a_burn_in_counts_frames_and_leaves_the_rest_alone(run, tmp_path):
    render(run, tmp_path / "plain", *LEVEL, "--crop", "-1,1.5,-1,1,2,1", size="320x200")
    render(run, tmp_path / "burnt", *LEVEL, "--crop", "-1,1.5,-1,1,2,1", "--burn-in", size="320x200")
    plain, (first, second, *_) = images_in(tmp_path / "plain")[0], images_in(tmp_path / "burnt")
    assert place_of(plain, BLUE) is None and not plain[180:, :60].any()
    assert_array_equal(first[:180], plain[:180])
    assert first[180:, :60].any() and (first != second)[180:, 160:].any() and (first == second)[:, :160].all()


def test_an_empty_frame_and_a_far_stray_splat_spoil_nothing(tmp_path):
    crowd = Splats.joined(*[figure(1)] * 200, balls([[1e7, 0, 0]], [RED], 0.01))
    (tmp_path / "plys").mkdir()
    for number, splats in enumerate([Splats.empty(1), crowd]):
        write_ply(tmp_path / "plys" / f"a{number}.ply", splats)
    render(tmp_path / "plys", tmp_path / "out", "--from-axes", "y-up", *LEVEL)
    empty, full = images_in(tmp_path / "out")
    assert not empty.any() and place_of(full, BLUE)[1] - place_of(full, RED)[1] > 90


def test_nothing_is_replaced_unasked_and_no_stale_image_is_left(run, tmp_path):
    render(run, tmp_path / "out")
    (tmp_path / "out" / "notes.png").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(UserError, match="add --overwrite"):
        render(run, tmp_path / "out", "--frames", "1-2")
    with pytest.raises(UserError, match="leave no splats"):
        render(run, tmp_path / "out", "--crop", "5,5,5,6,6,6", "--overwrite")
    assert contents(tmp_path) == before
    render(run, tmp_path / "out", "--frames", "1-2", "--overwrite")
    assert list(contents(tmp_path / "out")) == ["REC001_000001.png", "REC001_000002.png", "notes.png"]


@pytest.mark.parametrize(
    ("out", "flags", "complaint"),
    [
        ("a.mov", [], "neither an .mp4"),
        ("a/%04d.png", [], "give a folder"),
        ("a.png", ["--frames", "1-3"], "one image only"),
        ("a.mp4", ["--size", "big"], "--size big is not usable"),
        ("a.mp4", ["--size", "0x100"], "16 to 16384"),
        ("a.mp4", ["--speed", "0"], "--speed 0"),
        ("a.mp4", ["--seconds", "nan"], "--seconds nan"),
        ("a.mp4", ["--freeze", "2.5"], "choose from 1-4"),
        ("a.mp4", ["--freeze", "0"], "choose from 1-4"),
        ("a.mp4", ["--background", "300,0,0"], "not a colour"),
        ("a.mp4", ["--background", "transparent"], "RGBA PNGs"),
        ("a.mp4", ["--camera", "CAM01"], "no longer readable"),
        ("a.mp4", ["--camera", "CAM01", "--angle", "0"], "do not go together"),
        ("a.mp4", ["--audio", "none.wav"], "does not exist"),
        ("a.mp4", ["--path", "none.toml"], "not a file"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(run, tmp_path, out, flags, complaint):
    with pytest.raises(UserError, match=complaint):
        render(run, tmp_path / out, *flags)
    assert not list(tmp_path.iterdir())
