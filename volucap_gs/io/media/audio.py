"""Trims any audio file to a 24-bit WAV, keeping its sample rate and channels."""

import wave
from collections.abc import Generator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.errors import UserError

_CONTAINERS = "wav,w64,aiff,caf,flac,mp3,aac,ogg,asf,mov,matroska,avi,mxf"  # no playlists, which open other files
_SAMPLE_BYTES = 3


def _blocks(path: Path) -> Generator[tuple[int, NDArray]]:
    """The sample rate, and [samples, channels] int32. There is at least one block."""
    import av  # imported here, so that a take without audio needs no PyAV

    if not path.is_file():
        raise UserError(f"The sound file {path} does not exist: check the path.")
    has_samples = False
    try:
        options = {"format_whitelist": _CONTAINERS}
        with av.open(str(path.absolute()), container_options=options, metadata_errors="replace") as container:
            resampler = av.AudioResampler("s32")
            for stream in container.streams.audio[:1]:
                for decoded in container.decode(stream):
                    for frame in resampler.resample(decoded):
                        has_samples = True
                        yield frame.sample_rate, frame.to_ndarray().reshape(frame.samples, -1)
    except (av.FFmpegError, ValueError):
        raise UserError(f"{path} cannot be read (it is damaged or not a sound file): export it as WAV.") from None
    if not has_samples:
        raise UserError(f"{path} holds no sound: choose another file.")


def require_audio(path: Path) -> None:
    next(_blocks(path))


def is_whole_wav(path: Path) -> bool:
    with suppress(UserError), path.open("rb") as file:
        require_audio(path)
        return int.from_bytes(file.read(8)[4:], "little") <= path.stat().st_size  # the length that its header states
    return False


def write_trimmed_wav(
    source: Path, target: Path, start_seconds: float, seconds: float, pauses: tuple[float, float] = (0, 0)
) -> float:
    """Pads with silence where the source is too short, and adds the `pauses` before and after.

    Returns the seconds that the source lacks at the end.
    """
    blocks = _blocks(source)
    rate, first = next(blocks)
    channels, to_skip, to_write = first.shape[1], round(start_seconds * rate), round(seconds * rate)
    with closing(blocks), target.open("wb") as raw, wave.open(raw, "wb") as file:
        file.setparams((channels, _SAMPLE_BYTES, rate, 0, "NONE", ""))
        lead, tail = (bytes(round(pause * rate) * channels * _SAMPLE_BYTES) for pause in pauses)
        file.writeframesraw(lead)
        before = np.zeros((max(0, -to_skip), channels), np.int32)
        to_skip += len(before)
        for _, block in chain([(rate, before), (rate, first)], blocks):
            kept = block[to_skip : to_skip + to_write].astype("<i4")
            file.writeframesraw(kept.reshape(-1, 1).view(np.uint8)[:, -_SAMPLE_BYTES:].tobytes())
            to_skip, to_write = max(0, to_skip - len(block)), to_write - len(kept)
            if not to_write:
                break
        file.writeframesraw(bytes(to_write * channels * _SAMPLE_BYTES) + tail)
    return to_write / rate
