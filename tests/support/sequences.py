"""Sequences held in memory, and images of splats."""

import numpy as np

from volucap_gs.codec.probe import OrthoCamera, render
from volucap_gs.geometry.sh import dc_from_colour
from volucap_gs.geometry.transforms import normalized
from volucap_gs.scene.sequence import SequenceFacts, SplatSequence
from volucap_gs.scene.splats import Splats, sanitized


class InMemory(SplatSequence):
    def __init__(self, frames, fps=25):
        self.by_number = {frame.number: frame for frame in frames}
        self.facts, self.frames, self.reads = SequenceFacts("REC001", fps), list(self.by_number), []
        self.sh_degree = self.by_number[self.frames[0]].splats.sh_degree

    def at(self, frame):
        self.reads.append(frame)
        return self.by_number[frame]


def sphere(centre, radius, colour, count=500):
    """A solid-looking shell."""
    rng = np.random.default_rng(count)
    heights, angles = np.linspace(-1, 1, count), 2.39996 * np.arange(count)
    rings = np.sqrt(1 - heights**2)
    means = centre + radius * np.stack([rings * np.cos(angles), heights, rings * np.sin(angles)], 1)
    sh = dc_from_colour(colour + rng.normal(0, 0.02, (count, 1, 3)))
    rest = (
        np.full((count, 3), np.log(2 * radius / count**0.5)),
        np.tile([1, 0, 0, 0], (count, 1)),
        np.full(count, 3),
        sh,
    )
    return Splats(means, *(np.asarray(each, np.float32) for each in rest))


def images_of(frames, forward=(0.3, -0.1, -1), pixel=0.015):
    """Premultiplied RGBA, from one camera."""
    camera = OrthoCamera.around(
        Splats.joined(*(frame.splats for frame in frames)), normalized(np.array(forward)), pixel
    )
    return np.array([render(sanitized(frame.splats), camera) for frame in frames])
