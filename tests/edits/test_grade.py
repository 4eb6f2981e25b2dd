from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.figures import balls
from tests.support.sequences import InMemory
from volucap_gs import UserError, edit_sequence
from volucap_gs.geometry.sh import basis
from volucap_gs.scene.splat_frame import SplatFrame

SWAP = "LUT_3D_SIZE 2\n" + "".join(f"{b} {r} {g}\n" for b in (0, 1) for g in (0, 1) for r in (0, 1))


def graded(splats, **flags):
    return edit_sequence(InMemory([SplatFrame(1, splats)]), **flags).at(1).splats


def seen(splats, direction=(0.6, 0, 0.8)):
    return 0.5 + basis(np.array(direction))[:4] @ splats.sh


def levels(colour, **flags):
    return 255 * seen(graded(balls([[0, 0, 0]], [np.divide(colour, 255)], 1), **flags))[0]


@pytest.mark.parametrize(
    ("colour", "flags", "expected"),
    [
        ([137, 137, 137], {"exposure": 1}, [188, 188, 188]),  # a quarter of white's light, and a half
        ([255, 0, 0], {"saturation": 0}, [127, 127, 127]),
        ([216, 208, 192], {"white_balance": "d8d0c0"}, None),
        ([120, 60, 30], {"white_balance": "6500K"}, [120, 60, 30]),
        ([300, -40, 128], {"white_balance": 6500}, [300, -40, 128]),
    ],
)
def test_colours_change_in_linear_light(colour, flags, expected):
    found = levels(colour, **flags)
    assert_allclose(found, expected or found.mean(), atol=0.7)


def test_more_kelvin_is_warmer_and_more_tint_is_magenta():
    red, green, blue = levels([128] * 3, white_balance=9000)
    assert red > green + 4 > blue + 8
    red, green, blue = levels([128] * 3, tint=30)
    assert red == pytest.approx(blue, abs=0.1) and red > green + 8


def test_view_dependent_colour_is_graded_too():
    rng, flags = np.random.default_rng(0), {"exposure": 0.8, "saturation": 0.4, "white_balance": 4000}
    splats = balls(np.zeros((200, 3)), rng.uniform(0.2, 0.7, (200, 3)), 1)
    splats.sh[:, 1:] = rng.normal(0, 0.05, (200, 3, 3))
    flat = replace(splats, sh=balls(splats.means, seen(splats), 1).sh)
    assert np.abs(seen(graded(splats, **flags)) - seen(graded(flat, **flags))).mean() < 0.3 / 255


@pytest.mark.parametrize(
    "text",
    [
        SWAP,
        '\ufeff# made by hand\r\nTITLE "1 look"\r\n\r\n' + SWAP.lower().replace("\n", "\r\n").replace(" ", "\t"),
        "DOMAIN_MIN 0 0 0\nDOMAIN_MAX 2,0 2,0 2,0\n" + SWAP.replace("1", "2,0"),
        "LUT_1D_SIZE 2\nLUT_3D_INPUT_RANGE 0 4\n" + SWAP.replace("2\n", "2\n0 0 0\n4 4 4\n"),
    ],
)
def test_a_cube_as_tools_save_it(text, tmp_path):
    (tmp_path / "look.cube").write_bytes(text.encode())
    assert_allclose(levels([200, 100, 50], lut=tmp_path / "look.cube"), [50, 200, 100], atol=0.01)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SWAP[:-6], "7 entries"),
        (SWAP[14:], "no LUT_3D_SIZE"),
        (SWAP + "1 1", "three numbers"),
        (SWAP.replace("1", "1e99"), "out of range"),
    ],
)
def test_a_damaged_cube_is_refused(text, cause, tmp_path):
    (tmp_path / "look.cube").write_text(text)
    with pytest.raises(UserError, match=f"look.cube .*{cause}"):
        levels([0, 0, 0], lut=tmp_path / "look.cube")
