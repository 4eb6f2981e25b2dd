import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plyfile import PlyData

from tests.support.moving_splats import assert_close, in_order_of, moving_frames
from tests.support.stored_runs import write_run
from volucap_gs import UserError, open_sequence
from volucap_gs.io.splats.ply import write_ply
from volucap_gs.runs import groups

FRAMES = list(moving_frames(300, 5, group=3))
EXACT = {"position": 1e-6, "rotation": 0.01, "size": 1e-5, "opacity": 1e-6, "sh": 1e-5}
CODED = {"position": 0.02, "sh": 0.2}


@pytest.fixture
def run(tmp_path):
    """With its groups and its .vgs."""
    folder = write_run(tmp_path / "run", FRAMES)
    for group in (FRAMES[:3], FRAMES[3:]):
        with folder.publish(groups.group_path(folder.path, group[0].number)) as temp:
            temp.write_bytes(groups.encode_group(iter(group)))
    blobs = (path.read_bytes() for path in groups.stored_groups(folder.path))
    groups.write_vgs(folder.path / "REC001.vgs", groups.run_facts(folder.plan(), 1), blobs)
    return folder


def assert_holds(path, frames, limits):
    sequence = open_sequence(path)
    assert (sequence.frames, sequence.fps, sequence.sh_degree) == ([frame.number for frame in frames], 25, 1)
    for source, found in zip(frames, sequence, strict=True):
        assert found.is_key == source.is_key
        assert_close(in_order_of(source, found), source.splats, **limits)
    return sequence


def write_plys(folder, *names):
    folder.mkdir()
    for name, frame in zip(names, FRAMES, strict=False):
        write_ply(folder / name, frame.splats)
    return folder


def test_a_run_and_its_plys_come_back_on_the_stage(run):
    assert_holds(run.path, FRAMES, EXACT)
    assert_holds(str(run.ply_folder), FRAMES, EXACT)
    assert assert_holds(run.ply_path(3), FRAMES[2:3], EXACT).facts.start_timecode == "10:00:01:00"


def test_a_run_opens_from_its_groups_or_vgs_without_plys(run):
    for frame in (1, 2, 5):
        run.ply_path(frame).unlink()
    vgs = (run.path / "REC001.vgs").rename(run.path / "elsewhere")
    sequence = assert_holds(run.path, FRAMES, CODED)
    assert_close(sequence.at(3).splats, FRAMES[2].splats, **EXACT)
    vgs.rename(run.path / "REC001.vgs")
    for gone in (run.path / "run" / "groups", run.ply_folder, run.path / "run"):
        shutil.rmtree(gone)
        assert assert_holds(run.path, FRAMES, CODED).facts.start_timecode == "10:00:00:23"


def test_a_damaged_vgs_does_not_hide_a_runs_plys(run):
    (run.path / "REC001.vgs").write_bytes(b"VGSF")
    assert_holds(run.path, FRAMES, EXACT)


def test_a_damaged_plan_is_read_from_its_copy(run):
    (run.path / "run" / "plan.json").write_text("{")
    assert_holds(run.path, FRAMES, EXACT)
    (run.path / "run" / "copies" / "plan.json").write_text("{")
    with pytest.raises(UserError, match="its copy are damaged"):
        open_sequence(run.ply_folder)


def test_seeking_gives_what_playing_gives(run):
    sequence = open_sequence(run.path / "REC001.vgs")
    played = {frame.number: frame for frame in sequence}
    for number in (5, 2, 2, 3, 1, 4.0):
        assert_array_equal(sequence.at(number).splats.means, played[number].splats.means)
    for number in (0, 2.5):
        with pytest.raises(UserError, match=f"no frame {number}: choose from 1-5"):
            sequence.at(number)


@pytest.mark.parametrize(
    ("names", "name", "frames"),
    [
        (["Tänzer 10.PLY", "Tänzer 9.ply", "._Tänzer 9.ply", "notes.txt"], "Tänzer", [9, 10]),
        (["REC008_0001_30000.ply", "REC008_0000_30000.ply"], "REC008", [0, 1]),
        (["3.ply", "1.ply"], "plys", [1, 3]),
        (["point_cloud.ply"], "point_cloud", [1]),
        (["shot2_000040.ply"], "shot2", [40]),
    ],
)
def test_frame_numbers_come_from_the_names(tmp_path, names, name, frames):
    sequence = open_sequence(write_plys(tmp_path / "plys", *names), ply_axes="y-up", fps=30)
    assert (sequence.facts.name, sequence.frames, sequence.fps) == (name, frames, 30)
    assert sequence.at(frames[-1]).ids is None
    assert_close(sequence.at(frames[-1]).splats, FRAMES[0].splats, **EXACT)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a_1.ply", "b_2.ply"], "mixes differently named"),
        (["a_1.ply", "a_01.ply"], "ambiguous"),
        (["a_1_1.ply", "a_2_2.ply"], "ambiguous"),
        (["a.vgs", "b.vgs"], "several sequences"),
        ([], "holds no splats"),
    ],
)
def test_an_ambiguous_folder_is_an_error(tmp_path, names, message):
    with pytest.raises(UserError, match=message):
        open_sequence(write_plys(tmp_path / "plys", *names))


def test_plys_with_infinities_nans_or_extra_sh_bands_are_read(tmp_path):
    (tmp_path / "run").write_text("a file, not a run's folder")
    folder, splats = write_plys(tmp_path / "ply", "a1.ply"), FRAMES[0].splats
    write_ply(folder / "a2.ply", splats.with_sh_degree(4))
    ply = PlyData.read(folder / "a1.ply", mmap=False)
    ply["vertex"]["opacity"][:2], ply["vertex"]["x"][2] = (np.inf, -np.inf), np.nan
    ply.write(folder / "a1.ply")
    first, second = open_sequence(folder)
    assert (len(first.splats), first.splats.sh_degree, second.splats.sh_degree) == (299, 3, 3)
    assert first.splats.opacity_logits[:2].tolist() == [30, -30]
    assert_allclose(second.splats.means, splats.means * [-1, -1, 1], atol=1e-6)


def test_importing_is_light_and_decoding_needs_no_torch(run):
    script = (
        "import sys, volucap_gs; assert 'numpy' not in sys.modules;"
        "print(len(volucap_gs.open_sequence(sys.argv[1]).at(2).splats), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, run.path / "REC001.vgs"]).split() == [
        b"300",
        b"False",
    ]
