"""Video files, as their stored pixels. A frame is found by its time, so a dropped one shifts no other."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from numpy.typing import NDArray

from volucap_gs.io.media.images import UnreadableImage, check_image_size

if TYPE_CHECKING:  # a take of images needs no PyAV
    from av import VideoFrame
    from av.container import InputContainer

VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".mkv", ".avi", ".m4v", ".mxf", ".webm"})
_CONTAINERS = "mov,matroska,avi,mxf"  # no playlists: they open other files
_MAX_DECODE_AHEAD = 30  # frames; seeking is faster beyond this


@dataclass(frozen=True)
class VideoInfo:
    width: int
    height: int
    rate: Fraction
    length: int  # in frames
    timecode: str | None


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.name.startswith(".")


def _damaged(path: Path) -> UnreadableImage:
    return UnreadableImage(f"{path} cannot be read (it is damaged, cut short or not a video): copy or export it again.")


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise _damaged(path) from error


def _open(path: Path) -> InputContainer:
    import av

    options = {"format_whitelist": _CONTAINERS}
    # A tag that is not UTF-8 must not make the frames unreadable.
    return av.open(str(path.absolute()), container_options=options, metadata_errors="replace")


def probe_video(path: Path) -> VideoInfo:
    """Reads only the header, unless that states no duration."""
    with _reporting_damage(path), _open(path) as container:
        stream = next(iter(container.streams.video), None)
        if stream is None or stream.codec_context is None or not stream.time_base:
            raise _damaged(path)
        check_image_size(path, stream.width, stream.height)
        # Dropped frames lower the average rate, and timestamp jitter can make FFmpeg's guess a multiple.
        guess, average = stream.guessed_rate, stream.average_rate
        rate = guess if guess and (not average or guess < 1.5 * average) else average
        if not rate:
            raise _damaged(path)
        if stream.duration:
            seconds = stream.duration * stream.time_base
        else:  # the container's own duration may be that of a longer sound track
            times = [packet.pts for packet in container.demux(stream) if packet.pts is not None]
            seconds = (max(times) - min(times)) * stream.time_base + 1 / rate if times else Fraction()
        if not (length := round(seconds * rate)):
            raise _damaged(path)
        tags = [stream.metadata, container.metadata, *(each.metadata for each in container.streams)]
        timecodes = (value for each in tags for key, value in each.items() if key.lower() == "timecode")
        return VideoInfo(stream.width, stream.height, rate, length, next(timecodes, None))


class VideoReader:
    """Reads frames in any order. Ascending order is fastest, if the reader `stays_open`."""

    def __init__(self, path: Path, info: VideoInfo, stays_open: bool) -> None:
        self.info = info
        self._path, self._stays_open = path, stays_open
        self._lock = Lock()
        self._container: InputContainer | None = None
        self._frames: Iterator[tuple[int, VideoFrame]] = iter(())
        self._last: tuple[int, VideoFrame] | None = None

    def read(self, index: int) -> NDArray:
        """[H, W, 3] uint8 RGB."""
        import av

        with self._lock, _reporting_damage(self._path):
            try:
                return self._frame_at(index).to_ndarray(format="rgb24")
            except av.FFmpegError:
                self._close()
                raise
            finally:
                if not self._stays_open:
                    self._close()

    def _close(self) -> None:
        container, self._container, self._frames, self._last = self._container, None, iter(()), None
        if container:
            container.close()

    def _frame_at(self, index: int) -> VideoFrame:
        if self._last is None or not 0 <= index - self._last[0] <= _MAX_DECODE_AHEAD:
            self._seek(index)
        while self._last and self._last[0] < index:
            self._last = next(self._frames, None)
        if self._last is None or self._last[0] != index or self._last[1].is_corrupt:
            raise UnreadableImage(f"{self._path} has no whole frame {index + 1}: it was dropped, or the file is cut.")
        return self._last[1]

    def _seek(self, index: int) -> None:
        container = self._container = self._container or _open(self._path)
        stream = container.streams.video[0]
        assert stream.time_base
        start, ticks = stream.start_time or 0, 1 / (self.info.rate * stream.time_base)
        # With B-frames, the key frame that a seek finds can have a later timestamp than the wanted frame.
        for earlier in (index, max(0, index - _MAX_DECODE_AHEAD), 0):
            container.seek(start + int(earlier * ticks), stream=stream)
            timed = (frame for frame in container.decode(stream) if frame.pts is not None)
            self._frames = ((round(((frame.pts or 0) - start) / ticks), frame) for frame in timed)
            self._last = next(self._frames, None)
            if self._last and self._last[0] <= index:
                return
