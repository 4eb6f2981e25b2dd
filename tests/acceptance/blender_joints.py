"""Run by a Python that has `bpy`: prints where Blender puts each bone's head in a frame, with Y up."""

import json
import sys

import bpy

path, row = sys.argv[1], int(sys.argv[2])
bpy.ops.wm.read_factory_settings(use_empty=True)
bpy.context.scene.render.fps = 25
if path.endswith(".bvh"):
    bpy.ops.import_anim.bvh(filepath=path)
    row += 1  # it starts a BVH at frame 1, and a glTF at 0
else:
    bpy.ops.import_scene.gltf(filepath=path)
bpy.context.scene.frame_set(row)
(armature,) = (each for each in bpy.data.objects if each.type == "ARMATURE")
heads = {bone.name: armature.matrix_world @ bone.head for bone in armature.pose.bones}
print("JOINTS", json.dumps({name: [x, z, -y] for name, (x, y, z) in heads.items()}))
