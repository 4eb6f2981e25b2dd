from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.moving_splats import moving_frames
from tests.support.sequences import InMemory
from volucap_gs import edit_sequence, export_sequence
from volucap_gs.geometry.transforms import Similarity
from volucap_gs.render.renderer import Renderer
from volucap_gs.scene.viewpoint import Viewpoint

FRAMES = list(moving_frames(2000, 6, sh_degree=3))


def shifted(frames, offset):
    moves = [Similarity(translation=np.array(offset(frame.number), float)) for frame in frames]
    return InMemory(replace(frame, splats=frame.splats.moved(move)) for frame, move in zip(frames, moves, strict=True))


def test_a_turned_take_looks_the_same_from_a_camera_turned_with_it(cpu):
    turned = edit_sequence(InMemory(FRAMES), turn=90, move="1,0,0")
    before, after = (
        Renderer(splats, cpu).image(Viewpoint(np.array(eye), np.array(target)).camera((96, 128)), (0, 0, 0))
        for splats, eye, target in [
            (FRAMES[1].splats, [0, 1, 4.0], [0, 1, 0.0]),
            (turned.at(2).splats, [5, 1, 0.0], [1, 1, 0.0]),
        ]
    )
    assert before.std() > 20 and np.abs(before.astype(int) - after).max() <= 1


def test_place_stands_the_feet_on_the_origin_before_turning_and_moving():
    placed = edit_sequence(shifted(FRAMES, lambda _: [2, 0.3, -1]), place=True, turn=45, move=[0, 0, 1])
    means = placed.at(1).splats.means
    assert_allclose([*means[means[:, 1] < 0.2].mean(0)[::2], means[:, 1].min()], [0, 1, 0], atol=0.025)
    assert np.array_equal(placed.at(4).ids, FRAMES[3].ids)


def test_a_take_that_starts_in_a_jump_lands_on_the_floor():
    still = [replace(FRAMES[0], number=number) for number in range(1, 31)]
    placed = edit_sequence(shifted(still, lambda number: [0, 0.5 * (number < 10), 0]), place=True)
    assert [placed.at(n).splats.means[:, 1].min() for n in (1, 30)] == pytest.approx([0.5, 0], abs=0.02)


def test_a_walker_is_held_in_place():
    still = [replace(FRAMES[0], number=number) for number in range(1, 5)]
    held = edit_sequence(shifted(still, lambda number: [0.3 * number, 0.1 * number, 1]), hold_in_place=True)
    assert_allclose(held.at(4).splats.means - held.at(1).splats.means, np.tile([0, 0.3, 0], (2000, 1)), atol=1e-5)
    assert np.abs(np.median(held.at(4).splats.means, 0)[::2]).max() < 0.1


def test_an_edited_vgs_stays_small(tmp_path):
    plain = export_sequence(InMemory(FRAMES), tmp_path / "plain.vgs")
    edited = export_sequence(
        InMemory(FRAMES), tmp_path / "edited.vgs", turn=90, move="1,0,0", exposure=0.3, reverse=True
    )
    assert edited.bytes < 1.25 * plain.bytes
