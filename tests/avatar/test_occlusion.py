from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates

from tests.support.avatars import bones_of, footage_of, pattern, tube_avatar, tube_body, views_of
from tests.support.occluders import MASK_LEVELS, box_over, with_box
from volucap_gs.avatar.occlusion import hidden_by_others, hidden_in
from volucap_gs.avatar.training.atlas import SIDE, gather_atlas
from volucap_gs.avatar.training.clothing import with_loose_clothes
from volucap_gs.avatar.training.coverage import Coverage
from volucap_gs.avatar.training.occlusions import find_occlusions
from volucap_gs.avatar.visibility import SurfacePoints
from volucap_gs.imaging.morphology import dilate, erode


@pytest.fixture(scope="module")
def avatar(cpu):
    return tube_avatar(cpu)


def boxed(kind):
    def change(views):
        for view in views[::2]:
            with_box(view.colour, view.matte, box_over([view.matte], lower=False), kind)

    return change


@pytest.mark.parametrize("kind", MASK_LEVELS)
def test_a_box_is_found_whatever_the_mask_makes_of_it_and_a_shadow_is_not(avatar, cpu, kind):
    behind, shaded = views = views_of(splats := avatar.posed(bones_of()), cpu, [0, 30])
    is_covered, is_performer = np.zeros_like(behind.valid), behind.matte > 127
    is_covered[box_over([behind.matte], lower=False)] = True
    boxed(kind)(views)
    shaded.colour[:, :75] = 0.7 * shaded.colour[:, :75]
    found, none = hidden_in(views, splats, cpu)
    assert found[is_covered & is_performer].mean() > 0.98
    assert not (found & ~dilate(is_covered, 6)).any() and not none.any()


def test_what_every_view_disagrees_with_is_the_avatars_own_fault(avatar, cpu, tmp_path):
    is_torso = (avatar.splats.means - torch.tensor([0, 1.2, 0])).norm(dim=1) < 0.22
    wrong = replace(avatar, splats=avatar.splats._replace(sh_dc=avatar.splats.sh_dc + 2 * is_torso[:, None, None]))
    (frame,) = (footage := footage_of(avatar, [bones_of()], tmp_path, cpu)).frames
    alone = hidden_in(frame.small, wrong.posed(bones_of()), cpu)
    find_occlusions(wrong, footage, cpu)
    before, after = (
        sum((each & (view.matte > 0)).sum() for each, view in zip(found, frame.small, strict=True))
        for found in (alone, frame.hidden)
    )
    assert before > 3000 and after < 0.25 * before


def test_a_pattern_that_is_out_of_line_is_no_occlusion(avatar, cpu):
    fine = torch.sin(150 * avatar.splats.means[:, 1, None, None]).sign() * torch.ones(3)
    striped, shifted = (avatar.posed(bones_of())._replace(sh_dc=each) for each in (fine, -fine))
    assert not hidden_in(views_of(striped, cpu, [0], 300), shifted, cpu)[0].any()


def test_another_performer_hides_this_one_only_from_in_front(avatar, cpu):
    body, (view,) = tube_body(), views_of(avatar.posed(bones_of()), cpu, [0])
    own = SurfacePoints(body.vertices, body.normals, 0.05)
    nearer, farther = (own._replace(positions=own.positions + np.array([0.1, 0, z])) for z in (0.6, -0.6))
    inside = erode(view.matte > 127, 1)
    assert hidden_by_others(view, own, [nearer])[inside].mean() > 0.5
    hidden = hidden_by_others(view, own, [farther])
    assert hidden[inside].mean() < 0.05 and hidden.sum() > 200


def atlas_errors(footage):
    """At the middle of each triangle, and the triangles' normals."""
    body = tube_body()
    atlas, places = gather_atlas(body, footage), body.uvs.mean(1).T[::-1] * SIDE - 0.5
    found = np.stack([map_coordinates(each, places, order=1) for each in atlas.transpose(2, 0, 1)], 1)
    return found - pattern(body.vertices[body.triangles].mean(1)), body.normals[body.triangles].mean(1)


def test_the_atlas_has_no_trace_of_a_box_in_half_of_the_cameras(avatar, cpu, tmp_path):
    poses = [bones_of(degrees=each) for each in (0, 45)]
    errors, _ = atlas_errors(footage_of(avatar, poses, tmp_path, cpu, boxed("ignored")))
    assert np.median(np.abs(errors[:, 1:])) < 0.1  # a plain colour would have 0.21
    assert np.quantile(errors[:, 0], 0.99) < 0.1  # the box is 0.5 redder


def test_what_one_camera_cannot_see_is_reported_and_filled_from_its_surroundings(avatar, cpu, tmp_path):
    footage = footage_of(avatar, [bones_of()], tmp_path, cpu, angles=[0])
    errors, normals = atlas_errors(footage)
    assert np.abs(errors[normals[:, 2] < -0.5, 0]).max() < 0.02
    coverage, facing = Coverage.of(avatar, footage), tube_body().normals[:, 2]
    assert not coverage.views[facing < -0.5].any() and (coverage.views[facing > 0.8] > 0).mean() > 0.8
    assert 0.4 < coverage.unseen["left thigh"] < 0.7


def test_the_surface_moves_out_to_wide_trousers_but_not_to_a_box(avatar, cpu, tmp_path):
    body, poses = tube_body(), [bones_of(degrees=each) for each in (0, 20)]

    def moves(dressed, folder, change=lambda views: None):
        footage, nodes = footage_of(dressed, poses, folder, cpu, change), np.arange(len(body.vertices))
        return np.linalg.norm(with_loose_clothes(body, nodes, 0.04, footage).vertices - body.vertices, axis=1)

    x, y, _ = body.vertices.T
    found = moves(tube_avatar(cpu, thighs=2.5), tmp_path / "wide")
    assert np.median(found[(abs(x) > 0.16) & (abs(y - 0.7) < 0.1)]) == pytest.approx(0.11, abs=0.03)
    assert found[y > 1.2].max() < 0.01 and moves(avatar, tmp_path / "box", boxed("included")).max() < 0.01


def test_hidden_pixels_are_read_back_as_unknown(avatar, cpu, tmp_path):
    footage = footage_of(avatar, [bones_of()], tmp_path, cpu, angles=[0], side=600)
    (hidden,), whole = footage.frames[0].hidden, footage.view(0, 0)
    hidden[: len(hidden) // 2] = True
    assert hidden.shape == (300, 300) and whole.valid.all()
    assert not (view := footage.view(0, 0)).valid[:300].any() and view.valid[302:].all()
    assert np.array_equal(view.matte, whole.matte)
