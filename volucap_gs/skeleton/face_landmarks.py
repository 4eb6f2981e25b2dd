"""The landmarks of the face that are detected, and the vertices of MakeHuman's mesh that they follow.

The pairs are model-labelled: each vertex is the one that kept nearest to its landmark, as the networks found that on
generated faces in many expressions.
"""

import numpy as np

# By their number in MediaPipe's face mesh.
_OF_MESH = {
    61: 407, 291: 7167, 0: 455, 17: 496, 40: 447, 270: 7207, 91: 478, 321: 7233, 13: 474, 14: 540, 81: 453,
    311: 7213, 178: 481, 402: 7236, 78: 436, 308: 7196, 70: 5262, 105: 231, 107: 233, 300: 11870, 334: 7004,
    336: 7006, 4: 294, 6: 134, 168: 136, 98: 318, 327: 7080, 152: 5225, 199: 5162, 148: 5221, 377: 11831,
    50: 5065, 280: 11681, 151: 5320,
}  # fmt: skip
# By their number in the iris network's contour: two corners, and both lids. The right eye's vertex, then the left's.
_OF_EYES = {
    0: (6780, 13376), 8: (67, 6851), 3: (1068, 7760), 4: (6774, 13370), 5: (1071, 7763), 11: (1055, 7747),
    12: (1056, 7748), 13: (1073, 7765),
}  # fmt: skip
_PUPILS = 14733, 14661

MESH, EYE_CONTOUR = list(_OF_MESH), list(_OF_EYES)
EYE_CORNERS = (33, 133), (263, 362)  # in the face mesh: outer and inner, of the right eye and the left
VERTICES = np.concatenate([list(_OF_MESH.values()), *np.transpose([*_OF_EYES.values(), _PUPILS])])
COUNT = len(VERTICES)
FOREHEAD, CHIN = MESH.index(151), MESH.index(152)
