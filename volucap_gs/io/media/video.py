"""Video files. Frames are numbered in presentation order, and a dropped one shifts no other."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.core.choices import ColourMatrix
from volucap_gs.io.media.colour import BT2020, HLG, LUMA_WEIGHTS, PQ, rgb_from_planes, srgb_from_video
from volucap_gs.io.media.images import UnreadableImage, check_image_size
from volucap_gs.io.media.video_timing import frame_indices, frame_rate

if TYPE_CHECKING:  # a take of images needs no PyAV
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".mkv", ".avi", ".m4v", ".mxf", ".webm"})
_CONTAINERS = "mov,matroska,avi,mxf"  # no playlists: they open other files
_MAX_DECODE_AHEAD = 30  # frames; seeking is faster beyond this
_EXIF_OF_ROTATION = {90: 8, 180: 3, 270: 6}  # degrees anticlockwise
_MATRIX_CODES, _UNSPECIFIED = {ColourMatrix.BT709: 1, ColourMatrix.BT601: 5}, 2  # as in ITU-T H.273
_FULL_RANGE = 2
_MAX_SD_SIDE = 1024
_BT601_CODECS = "mjpeg", "mpeg4"  # whatever their size


@dataclass(frozen=True)
class VideoInfo:
    width: int
    height: int
    rate: Fraction
    ticks: tuple[int, ...]  # each stored frame's time, rising
    indices: tuple[int, ...]  # and its place in the video, from 0
    timecode: str | None
    orientation: int  # its rotation flag, as EXIF has it
    transfer: int
    assumed_matrix: ColourMatrix | None  # none if it states one
    has_alpha: bool
    is_reordered: bool  # an AVI with B-frames

    @property
    def length(self) -> int:
        """In frames, with those that were dropped."""
        return self.indices[-1] + 1

    @cached_property
    def index_at(self) -> dict[int, int]:
        return dict(zip(self.ticks, self.indices, strict=True))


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


def _open(path: Path, **codec_options: str) -> InputContainer:
    import av

    options = {"format_whitelist": _CONTAINERS}
    # A tag that is not UTF-8 must not make the frames unreadable.
    return av.open(str(path.absolute()), options=codec_options, container_options=options, metadata_errors="replace")


def _reopen(path: Path) -> InputContainer:
    """FFmpeg would otherwise decode some frames to describe the stream. The option ends with that."""
    return _open(path, skip_frame="all")


def _is_avi(container: InputContainer) -> bool:
    """An AVI stores only the order of decoding. FFmpeg makes up presentation times, and often wrongly."""
    return container.format.name == "avi"


def _frame_ticks(path: Path, container: InputContainer, stream: VideoStream) -> list[int]:
    """From the index if that has them all, since reading every packet takes as long as copying the file."""
    entries = stream.index_entries
    has_times = _is_avi(container) or ("mov" in container.format.name and not stream.codec_context.has_b_frames)
    if has_times and len(entries) >= stream.frames > 0:
        return sorted({entry.timestamp for entry in entries if entry.size and not entry.is_discard})
    with _reopen(path) as again:
        packets = (packet for packet in again.demux(video=0) if packet.size and not packet.is_discard)
        times = (packet.dts if _is_avi(container) or packet.pts is None else packet.pts for packet in packets)
        return sorted({time for time in times if time is not None})


def _decoded(container: InputContainer, first_only: bool = False) -> Iterator[VideoFrame]:
    """Each frame's `pts` is its packet's tick. `first_only` drains the decoder at once, which spares decoding more."""
    import av

    stream = container.streams.video[0]
    codec = stream.codec_context
    if (
        codec.name in ("vp8", "vp9")
        and {key.lower(): value for key, value in stream.metadata.items()}.get("alpha_mode") == "1"
    ):
        codec = av.CodecContext.create("libvpx-vp9" if codec.name == "vp9" else "libvpx", "r")  # FFmpeg's own drops it
    for packet in container.demux(stream):
        if packet.size and (_is_avi(container) or packet.pts is None):
            packet.pts = packet.dts
        yield from codec.decode(packet)
        if first_only and packet.size and not packet.is_discard:
            yield from codec.decode(None)


def probe_video(path: Path) -> VideoInfo:
    try:
        status = path.stat()
    except OSError:
        raise _damaged(path) from None
    return _probe(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(1024)
def _probe(path: Path, *stamp: int) -> VideoInfo:
    with _reporting_damage(path), _open(path) as container:
        stream = next(iter(container.streams.video), None)
        if stream is None or stream.codec_context is None or not stream.time_base:
            raise _damaged(path)
        check_image_size(path, stream.width, stream.height)
        first = next(_decoded(container, first_only=True), None)
        ticks = _frame_ticks(path, container, stream)
        indices = frame_indices(ticks)
        stated = (
            (stream.average_rate, stream.guessed_rate)
            if _is_avi(container)
            else (stream.guessed_rate, stream.average_rate)
        )
        rate = frame_rate(ticks, indices, stream.time_base, filter(None, stated))
        tags = [stream.metadata, container.metadata, *(each.metadata for each in container.streams)]
        timecodes = (value for each in tags for key, value in each.items() if key.lower() == "timecode")
        timecode, codec = next(timecodes, None), stream.codec_context.name
        is_reordered = _is_avi(container) and stream.codec_context.has_b_frames
        if not (rate and ticks and first):
            raise _damaged(path)
    is_sd = max(first.width, first.height) <= _MAX_SD_SIDE or codec in _BT601_CODECS
    is_unstated = first.colorspace == _UNSPECIFIED and not first.format.is_rgb
    return VideoInfo(
        width=first.width,
        height=first.height,
        rate=rate,
        ticks=tuple(ticks),
        indices=tuple(indices),
        timecode=timecode,
        orientation=_EXIF_OF_ROTATION.get(first.rotation % 360, 1),
        transfer=first.color_trc,
        assumed_matrix=(ColourMatrix.BT601 if is_sd else ColourMatrix.BT709) if is_unstated else None,
        has_alpha=any(component.is_alpha for component in first.format.components),
        is_reordered=is_reordered,
    )


class VideoReader:
    """Reads frames in any order. Ascending order is fastest, if the reader `stays_open`."""

    def __init__(self, path: Path, info: VideoInfo, stays_open: bool) -> None:
        from av.video.reformatter import VideoReformatter

        self.info = info
        self._path, self._stays_open = path, stays_open
        self._lock, self._reformatter = Lock(), VideoReformatter()
        self._container: InputContainer | None = None
        self._frames: Iterator[tuple[int, VideoFrame]] = iter(())
        self._last: tuple[int, VideoFrame] | None = None
        self._reordered: dict[int, int] = {}  # an AVI with B-frames: indices by tick, as far as it has been decoded

    def read(self, index: int, matrix: ColourMatrix | None = None) -> NDArray:
        """[H, W, 3] uint8 sRGB. `matrix` is for a video that states none."""
        assumed = self.info.assumed_matrix
        return self._converted(index, partial(self._rgb, matrix=_MATRIX_CODES[matrix or assumed] if assumed else None))

    def _rgb(self, frame: VideoFrame, matrix: int | None) -> NDArray:
        is_wide, matrix = frame.color_trc in (HLG, PQ) or frame.color_primaries == BT2020, matrix or frame.colorspace
        if not is_wide and matrix in LUMA_WEIGHTS and re.fullmatch(r"yuv[ja]?4\d\dp", frame.format.name):
            planes = [
                np.frombuffer(cast(bytes, each), np.uint8).reshape(each.height, -1)[:, : each.width]
                for each in frame.planes[:3]
            ]
            return rgb_from_planes(planes, matrix, frame.color_range == _FULL_RANGE or "yuvj" in frame.format.name)
        if frame.format.is_rgb and not is_wide:
            return frame.to_ndarray(format="rgb24")
        stated = {"src_colorspace": matrix, "src_color_range": frame.color_range, "threads": 1}
        codes = self._reformatter.reformat(frame, format="rgb48le", **stated).to_ndarray()
        return (
            srgb_from_video(codes, frame.color_trc, frame.color_primaries)
            if is_wide
            else cv2.convertScaleAbs(codes, alpha=1 / 257)
        )

    def read_alpha(self, index: int) -> NDArray:
        """[H, W] uint8."""
        return self._converted(index, lambda frame: frame.to_ndarray(format="rgba")[..., 3].copy())

    def _converted(self, index: int, convert: Callable[[VideoFrame], NDArray]) -> NDArray:
        import av

        with self._lock, _reporting_damage(self._path):
            try:
                return convert(self._frame_at(index))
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

    def _numbered(self, container: InputContainer, is_reordered: bool) -> Iterator[tuple[int, VideoFrame]]:
        known = self._reordered if is_reordered else self.info.index_at
        for frame in _decoded(container):
            if is_reordered and frame.pts is not None and len(known) < len(self.info.indices):
                known.setdefault(frame.pts, self.info.indices[len(known)])
            if frame.pts in known:
                yield known[frame.pts], frame

    def _seek(self, index: int) -> None:
        info, is_reordered = self.info, self.info.is_reordered
        # Only decoding tells such a frame's place, so a seek stays within what has been decoded.
        at = min(bisect_left(info.indices, index), len(self._reordered if is_reordered else info.ticks) - 1)
        # With B-frames, the key frame that a seek finds can come after the wanted frame.
        for earlier in (at - _MAX_DECODE_AHEAD * is_reordered, at - _MAX_DECODE_AHEAD):
            if earlier > 0:
                container = self._container = self._container or _reopen(self._path)
                container.seek(info.ticks[earlier], stream=container.streams.video[0])
                self._frames = self._numbered(container, is_reordered)
                self._last = next(self._frames, None)
                if self._last and self._last[0] <= index:
                    return
        self._close()
        self._container = _reopen(self._path)
        self._frames = self._numbered(self._container, is_reordered)
        self._last = next(self._frames, None)
