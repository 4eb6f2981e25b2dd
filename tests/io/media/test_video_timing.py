"""Frames are numbered in presentation order, the same by seeking as by reading through."""

from fractions import Fraction

import av
import numpy as np
import pytest

from tests.support.videos import write_video
from volucap_gs.io.media.images import UnreadableImage
from volucap_gs.io.media.video import VideoReader, probe_video
from volucap_gs.io.media.video_timing import frame_indices, frame_rate

COUNT = 110
IMAGES = [  # tens on the left and units on the right, in steps that outlast any codec
    np.kron([[divmod(index, 10)]], np.full((3, 32, 32), 20)).transpose(1, 2, 0).astype(np.uint8, order="C") + 20
    for index in range(COUNT)
]
B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:keyint=12:scenecut=0"}


def shown(reader, index):
    tens, units = (round(np.median(half) / 20) - 1 for half in np.hsplit(reader.read(index), 2))
    return 10 * tens + units


@pytest.mark.parametrize("dropped", [(), (9, 50, 51)])
@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.avi", "libx264", B_FRAMES),
        ("a.avi", "libx264", {"bf": "0"}),
        ("a.avi", "mpeg4", {"bf": "2", "g": "12"}),
        ("a.avi", "mpeg4", {}),
        ("a.mp4", "libx264", {"x264-params": B_FRAMES["x264-params"] + ":open-gop=1"}),
        ("a.mp4", "libx264", {"bf": "0"}),
        ("a.mkv", "libx264", B_FRAMES),
        ("a.mov", "prores", {}),
    ],
)
def test_any_order_of_reading_gives_the_same_frames(tmp_path, name, codec, options, dropped):
    times = [time for time in range(COUNT) if time not in dropped]
    path = write_video(tmp_path / name, [IMAGES[time] for time in times], codec=codec, times=times, options=options)
    info = probe_video(path)
    assert (info.rate, len(info.indices)) == (25, len(times))
    if name == "a.avi" and options in (B_FRAMES, {"bf": "2", "g": "12"}) and dropped:
        times = dict(zip(info.indices, times, strict=True))  # an AVI has a gap only in the order of decoding
    else:
        assert list(info.indices) == times
        times = dict(zip(times, times, strict=True))
    order = [*np.random.default_rng(0).permutation(list(times))[:25].tolist(), *times]
    reader = VideoReader(path, info, True)
    assert [shown(reader, index) for index in order] == [times[index] for index in order]
    for index in set(range(info.length)) - set(times):
        with pytest.raises(UnreadableImage, match="dropped"):
            reader.read(index)


def test_an_avis_own_rate_wins_over_its_streams(tmp_path):
    data = bytearray(write_video(tmp_path / "a.avi", IMAGES[:12], codec="mpeg4").read_bytes())
    at = data.index(b"strh") + 32
    data[at : at + 4] = (50).to_bytes(4, "little")
    (tmp_path / "a.avi").write_bytes(data)
    reader = VideoReader(tmp_path / "a.avi", info := probe_video(tmp_path / "a.avi"), True)
    assert (info.rate, [shown(reader, index) for index in range(info.length)]) == (50, list(range(12)))


@pytest.mark.parametrize("options", [B_FRAMES, {"bf": "0"}])
def test_an_edit_list_hides_frames(tmp_path, options):
    whole = write_video(tmp_path / "whole.mp4", IMAGES[:40], options=options)
    with av.open(str(whole)) as source, av.open(str(tmp_path / "cut.mp4"), "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        for packet in (each for each in source.demux() if each.dts is not None):
            shift = int(Fraction(5, 25) / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            cut.mux(packet)
    reader = VideoReader(tmp_path / "cut.mp4", info := probe_video(tmp_path / "cut.mp4"), True)
    assert (info.length, [shown(reader, index) for index in (34, 0, 1)]) == (35, [39, 5, 6])


@pytest.mark.parametrize(
    ("count", "jitter_ms", "dropped"), [(12, 4, ()), (300, 2, ()), (300, 11, ()), (300, 4, (70, 200, 201))]
)
@pytest.mark.parametrize("seed", range(5))
def test_jitter_neither_drops_nor_shifts_a_frame(count, jitter_ms, dropped, seed):
    indices = [index for index in range(count) if index not in dropped]
    noise = np.random.default_rng(seed).uniform(-jitter_ms, jitter_ms, len(indices))
    ticks = (np.array(indices) * 1000 / 30 + noise).round().astype(int).tolist()
    assert frame_indices(ticks) == indices
    assert frame_rate(ticks, indices, Fraction(1, 1000), [Fraction(1000), Fraction(121, 4)]) == 30
