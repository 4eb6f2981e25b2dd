from fractions import Fraction

import numpy as np
import pytest

from tests.io.takes.test_folder import make_take
from tests.support.videos import write_video
from volucap_gs.core.errors import UserError
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.io.media.video import VideoReader, probe_video
from volucap_gs.io.takes.folder import open_take
from volucap_gs.io.takes.options import TakeOptions, TakeSources
from volucap_gs.scene.take import ImageFiles


def greys(count):
    return [np.full((30, 40, 3), 10 + 5 * index, np.uint8) for index in range(count)]


def index_shown(reader, index):
    return round((reader.read(index).mean() - 9.5) / 5)


@pytest.mark.parametrize("stays_open", [True, False])
@pytest.mark.parametrize(
    ("name", "codec"), [("ü.mp4", "libx264"), ("a.mkv", "libx264"), ("a.mov", "prores"), ("a.avi", "mpeg4")]
)
def test_frames_come_in_any_order(tmp_path, name, codec, stays_open):
    path = write_video(tmp_path / name, greys(45), Fraction(30000, 1001), codec)
    facts = probe_video(path)
    assert (facts.width, facts.height, facts.length) == (40, 30, 45)
    assert float(facts.rate) == pytest.approx(29.97, abs=0.01)
    order = [0, 1, 1, 2, 44, 43, 25, 24, 23, 11, 12, 13, 0]
    reader = VideoReader(path, facts, stays_open)
    assert [index_shown(reader, index) for index in order] == order


def test_a_dropped_frame_is_named_and_shifts_no_other(tmp_path):
    times = [time for time in range(20) if time != 7]
    path = write_video(tmp_path / "a.mp4", [greys(20)[time] for time in times], times=times)
    reader = VideoReader(path, probe_video(path), True)
    with pytest.raises(UnreadableImage, match="no whole frame 8"):
        reader.read(7)
    assert [index_shown(reader, time) for time in times] == times


def test_colours_follow_the_videos_own_matrix(tmp_path):
    path = write_video(tmp_path / "a.mp4", [np.full((32, 32, 3), (40, 200, 60), np.uint8)], colours="ITU709")
    assert VideoReader(path, probe_video(path), False).read(0)[16, 16].tolist() == pytest.approx([40, 200, 60], abs=4)


def test_a_playlist_is_not_a_video(tmp_path):
    write_video(tmp_path / "real.mp4", greys(3))
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    with pytest.raises(UnreadableImage, match="not a video"):
        probe_video(tmp_path / "a.mp4")


@pytest.mark.parametrize("where", ["{}.mp4", "videos/{}.MOV", "{}/clip.mp4"])
def test_a_take_of_videos(tmp_path, where):
    make_take(tmp_path, frames=())
    for name in "ab":
        write_video(tmp_path / where.format(name), greys(4), 50, timecode="10:00:00:05")
    take = open_take(tmp_path, TakeOptions(shared=TakeSources(fps=30)))
    assert (take.frames, take.fps, take.start_timecode) == ([1, 2, 3, 4], 50, "10:00:00:05")
    assert take.warnings == ("The videos state no colour matrix, so BT.601 is assumed; --colour-matrix sets it.",)
    assert take.shots[1]["b"] == ImageFiles(tmp_path / where.format("b"), video_index=0)
    assert open_take(tmp_path, TakeOptions(TakeSources(fps=24))).fps == 24


def test_videos_that_do_not_belong_are_named(tmp_path):
    make_take(tmp_path, labels="ABCDEF", frames=())
    for name, length, rate in zip("ABCDE", (5, 5, 3, 5, 5), (25, 25, 25, 30, 25), strict=True):
        write_video(tmp_path / f"{name}.mov", greys(length), rate, timecode=f"01:00:00:0{int(name == 'E')}")
    (tmp_path / "F.mov").write_bytes((tmp_path / "A.mov").read_bytes()[:300])
    take = open_take(tmp_path)
    assert ("".join(take.shots[3]), "".join(take.shots[5])) == ("ABCE", "ABE")
    expected = "F is left out", "another rate than 25 fps: D", "frames 4-5, with no image: C", "E by -1", "matrix"
    assert [part in warning for part, warning in zip(expected, take.warnings, strict=True)] == [True] * 5


def test_two_videos_of_one_camera_are_refused(tmp_path):
    make_take(tmp_path, frames=())
    for name in "A.mp4", "A.mov", "B.mp4":
        write_video(tmp_path / name, greys(2))
    with pytest.raises(UserError, match="both A's video"):
        open_take(tmp_path)
