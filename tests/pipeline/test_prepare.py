import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy import ndimage

from tests.support.takes import SMALL, contents, frame_of, request_for, run_take
from volucap_gs.config.settings import Settings
from volucap_gs.dataset.dataset import Dataset
from volucap_gs.dataset.frames import load_frame
from volucap_gs.io.colmap.folder import open_colmap
from volucap_gs.io.colmap.library import load_pycolmap
from volucap_gs.io.splats.ply import read_ply
from volucap_gs.metrics.scoring import score
from volucap_gs.pipeline.prepare import prepare_take
from volucap_gs.pipeline.take import train_take
from volucap_gs.render.backend import SplatTensors
from volucap_gs.scene.view import View
from volucap_gs.synthetic.cast import Cast
from volucap_gs.synthetic.generate import DemoOptions, cut_out, write_take
from volucap_gs.synthetic.rig import truth_cameras


def prepared(take, out, **flags):
    return prepare_take(request_for(take, out, frames="2", **flags), lambda event: None).folder / "000002"


def share_inside_masks(folder):
    """Projects the model's points with pycolmap's own cameras."""
    model = load_pycolmap().Reconstruction(folder / "sparse" / "0")
    points, shares = np.array([point.xyz for point in model.points3D.values()]), []
    for image in model.images.values():
        mask = cv2.imread(str(folder / "masks" / image.name), cv2.IMREAD_GRAYSCALE)
        assert mask.shape == (image.camera.height, image.camera.width)
        assert list(image.camera.params[2:]) == [mask.shape[1] / 2, mask.shape[0] / 2]
        pixels = image.camera.img_from_cam(image.cam_from_world() * points)
        columns, rows = pixels[((pixels >= 0) & (pixels < mask.shape[::-1])).all(1)].astype(int).T
        shares.append(np.mean(cv2.dilate(mask, None)[rows, columns] > 0))
    return np.mean(shares)


@pytest.mark.parametrize("text", [False, True])
def test_pycolmap_reads_a_model_whose_points_fall_in_the_masks(small_take, tmp_path, text):
    folder = prepared(small_take, tmp_path, text=text, res="120")
    assert {path.suffix for path in (folder / "sparse" / "0").iterdir()} == {".txt" if text else ".bin"}
    assert share_inside_masks(folder) > 0.98
    image, mask, masked = (
        cv2.imread(str(folder / kind / "CAM01.png"), -1) for kind in ("images", "masks", "masked_images")
    )
    assert 110 <= len(image) <= 120
    assert np.array_equal(masked[..., 3], mask)
    assert np.array_equal(masked[..., :3], image * (mask[..., None] > 0))


def test_preparing_again_touches_nothing(small_take, tmp_path):
    before = contents(prepared(small_take, tmp_path))
    assert contents(prepared(small_take, tmp_path)) == before


def test_sift_points_fall_in_the_masks(tmp_path):
    write_take(tmp_path / "take", DemoOptions(long_side=600, frames=2, cameras=8))
    assert share_inside_masks(prepared(tmp_path / "take", tmp_path / "out", points="sift")) > 0.95


def trained(folder, out, small_take):
    request = request_for(small_take, out, steps=200, colmap=False, axes="calibration")
    return train_take(replace(request, take=open_colmap(folder)), lambda event: None).report


def psnr_on_new_views(out, backend):
    """A run's own PSNR will not do for comparing runs: theirs are measured on differently resampled images."""
    surface, views = Cast(SMALL).at(2), []
    for camera in truth_cameras(SMALL):
        rgba, box = cut_out(surface, camera), (0, 0, camera.lens.width, camera.lens.height)
        views.append(View(camera, rgba[..., :3].copy(), rgba[..., 3].copy(), np.ones(rgba.shape[:2], bool), box))
    return score(SplatTensors.of(read_ply(next(out.glob("ply/*.ply"))), backend.device), views, backend).psnr


def test_train_on_a_prepared_folder_matches_take(small_take, tmp_path, cpu):
    run_take(small_take, tmp_path / "direct", frames="2", steps=200, keep_images=True, axes="calibration")
    assert trained(tmp_path / "direct" / "colmap" / "000002", tmp_path / "out", small_take).frames[0].frame == 2
    direct = psnr_on_new_views(tmp_path / "direct", cpu)
    assert direct > 27
    # Resampling twice blurs a little, which shows at 160 pixels.
    assert psnr_on_new_views(tmp_path / "out", cpu) > direct - 0.7


def test_a_prepared_folder_holds_the_subject_where_the_take_does(small_take, tmp_path):
    def centroids(frame):
        for view in frame.views:
            rows, columns = ndimage.center_of_mass(view.matte)
            yield columns - view.camera.lens.cx, rows - view.camera.lens.cy

    again = load_frame(Dataset.of(open_colmap(prepared(small_take, tmp_path))), 2, Settings())
    shifts = np.subtract(list(centroids(again)), list(centroids(frame_of(small_take, 2)[1])))
    assert np.median(np.abs(shifts), 0).max() < 0.03  # in pixels; the centred image cuts some views short


def test_a_folder_with_no_masks_trains_whole_images(small_take, tmp_path):
    folder = prepared(small_take, tmp_path / "prepared")
    for path in (folder / "masked_images").iterdir():
        cv2.imwrite(str(folder / "images" / path.name), cv2.imread(str(path)))
    shutil.rmtree(folder / "masks")
    shutil.rmtree(folder / "masked_images")
    assert trained(folder, tmp_path / "out", small_take).totals.psnr > 25
