from itertools import pairwise

import numpy as np
import pytest

from tests.support.moving_splats import moving_frames
from tests.support.player import write_groups
from tests.support.sequences import InMemory, sphere
from tests.support.stored_runs import write_counting_wav
from volucap_gs import UserError, edit_sequence, export_sequence
from volucap_gs.scene.splat_frame import SplatFrame
from volucap_gs.scene.splats import Splats

FRAMES = list(moving_frames(2000, 4, turnover=0))


def test_a_limit_drops_hidden_splats_first():
    splats = Splats.joined(sphere([0, 1, 0], 0.3, [1, 1, 1], 600), sphere([0, 1, 0], 0.4, [0.8, 0.2, 0.2], 900))
    kept = edit_sequence(InMemory([SplatFrame(1, splats, np.arange(1500))]), max_splats=900).at(1)
    assert len(kept.splats) == 900 and (kept.ids >= 600).mean() > 0.97


def test_splats_do_not_blink_and_the_order_of_reading_does_not_matter():
    frames = list(edit_sequence(InMemory(FRAMES), max_splats="1k"))
    assert all(np.isin(now.ids, before.ids).mean() > 0.97 for before, now in pairwise(frames))
    assert np.array_equal(edit_sequence(InMemory(FRAMES), max_splats="1k").at(3).ids, frames[2].ids)


@pytest.mark.parametrize(
    ("name", "format", "megabytes"), [("a.vgs", None, 0.04), ("a", "spz", 0.12), ("a.usd", None, 0.4)]
)
def test_the_whole_delivery_fits(name, format, megabytes, tmp_path):
    take = write_groups(tmp_path / "take.vgs", [FRAMES])
    write_counting_wav(tmp_path / "take.wav", 0.2)
    options = {"format": format, "proxy": True, "proxy_triangles": 200}
    export_sequence(take, tmp_path / "out" / name, total_mb=megabytes, **options)
    files = list((tmp_path / "out").rglob("[!.]*.*"))
    assert {".wav", ".glb"} < {path.suffix for path in files}
    assert 0.85 < sum(path.stat().st_size for path in files) / 1e6 / megabytes <= 1
    with pytest.raises(UserError, match=r"--total-mb 0\.01 is under .* of the other files"):
        export_sequence(take, tmp_path / "none" / name, total_mb=0.01, **options)
    assert not (tmp_path / "none").exists()
