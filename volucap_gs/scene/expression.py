"""A face's expression: a weight from 0 to 1 for each of some of ARKit's blend shapes, then the gaze."""

import numpy as np

_SIDED = "mouthSmile", "mouthFrown", "mouthStretch", "browDown", "browOuterUp", "eyeBlink", "eyeWide"
BLEND_SHAPES = [
    *("jawOpen", "jawLeft", "jawRight", "mouthPucker", "mouthFunnel", "browInnerUp"),
    *(name + side for name in _SIDED for side in ("Left", "Right")),
]
GAZE = ["gazeLeft", "gazeUp"]  # in radians, from straight ahead of the head
EXPRESSION_NAMES = [*BLEND_SHAPES, *GAZE]
MAX_GAZE = 0.5
LOWEST = np.array([0] * len(BLEND_SHAPES) + [-MAX_GAZE] * len(GAZE))
HIGHEST = np.array([1] * len(BLEND_SHAPES) + [MAX_GAZE] * len(GAZE))
