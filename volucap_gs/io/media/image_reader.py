"""Reads a view's pixels, from an image file or from a frame of a video."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock, local

import cv2
import numpy as np
import psutil
from numpy.typing import NDArray

from volucap_gs.core.sampling import sample_evenly
from volucap_gs.io.media.images import UnreadableImage, apply_orientation, image_size, read_colour
from volucap_gs.io.media.mattes import colour_matte, has_transparency, read_matte
from volucap_gs.io.media.video import VideoReader, probe_video
from volucap_gs.scene.take import ImageFiles

# A video that is closed between reads is decoded from a key frame each time, so as many stay open as memory allows.
_DECODER_BYTES_A_PIXEL, _DECODERS_MEMORY_FRACTION = 12, 0.4
_ALPHA_PROBES = 3


def jpeg_reduction(ratio: float) -> int:
    """A JPEG decodes faster at a half, quarter or eighth; 2% short of the wanted size is not worth a full decode."""
    return min(8, 2 ** max(0, int(math.log2(1.02 * ratio))))


class ImageReader:
    def __init__(self) -> None:
        self._videos: dict[Path, VideoReader] = {}
        self._spare_bytes = _DECODERS_MEMORY_FRACTION * psutil.virtual_memory().total
        self._lock = Lock()
        self._thread = local()

    def _video(self, path: Path) -> VideoReader:
        if path not in self._videos:
            info = probe_video(path)
            with self._lock:
                if path not in self._videos:
                    self._spare_bytes -= _DECODER_BYTES_A_PIXEL * info.width * info.height
                    self._videos[path] = VideoReader(path, info, self._spare_bytes > 0)
        return self._videos[path]

    def size(self, files: ImageFiles) -> tuple[int, int]:
        info = None if files.video_index is None else self._video(files.image).info
        width, height = (info.width, info.height) if info else image_size(files.image)
        return (height, width) if files.decoding.orientation >= 5 else (width, height)

    def colour(self, files: ImageFiles, shrink: int = 1) -> NDArray:
        """As `read_colour`: only a JPEG comes back smaller."""
        decoding = files.decoding
        if files.video_index is not None:
            pixels = self._video(files.image).read(files.video_index, decoding.colour_matrix)
        else:
            # A padded last pixel would come first once the image is rotated, and shift the others.
            is_padded = decoding.orientation != 1 and any(side % shrink for side in self.size(files))
            pixels = read_colour(files.image, 1 if is_padded else shrink, bit_depth=decoding.bit_depth)
        return apply_orientation(pixels, decoding.orientation)

    def matte(self, files: ImageFiles) -> NDArray:
        """The override, or else the given mask, or else the image's alpha."""
        if files.override:
            return read_matte(ImageFiles(files.image, files.override))
        if files.mask and files.mask_index is not None:
            video = self._video(files.mask)
            levels = video.read_alpha(files.mask_index) if video.info.has_alpha else None
            if levels is None or levels.min() == 255:
                levels = colour_matte(video.read(files.mask_index), True)
        elif not files.mask and files.video_index is not None:
            levels = self._video(files.image).read_alpha(files.video_index)
        else:
            levels = read_matte(files)
        return apply_orientation(levels, files.decoding.mask_orientation if files.mask else files.decoding.orientation)

    def alpha_holds_mattes(self, views: Sequence[ImageFiles]) -> bool:
        """More than one is tried, since a close-up can be all subject and any one file can be damaged."""
        for files in sample_evenly(views, _ALPHA_PROBES):
            with suppress(UnreadableImage):
                if files.video_index is None and has_transparency(files.image):
                    return True
                if (
                    files.video_index is not None
                    and self._video(files.image).info.has_alpha
                    and self.matte(files).min() < 255
                ):
                    return True
        return False

    def colour_in_buffer(self, files: ImageFiles, shrink: int, rows: int) -> NDArray:
        """As `colour`, but may stop after `rows` stored rows. This thread's next call overwrites the result."""
        if files.video_index is not None or files.decoding.orientation != 1:
            return self.colour(files, shrink)
        size = 3 * math.prod(-(-side // shrink) for side in self.size(files))
        if len(getattr(self._thread, "buffer", ())) < size:  # allocating costs a sixth of a decode
            self._thread.buffer = np.empty(size, np.uint8)
        return read_colour(files.image, shrink, rows, self._thread.buffer, files.decoding.bit_depth)

    def resized(self, files: ImageFiles, size: tuple[int, int]) -> NDArray:
        """The whole image, resized to this width and height."""
        width, height = self.size(files)
        shrink = jpeg_reduction(width / size[0])
        while width % shrink or height % shrink:  # the decoder would pad the last pixel, and so shift all others
            shrink //= 2
        colour = self.colour(files, shrink)
        return colour if colour.shape[1::-1] == size else cv2.resize(colour, size, interpolation=cv2.INTER_AREA)
