"""A shot's pixels, whether it is an image file or a frame of a video."""

import math
from pathlib import Path
from threading import Lock, local

import cv2
import numpy as np
from numpy.typing import NDArray

from volucap_gs.io.media.images import image_size, read_colour
from volucap_gs.io.media.video import VideoReader, video_facts
from volucap_gs.scene.take import ImageFiles

OPEN_VIDEO_PIXELS = 120_000_000  # a decoder holds several whole frames; videos past this are opened for each read


def shrink_for(ratio: float) -> int:
    """A JPEG decodes faster at a half, quarter or eighth; 2% short of the wanted size is not worth a full decode."""
    return min(8, 2 ** max(0, int(math.log2(1.02 * ratio))))


class ImageReader:
    def __init__(self) -> None:
        self._videos: dict[Path, VideoReader] = {}
        self._pixels = 0
        self._lock = Lock()
        self._thread = local()

    def _video(self, path: Path) -> VideoReader:
        with self._lock:
            if path not in self._videos:
                facts = video_facts(path)
                self._pixels += facts.width * facts.height
                self._videos[path] = VideoReader(path, facts, self._pixels <= OPEN_VIDEO_PIXELS)
            return self._videos[path]

    def size(self, shot: ImageFiles) -> tuple[int, int]:
        if shot.video_index is None:
            return image_size(shot.image)
        facts = self._video(shot.image).facts
        return facts.width, facts.height

    def colour(self, shot: ImageFiles, shrink: int = 1) -> NDArray:
        """As `read_colour`: only a JPEG comes back smaller."""
        if shot.video_index is None:
            return read_colour(shot.image, shrink)
        return self._video(shot.image).read(shot.video_index)

    def borrowed(self, shot: ImageFiles, shrink: int, rows: int) -> NDArray:
        """As `colour`, but perhaps only down to `rows` stored rows, and only good until this thread borrows again."""
        if shot.video_index is not None:
            return self.colour(shot)
        size = 3 * math.prod(-(-side // shrink) for side in self.size(shot))
        if len(getattr(self._thread, "buffer", ())) < size:  # fresh memory costs a sixth of a decode
            self._thread.buffer = np.empty(size, np.uint8)
        return read_colour(shot.image, shrink, rows, self._thread.buffer)

    def resized(self, shot: ImageFiles, size: tuple[int, int]) -> NDArray:
        """The whole image on this many pixels."""
        width, height = self.size(shot)
        shrink = shrink_for(width / size[0])
        while width % shrink or height % shrink:  # the decoder would pad the last pixel, and so shift all others
            shrink //= 2
        colour = self.colour(shot, shrink)
        return colour if colour.shape[1::-1] == size else cv2.resize(colour, size, interpolation=cv2.INTER_AREA)
