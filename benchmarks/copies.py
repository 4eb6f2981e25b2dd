"""A large sequence that changes as a real one does."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from volucap_gs import open_sequence
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats


def side_by_side(path: Path, splats: int, length: int) -> Iterator[SplatFrame]:
    """Copies of a tracked sequence's performer, enough for the count."""
    sequence = open_sequence(path)
    frames = sequence.frames[:length]
    share = splats / np.mean([len(sequence.at(frame).splats) for frame in frames])
    for frame in map(sequence.at, frames):
        assert frame.ids is not None, f"{path} is not tracked"
        parts, ids = [], []
        for copy in range(math.ceil(share)):
            kept = frame.ids % 101 < 101 * (share - copy)  # the last copy is thinned
            parts.append(frame.splats.rows(kept).moved(Similarity(translation=np.array([2.0 * copy, 0, 0]))))
            ids.append(frame.ids[kept] + (copy << 56))
        yield replace(frame, splats=Splats.joined(*parts), ids=np.concatenate(ids))
