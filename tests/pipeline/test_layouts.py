"""Whatever the layout, a frame comes out the same."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.dataset.test_frames import assert_same_shape
from tests.support.takes import copy_of, fingerprints, frame_of, request_for, run_take
from tests.support.videos import write_video
from volucap_gs.core.errors import FrameError
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.io.media.images import read_colour
from volucap_gs.io.takes.folder import open_take
from volucap_gs.io.takes.options import TakeOptions
from volucap_gs.pipeline.prepare import prepare_take


@pytest.fixture(scope="module")
def exported(small_take, tmp_path_factory):
    """As a meshing tool exports it: a COLMAP folder a frame, the frame's number in the images' names."""
    out = tmp_path_factory.mktemp("export")
    folders = prepare_take(request_for(small_take, out / "prepared", frames="1-2"), lambda event: None).folder
    for frame in 1, 2:
        target = shutil.copytree(folders / f"{frame:06d}", out / "walk" / f"frame_{frame:04d}")
        model = load_pycolmap().Reconstruction(target / "sparse/0")
        for image in model.images.values():
            name = image.name.replace(".", f"_{frame:04d}.")
            (target / "images" / image.name).rename(target / "images" / name)
            (target / "masks" / image.name).rename(target / "masks" / f"{name}.png")
            image.name = name
        model.write(target / "sparse/0")
    return out / "walk"


def rewrite_model(folder, change):
    model = load_pycolmap().Reconstruction(folder / "sparse/0")
    change(model)
    model.write(folder / "sparse/0")


def test_each_colmap_folder_starts_from_its_own_points(exported, small_take):
    dataset, frame = frame_of(exported, 2)
    assert (dataset.take.name, dataset.take.frames, frame.warnings, len(frame.views)) == ("walk", [1, 2], [], 16)
    own = dataset.model_of(2)[1].positions
    assert np.array_equal(frame.points.positions[: len(own)], own)
    assert not np.isin(frame_of(exported, 2, points="hull")[1].points.positions, own).all(1).all()
    assert_same_shape(frame, frame_of(small_take, 2)[1])


def test_the_hull_fills_in_where_a_model_has_no_points(exported, small_frame, tmp_path):
    def without_legs(model):
        for number in [number for number, point in model.points3D.items() if point.xyz[2] < 1]:
            model.delete_point3D(number)

    take = copy_of(exported, tmp_path)
    rewrite_model(take / "frame_0001", without_legs)
    assert_same_shape(frame_of(take)[1], small_frame)


@pytest.mark.parametrize("mode", ["tracked", "independent"])
def test_colmap_folders_train_in_every_mode(exported, tmp_path, mode):
    report = run_take(exported, tmp_path, mode=mode, splat_density=0.3)
    assert [frame.frame for frame in report.frames if frame.psnr > 20] == [1, 2]


def test_a_frame_solved_in_another_world_fails_alone(exported, tmp_path):
    take = copy_of(exported, tmp_path)
    before = fingerprints(open_take(take))
    pycolmap = load_pycolmap()
    rewrite_model(
        take / "frame_0002", lambda model: model.transform(pycolmap.Sim3d(2, pycolmap.Rotation3d(), [0, 0, 0]))
    )
    assert [fingerprints(open_take(take))[index] == before[index] for index in (0, 1)] == [True, False]
    with pytest.raises(FrameError, match="one alignment"):
        frame_of(take, 2)
    shutil.rmtree(take / "frame_0002/sparse")
    assert open_take(take).warnings[0].startswith("Frame 2 is left out")


def test_undistorted_images_are_not_undistorted_again(small_take):
    plain, flat = (open_take(small_take, TakeOptions(undistorted=each)).rig.cameras for each in (False, True))
    assert not all(camera.lens.is_pinhole for camera in plain)
    assert [camera.lens for camera in flat] == [
        replace(camera.lens, radial=(), tangential=(0, 0), skew=0) for camera in plain
    ]


def test_videos_give_the_frames_that_images_do(small_take, tmp_path):
    take = copy_of(small_take, tmp_path)
    for folder in (take / "frames").iterdir():
        write_video(take / f"{folder.name}.mp4", [read_colour(path) for path in sorted(folder.iterdir())])
    shutil.rmtree(take / "frames")
    dataset, frame = frame_of(take, 3)
    pairs = zip(frame.views, frame_of(small_take, 3)[1].views, strict=True)
    assert np.mean([np.abs(filmed.colour - still.colour.astype(int)).mean() for filmed, still in pairs]) < 4
    assert frame.warnings == []
    before = fingerprints(dataset.take)[2]
    write_video(take / "CAM01.mp4", [read_colour(take / "cleanplate/CAM01.jpg")] * 3)
    assert fingerprints(open_take(take))[2] != before


@pytest.mark.parametrize("part", ["", "frame_0001"])
def test_a_colmap_camera_without_images_leaves_the_stage_where_it_was(exported, tmp_path, part):
    copy = copy_of(exported, tmp_path)
    for path in list(copy.glob("*/images/CAM03*")):
        path.unlink()
    short, whole = (Dataset.of(open_take(each / part)) for each in (copy, exported))
    assert (len(short.cameras), short.take.rig.format) == (15, "COLMAP")
    assert np.array_equal(short.stage.from_calibration.translation, whole.stage.from_calibration.translation)
