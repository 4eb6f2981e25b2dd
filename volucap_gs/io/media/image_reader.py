"""Reads a view's pixels, from an image file or from a frame of a video."""

import math
from pathlib import Path
from threading import Lock, local

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.io.media.images import image_size, read_colour
from volucap_gs.io.media.video import VideoReader, probe_video
from volucap_gs.scene.take import ImageFiles

MAX_OPEN_VIDEO_PIXELS = 120_000_000  # a decoder buffers several frames; further videos are reopened for each read


def jpeg_reduction(ratio: float) -> int:
    """A JPEG decodes faster at a half, quarter or eighth; 2% short of the wanted size is not worth a full decode."""
    return min(8, 2 ** max(0, int(math.log2(1.02 * ratio))))


class ImageReader:
    def __init__(self) -> None:
        self._videos: dict[Path, VideoReader] = {}
        self._video_pixels = 0
        self._lock = Lock()
        self._thread = local()

    def _video(self, path: Path) -> VideoReader:
        with self._lock:
            if path not in self._videos:
                info = probe_video(path)
                self._video_pixels += info.width * info.height
                self._videos[path] = VideoReader(path, info, self._video_pixels <= MAX_OPEN_VIDEO_PIXELS)
            return self._videos[path]

    def size(self, files: ImageFiles) -> tuple[int, int]:
        if files.video_index is None:
            return image_size(files.image)
        info = self._video(files.image).info
        return info.width, info.height

    def colour(self, files: ImageFiles, shrink: int = 1) -> NDArray:
        """As `read_colour`: only a JPEG comes back smaller."""
        if files.video_index is None:
            return read_colour(files.image, shrink)
        return self._video(files.image).read(files.video_index)

    def colour_in_buffer(self, files: ImageFiles, shrink: int, rows: int) -> NDArray:
        """As `colour`, but may stop after `rows` stored rows. This thread's next call overwrites the result."""
        if files.video_index is not None:
            return self.colour(files)
        size = 3 * math.prod(-(-side // shrink) for side in self.size(files))
        if len(getattr(self._thread, "buffer", ())) < size:  # allocating costs a sixth of a decode
            self._thread.buffer = np.empty(size, np.uint8)
        return read_colour(files.image, shrink, rows, self._thread.buffer)

    def resized(self, files: ImageFiles, size: tuple[int, int]) -> NDArray:
        """The whole image, resized to this width and height."""
        width, height = self.size(files)
        shrink = jpeg_reduction(width / size[0])
        while width % shrink or height % shrink:  # the decoder would pad the last pixel, and so shift all others
            shrink //= 2
        colour = self.colour(files, shrink)
        return colour if colour.shape[1::-1] == size else cv2.resize(colour, size, interpolation=cv2.INTER_AREA)
