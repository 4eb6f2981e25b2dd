"""Every performer as a UsdSkel skeleton."""

from typing import Any

import numpy as np

from volucap_gs.geometry.transforms import Similarity, rigid
from volucap_gs.scene.humanoid import JOINTS, PARENTS
from volucap_gs.scene.pose import Motion


def _joint_path(joint: int) -> str:
    return f"{_joint_path(PARENTS[joint])}/{JOINTS[joint].bone}" if joint else JOINTS[0].bone


def add_skeletons(pxr: Any, stage: Any, parent: str, motion: Motion, file_from_stage: Similarity) -> None:
    paths, vt = list(map(_joint_path, range(len(JOINTS)))), pxr.Vt
    placement = rigid(file_from_stage.scale * file_from_stage.rotation, file_from_stage.translation)
    for id, first in {pose.id: pose for poses in motion.values() for pose in poses}.items():
        root = pxr.UsdSkel.Root.Define(stage, path := f"{parent}/performer_{id}")
        root.AddTransformOp().Set(pxr.Gf.Matrix4d(placement.T.tolist()))
        skeleton = pxr.UsdSkel.Skeleton.Define(stage, f"{path}/skeleton")
        animation = pxr.UsdSkel.Animation.Define(stage, f"{path}/skeleton/motion")
        pxr.UsdSkel.BindingAPI.Apply(skeleton.GetPrim()).CreateAnimationSourceRel().SetTargets([animation.GetPath()])
        binds, rests = (np.array([rigid(np.eye(3), at).T for at in each]) for each in (first.rest, first.offsets))
        skeleton.CreateJointsAttr(paths)
        skeleton.CreateBindTransformsAttr(vt.Matrix4dArray.FromNumpy(binds))
        skeleton.CreateRestTransformsAttr(vt.Matrix4dArray.FromNumpy(rests))
        animation.CreateJointsAttr(paths)
        animation.CreateScalesAttr([(1, 1, 1)] * len(JOINTS))
        for frame, poses in motion.items():
            pose = next((pose for pose in poses if pose.id == id), None)
            root.CreateVisibilityAttr().Set("inherited" if pose else "invisible", frame)
            if pose:
                translations = np.vstack([pose.root, pose.offsets[1:]]).astype(np.float32)
                animation.CreateTranslationsAttr().Set(vt.Vec3fArray.FromNumpy(translations), frame)
                quats = np.roll(pose.quats_wxyz, -1, 1).astype(np.float32)
                animation.CreateRotationsAttr().Set(vt.QuatfArray.FromNumpy(quats), frame)
