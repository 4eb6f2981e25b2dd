"""Calibrations as other tools write them, in the current folder. The lenses have no distortion."""

from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation


def opencv_matrix(lens):
    return lens.matrix - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]


def rotvec(matrix):
    return Rotation.from_matrix(matrix).as_rotvec()


def write_anipose(cameras):
    tables = (
        f'[cam_{index}]\nname = "{each.name}"\nsize = [{each.lens.width}.0, {each.lens.height}.0]\n'
        f"matrix = {opencv_matrix(each.lens).tolist()}\ndistortions = [0, 0, 0, 0]\nfisheye = false\n"
        f"rotation = {rotvec(each.rotation).tolist()}\ntranslation = {each.cam_from_world[:3, 3].tolist()}\n"
        for index, each in enumerate(cameras)
    )
    Path("Calib.toml").write_text("\n".join([*tables, "[metadata]\nadjusted = false\nerror = 0.0\n"]))
    return Path("Calib.toml")


def write_actorshq(cameras):
    rows = ["name,w,h,rx,ry,rz,tx,ty,tz,fx,fy,px,py"]
    for camera in cameras:
        lens = camera.lens
        intrinsics = np.array([lens.fx, lens.fy, lens.cx, lens.cy]) / ((lens.width, lens.height) * 2)
        rows.append(
            ",".join(
                map(
                    str, [camera.name, lens.width, lens.height, *rotvec(camera.rotation.T), *camera.centre, *intrinsics]
                )
            )
        )
    Path("calibration.csv").write_text("\n".join(rows))
    return Path("calibration.csv")


def write_poses_bounds(cameras):
    def row(camera):
        (right, down, forward), lens = camera.rotation, camera.lens
        return [*np.column_stack([down, right, -forward, camera.centre, (lens.height, lens.width, lens.fx)]).flat, 1, 6]

    np.save("poses_bounds.npy", list(map(row, cameras)))
    return Path("poses_bounds.npy")


def write_xmp(cameras):
    """Beside `images/NAME.jpg`."""
    for camera in cameras:
        lens, side = camera.lens, max(camera.lens.width, camera.lens.height)
        rotation, position = (" ".join(map(str, each.flat)) for each in (camera.rotation, camera.centre))
        (path := Path(f"images/{camera.name}.xmp")).write_text(
            '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
            '<rdf:Description xmlns:xcr="http://www.capturingreality.com/ns/xcr/1.1#" xcr:DistortionModel="brown3" '
            f'xcr:FocalLength35mm="{36 * lens.fx / side}" xcr:AspectRatio="{lens.fy / lens.fx}" '
            f'xcr:PrincipalPointU="{(lens.cx - lens.width / 2) / side}" xcr:Position="{position}" '
            f'xcr:PrincipalPointV="{(lens.cy - lens.height / 2) / side}"><xcr:Rotation>{rotation}</xcr:Rotation>'
            "</rdf:Description></rdf:RDF></x:xmpmeta>"
        )
    return path


def write_easyvolcap(cameras):
    lenses, poses = (cv2.FileStorage(name, cv2.FILE_STORAGE_WRITE) for name in ("intri.yml", "extri.yml"))
    for camera in cameras:
        lenses.write(f"K_{camera.name}", opencv_matrix(camera.lens))
        lenses.write(f"D_{camera.name}", np.zeros((5, 1)))
        poses.write(f"Rot_{camera.name}", camera.rotation.copy())
        poses.write(f"T_{camera.name}", camera.cam_from_world[:3, 3:].copy())
        poses.write(f"t_{camera.name}", 0.0)
    lenses.release()
    poses.release()
    return Path("extri.yml")


def write_a_folder_a_camera(cameras):
    for camera in cameras:
        Path(camera.name).mkdir()
        file = cv2.FileStorage(f"{camera.name}/config.xml", cv2.FILE_STORAGE_WRITE)
        for key, value in {"K": opencv_matrix(camera.lens), "dist": np.zeros(5), "RT": camera.cam_from_world}.items():
            file.write(key, value)
        file.release()
    return Path(f"{camera.name}/config.xml")


RIG_WRITERS = write_anipose, write_actorshq, write_poses_bounds, write_xmp, write_easyvolcap, write_a_folder_a_camera
