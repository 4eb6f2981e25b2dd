"""Reading a take from 4K H.264 videos, a frame at a time as a run does, against only decoding them, in CPU time."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np

from volucap_gs.core.parallel import in_parallel
from volucap_gs.io.media.image_reader import ImageReader
from volucap_gs.io.media.images import read_colour
from volucap_gs.io.takes.folder import open_take
from volucap_gs.synthetic.generate import DemoOptions, write_take

SIZE, GRAIN_LEVELS, BITS_A_SECOND = (2880, 3840), 2.0, 100_000_000
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--cameras", type=int, default=2)
parser.add_argument("--frames", type=int, default=125)
arguments = parser.parse_args()


def write_clip(path: Path, stills: list[Path]) -> None:
    """Enlarged, with a sensor's grain, at a camera's bit rate."""
    grain = (GRAIN_LEVELS * np.random.default_rng(0).standard_normal((SIZE[1] + 64, SIZE[0], 3), np.float32)).astype(
        np.int8
    )
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast", "b": str(BITS_A_SECOND)})
        stream.width, stream.height, stream.pix_fmt = *SIZE, "yuv420p"
        for index in range(arguments.frames):
            large = cv2.resize(read_colour(stills[index % len(stills)]), SIZE)
            noisy = cv2.add(large, grain[index * 37 % 64 :][: SIZE[1]], dtype=cv2.CV_8U)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy, format="rgb24")))
        container.mux(stream.encode())


def decode(path: Path) -> None:
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            frame.to_ndarray(format="rgb24")


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    write_take(folder, DemoOptions(240, 3, arguments.cameras))
    videos = [folder / f"{camera.name}.mp4" for camera in sorted((folder / "frames").iterdir())]
    write_clip(videos[0], sorted((folder / "frames" / videos[0].stem).iterdir()))
    for video in videos[1:]:
        shutil.copyfile(videos[0], video)
    for part in ("frames", "masks", "cleanplate"):
        shutil.rmtree(folder / part)
    started = time.process_time()
    in_parallel(decode, videos)
    decoded = time.process_time()
    take, reader = open_take(folder), ImageReader()
    for shots in take.shots.values():
        in_parallel(lambda shot: reader.colour(shot).shape, shots.values())
    decoding, reading = decoded - started, time.process_time() - decoded
print(f"decoding {decoding:.1f} s, opening and reading {reading:.1f} s: {reading / decoding:.2f} times")
