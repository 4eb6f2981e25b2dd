"""A take of a generated person who pulls faces, from a rig with some cameras close to the head."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from volucap_gs.body.armature import Posture, transformed
from volucap_gs.body.kinematics import Articulation
from volucap_gs.geometry import quaternions
from volucap_gs.io.media.images import write_image
from volucap_gs.prior.generated.person import Person
from volucap_gs.scene.camera import Rig
from volucap_gs.scene.humanoid import INDEX, JOINTS
from volucap_gs.scene.pose import Pose
from volucap_gs.scene.viewpoint import Viewpoint, bearing
from volucap_gs.synthetic.generate import cut_out, mask_of, over_plate
from volucap_gs.synthetic.rig import write_calibration

FRAME_STEP = 10  # so far apart that each may have any expression
_CLOSE = (-45, 5), (-25, -12), (-10, 15), (8, -5), (25, 12), (45, -8), (95, 10), (150, 25), (-150, 0), (-95, 20)


def _camera(name, target, angle, elevation, fov, size):
    return replace(Viewpoint(target + 2.8 * bearing(angle, elevation), target, fov).camera(size), name=name)


def postures_of(person, count, rng):
    armature, postures = person.fitted.armature, []
    for index in range(count):
        local = Articulation(np.zeros(3), np.eye(3)).local_rotations
        local[[INDEX["neck"], INDEX["head"]]] = Rotation.from_rotvec(
            rng.normal(0, (0.04, 0.07, 0.03), (2, 3))
        ).as_matrix()
        pose = Pose(1, armature.rest, armature.rest[0], quaternions.from_matrix(local), np.ones(len(JOINTS)))
        expression = person.random_expression() * (index % 6 != 0)
        expression[0] = rng.uniform(0.2, 0.7) if index % 3 == 1 else expression[0]
        postures.append(Posture(armature.bones(pose), expression))
    return postures


def write_face_take(folder, count, seed=0, motion_seed=0):
    """Returns the true posture of each frame, and two cameras that the rig lacks. No prior has this person."""
    person = Person(np.random.default_rng([seed, 99]), 384, None)
    postures = dict(
        zip(range(1, 10**6, FRAME_STEP), postures_of(person, count, np.random.default_rng(motion_seed)), strict=False)
    )
    armature = person.fitted.armature
    head = transformed(armature.standing[INDEX["head"]], armature.joints[INDEX["head"]]) - (0, 0.04, 0)
    cameras = [
        *(
            _camera(f"CAM{n + 1:02d}", np.array([0, 0.9, 0]), 36 * n + 10, 25 * (n % 2), 44, (360, 480))
            for n in range(10)
        ),
        *(_camera(f"CAM{n + 11:02d}", head, *place, 12, (480, 480)) for n, place in enumerate(_CLOSE)),
    ]
    for number, posture in postures.items():
        surface = person.lit(*posture)
        for camera in cameras:
            rgba = cut_out(surface, camera)
            images = {"frames": over_plate(rgba, np.full_like(rgba[..., :3], 150)), "masks": mask_of(rgba)}
            for kind, image in images.items():
                (path := folder / kind / camera.name / f"{number:06d}.png").parent.mkdir(parents=True, exist_ok=True)
                write_image(path, image)
    write_calibration(folder / "calibration.xml", Rig(tuple(cameras)), 1)
    return (
        person,
        postures,
        [_camera("", head + np.array([0, 0.07, 0]), angle, 3, 5.5, (256, 256)) for angle in (-18, 16)],
    )
