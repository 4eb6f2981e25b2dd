"""Writes H.264 and AAC into an MP4, or sound alone as MP3."""

import io
import sys
from collections.abc import Generator, Iterable
from contextlib import closing
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
from av.video.reformatter import Interpolation
from numpy.typing import NDArray

from volucap_gs.io.media.audio import require_audio

_X264 = {"crf": "16", "preset": "medium"}
_BT709, _SRGB_CURVE, _VIDEO_RANGE = 1, 13, 1  # as H.273 and FFmpeg number them
_SAMPLE_RATE, _AUDIO_BIT_RATE, _MP3_BIT_RATE = 48_000, 192_000, 128_000
_INTERPOLATION = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INP


def is_widely_playable(size: tuple[int, int]) -> bool:
    """4:2:0 chroma subsampling needs even sides. An odd size needs 4:4:4, which fewer players support."""
    return not (size[0] % 2 or size[1] % 2)


def exact_rate(fps: float) -> Fraction:
    """29.97 is 30000/1001."""
    ntsc = Fraction(round(fps) * 1000, 1001)
    return ntsc if abs(fps - ntsc) < 1e-4 * fps else Fraction(fps).limit_denominator(1000)


def _audio_frames(path: Path, plays: int, seconds: Fraction) -> Generator[av.AudioFrame]:
    """Resampled to stereo, and trimmed to `seconds`."""
    resampler, done = av.AudioResampler("fltp", "stereo", _SAMPLE_RATE), 0
    for decoded in chain(_decoded(path, plays), [None]):
        for frame in resampler.resample(decoded):
            samples = frame.to_ndarray()[:, : round(seconds * _SAMPLE_RATE) - done].copy()
            if not samples.size:
                return
            cut = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
            cut.sample_rate, cut.pts, cut.time_base = _SAMPLE_RATE, done, Fraction(1, _SAMPLE_RATE)
            done += cut.samples
            yield cut


def _decoded(path: Path, plays: int) -> Generator[av.AudioFrame]:
    for _ in range(plays):
        with av.open(str(path.absolute())) as container:
            for frame in container.decode(audio=0):
                frame.pts = None
                yield frame


def write_mp4(
    path: Path,
    images: Iterable[NDArray],
    size: tuple[int, int],
    count: int,
    fps: float,
    wav: Path | None = None,
    plays: int = 1,
) -> None:
    """`count` images of [H, W, 3] uint8 sRGB. `wav` starts with the first, and is played `plays` times."""
    rate = exact_rate(fps)
    with av.open(str(path.absolute()), "w", "mp4", container_options={"movflags": "+faststart"}) as container:
        video = container.add_stream("libx264", rate, _X264)
        video.width, video.height = size
        video.pix_fmt = "yuv420p" if is_widely_playable(size) else "yuv444p"
        # Without these tags each player guesses, and the colours differ from one to the next.
        tags = video.codec_context
        tags.colorspace, tags.color_primaries, tags.color_trc = _BT709, _BT709, _SRGB_CURVE
        tags.color_range = _VIDEO_RANGE
        audio = container.add_stream("aac", _SAMPLE_RATE, layout="stereo", bit_rate=_AUDIO_BIT_RATE) if wav else None
        with closing(_audio_frames(wav or path, plays if wav else 0, count / rate)) as blocks:
            samples = 0
            for index, image in enumerate(images):
                frame = av.VideoFrame.from_ndarray(image, "rgb24").reformat(
                    format=video.pix_fmt,
                    dst_colorspace="ITU709",
                    dst_color_range=_VIDEO_RANGE,
                    interpolation=_INTERPOLATION,
                )
                frame.pts, frame.time_base = index, 1 / rate
                container.mux(video.encode(frame))
                while audio and samples < (index + 1) / rate * _SAMPLE_RATE and (block := next(blocks, None)):
                    samples += block.samples
                    container.mux(audio.encode(block))
        container.mux(video.encode())
        if audio:
            container.mux(audio.encode())


def mp3_of(wav: Path) -> bytes:
    """For web pages: every browser plays MP3, and its header states the encoder's delay, so it stays in sync."""
    require_audio(wav)
    with av.open(data := io.BytesIO(), "w", "mp3") as container:
        audio = container.add_stream("libmp3lame", _SAMPLE_RATE, layout="stereo", bit_rate=_MP3_BIT_RATE)
        assert isinstance(audio, av.AudioStream)
        for frame in chain(_audio_frames(wav, 1, Fraction(sys.maxsize)), [None]):
            container.mux(audio.encode(frame))
    return data.getvalue()
