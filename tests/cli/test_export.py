import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from tests.support.moving_splats import assert_close, moving_frames
from tests.support.stored_runs import STAGE_FROM_CALIBRATION, samples_of, write_counting_wav, write_run
from tests.support.takes import contents
from volucap_gs import UserError, open_sequence
from volucap_gs.cli.export import app, describe_sequence
from volucap_gs.geometry.sh import basis
from volucap_gs.geometry.transforms import Similarity, normalized
from volucap_gs.io.splats.ply import read_ply
from volucap_gs.runs.groups import write_vgs
from volucap_gs.scene.box import parse_box
from volucap_gs.scene.splats import Splats

FRAMES = list(moving_frames(500, 5, group=3))


def export(source, out, *flags):
    result = CliRunner().invoke(app, [str(source), "--out", str(out), *map(str, flags)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("runs") / "run", FRAMES).path


@pytest.fixture
def vgs(run, tmp_path):
    export(run, tmp_path / "take.vgs")
    write_counting_wav(tmp_path / "take.wav", 0.2)
    return tmp_path / "take.vgs"


@pytest.mark.parametrize(
    ("flags", "placed"),
    [
        ([], lambda x, y, z: (-x, -y, z)),
        (["--for", "unreal"], lambda x, y, z: (-x, -y, z)),
        (["--axes", "z-up", "--scale", "100"], lambda x, y, z: (100 * x, -100 * z, 100 * y)),
        (["--axes", "calibration"], lambda x, y, z: (1000 * (x - 0.2), -1000 * (z + 0.1), 1000 * y)),
    ],
)
def test_axes_and_units(run, tmp_path, flags, placed):
    export(run, tmp_path, "--format", "ply", "--frames", "2-3", *flags)
    assert names_in(tmp_path) == ["REC001_000002.ply", "REC001_000003.ply"]
    found = read_ply(tmp_path / "REC001_000003.ply")
    assert found.sh_degree == 1
    assert_allclose(found.means.T, placed(*FRAMES[2].splats.means.T), atol=1e-3)


def test_unity_gets_the_same_image_in_left_handed_axes(run, tmp_path):
    export(run, tmp_path / "one.ply", "--for", "unity", "--frames", "2")
    found, source, flip = read_ply(tmp_path / "one.ply"), FRAMES[1].splats, np.array([1, 1, -1])
    assert_allclose(found.means * flip, source.means, atol=1e-6)
    axes, source_axes = (Rotation.from_quat(each.quats_wxyz, scalar_first=True).as_matrix() for each in (found, source))
    assert_allclose(flip[:, None] * axes * flip, source_axes, atol=1e-5)
    look = normalized(np.array([1.0, 2, 3]))
    assert_allclose(basis(look * flip) @ found.sh, basis(look)[:4] @ source.sh, atol=1e-5)


def test_supersplat_gets_a_folder_of_frames_alone_and_sound_beside_it(vgs, tmp_path):
    export(vgs, tmp_path / "web.v2", "--for", "supersplat", "--frames", "2,4")
    assert names_in(tmp_path / "web.v2") == ["REC001_000002.compressed.ply", "REC001_000004.compressed.ply"]
    assert_array_equal(samples_of(tmp_path / "web.v2.wav"), np.arange(320, 1280)[:, None] * [1, -1])


def test_boxes_and_sh_degree(run, tmp_path):
    boxes = "--crop", "-1,0,-1,1,0.5,1", "--crop", "1,2,1,-1,1,-1", "--remove", "0,0,-1,1,2,1"
    export(run, tmp_path / "a.ply", "--frames", "1", "--axes", "y-up", "--sh-degree", "0", *boxes)
    x, y, _ = FRAMES[0].splats.means.T
    expected = FRAMES[0].splats.rows((x < 0) & ((y < 0.5) | (y > 1))).with_sh_degree(0)
    assert_close(read_ply(tmp_path / "a.ply"), expected, position=1e-6, sh=1e-6)


@pytest.mark.parametrize("text", ["-1,0,-1,1,1.5,1", "[-1, 0, -1, 1, 1.5, 1]", "-1;0;-1;1;1,5;1", "1 1,5 1 -1 0 -1"])
def test_boxes_as_people_type_them(text):
    assert np.concatenate(parse_box("--crop", text)).tolist() == [-1, 0, -1, 1, 1.5, 1]


def test_a_vgs_keeps_the_calibration_the_groups_and_the_clock(vgs, tmp_path):
    report = export(vgs, tmp_path / "cut", "--format", "vgs", "--frames", "3-", "--quality", "90")
    assert "all kept" in report and "PSNR" in report
    cut = open_sequence(tmp_path / "cut.vgs")
    assert (cut.facts.start_timecode, [group.frames for group in cut.groups]) == ("10:00:01:00", [[3], [4, 5]])
    assert sorted(cut.at(5).ids) == sorted(FRAMES[4].ids)
    assert samples_of(cut.sound.path)[0, 0] == 640
    export(cut.path, tmp_path / "back.ply", "--frames", "5", "--axes", "calibration")
    millimetres = STAGE_FROM_CALIBRATION.inverse().apply(FRAMES[4].splats.means)
    assert np.median(cKDTree(millimetres).query(read_ply(tmp_path / "back.ply").means)[0]) < 3


def test_untracked_plys_go_in_frame_by_frame_and_come_out_where_they_were(run, tmp_path):
    export(run, tmp_path / "plys", "--format", "ply", "--axes", "z-up", "--frames", "1-2")
    export(tmp_path / "plys", tmp_path / "a.vgs", "--from-axes", "z-up", "--fps", "29,97")
    sequence = open_sequence(tmp_path / "a.vgs")
    assert (sequence.fps, len(sequence.groups), sequence.at(2).ids) == (29.97, 2, None)
    assert np.median(cKDTree(FRAMES[1].splats.means).query(sequence.at(2).splats.means)[0]) < 0.003


def test_a_target_size_is_met_from_below(run, tmp_path):
    report = export(run, tmp_path / "a.vgs", "--target-mb", 0.006)
    assert 5700 <= (tmp_path / "a.vgs").stat().st_size <= 6000
    assert "Lost" in report and "% dropped" in report


def test_a_long_take_meets_its_target_in_groups_of_bounded_length(tmp_path):
    run = write_run(tmp_path / "run", list(moving_frames(100, 75, 0, group=100)))
    export(run.path, tmp_path / "a.vgs", "--target-mb", 0.03)
    assert 28_500 <= (tmp_path / "a.vgs").stat().st_size <= 30_000
    assert [len(group.frames) for group in open_sequence(tmp_path / "a.vgs").groups] == [50, 25]


def test_a_target_beyond_the_finest_file_is_said(run, tmp_path):
    assert "well under 5 MB" in export(run, tmp_path / "a.vgs", "--target-mb", 5, "--frames", "1")


def test_memory_is_flat_in_the_length(tmp_path):
    peaks = []
    for length in (4, 4, 16):  # the first also loads the kernels
        folder = tmp_path / str(len(peaks))
        write_run(folder, list(moving_frames(1000, length, 3, group=2)))
        tracemalloc.start()
        export(folder, folder / "a.vgs")
        export(folder / "a.vgs", folder / "spz", "--format", "spz")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 4 * 1000 * 236  # twelve more frames take the room of less than four


@pytest.mark.parametrize("format", ["vgs", "ply", "compressed-ply", "spz"])
def test_an_empty_stage_is_valid(tmp_path, format):
    run = write_run(tmp_path / "run", [replace(FRAMES[0], splats=Splats.empty(1), ids=np.zeros(0, int)), FRAMES[1]])
    assert "frames 1-2" in export(run.path, tmp_path / "out", "--format", format)


def test_nothing_is_replaced_unasked_and_no_stale_frame_stays(run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    export(run, tmp_path, "--format", "spz", "--frames", "1-3")
    before = contents(tmp_path)
    with pytest.raises(UserError, match="add --overwrite"):
        export(run, tmp_path, "--format", "spz", "--frames", "4")
    assert contents(tmp_path) == before
    export(run, tmp_path, "--format", "spz", "--frames", "3-4", "--overwrite")
    assert names_in(tmp_path) == ["REC001_000003.spz", "REC001_000004.spz", "notes.txt"]


def test_the_input_is_never_written_to(run, vgs, tmp_path):
    export(run, tmp_path / "plys", "--format", "ply")
    before = contents(tmp_path), contents(run)
    attempts = [
        (vgs, vgs),
        (vgs, tmp_path / "take.spz", "--frames", "2"),
        (tmp_path / "plys", tmp_path / "plys", "--format", "compressed-ply"),
        (tmp_path / "plys" / "REC001_000002.ply", tmp_path / "plys", "--format", "ply"),
        (vgs, run / "ply", "--format", "ply"),
    ]
    for attempt in attempts:
        with pytest.raises(UserError, match="choose another --out"):
            export(*attempt, "--overwrite")
    assert (contents(tmp_path), contents(run)) == before


def test_a_damaged_group_stops_the_export_whole_and_the_rest_is_still_there(vgs, tmp_path, capsys):
    vgs.write_bytes(vgs.read_bytes()[:-9])
    for attempt in (lambda: export(vgs, tmp_path / "out", "--format", "ply"), lambda: describe_sequence(vgs)):
        with pytest.raises(UserError, match=r"Group 2 .*frames 4-5.*cut short"):
            attempt()
    assert "right for frames 1-3" in capsys.readouterr().out
    assert not (tmp_path / "out").exists()
    export(vgs, tmp_path / "out", "--format", "ply", "--frames", "1-3")
    assert len(names_in(tmp_path / "out")) == 3


def test_a_description_gives_a_box_that_crop_takes(vgs, tmp_path, capsys):
    describe_sequence(vgs)
    lines = {line[:11].strip(): line[11:] for line in capsys.readouterr().out.splitlines()}
    assert (lines["Frames"], lines["Timecode"], lines["Groups"]) == (
        "1-5 at 25 fps, 0.20 s",
        "10:00:00:23",
        "2: 1-3, 4-5",
    )
    export(vgs, tmp_path / "a.ply", "--frames", "1", "--crop", lines["Bounds"].split()[0])
    assert len(read_ply(tmp_path / "a.ply")) == 500


def test_a_far_origin_gets_doubles_or_a_refusal(tmp_path):
    run = write_run(tmp_path / "run", FRAMES[:1], Similarity(translation=np.array([-5e6, 0, 0]))).path
    assert "doubles" in export(run, tmp_path / "a.ply", "--axes", "calibration")
    assert_allclose(read_ply(tmp_path / "a.ply").means - [5e6, 0, 0], FRAMES[0].splats.means, atol=1e-6)
    with pytest.raises(UserError, match="too far from the origin"):
        export(run, tmp_path / "a.spz", "--axes", "calibration")


def test_a_name_from_a_header_stays_inside_the_folder(vgs, tmp_path):
    sequence = open_sequence(vgs)
    write_vgs(tmp_path / "odd.vgs", replace(sequence.facts, name="../day 1: A"), [sequence.group(1).packed()])
    export(tmp_path / "odd.vgs", tmp_path / "out", "--format", "spz", "--frames", "4")
    assert names_in(tmp_path / "out") == ["_day 1_ A_000004.spz"]


@pytest.mark.parametrize(
    ("out", "flags", "message"),
    [
        ("out", "", "Say what to write"),
        ("a.ply", "", "one frame only"),
        ("a.ply", "--format vgs", r"end it in \.vgs"),
        ("a.usdz", "--format usd", "archive"),
        ("a.usd", "", "pip install"),
        ("a.vgs", "--axes z-up", "always Y up"),
        ("a.vgs", "--quality 101", "from 0 to 100"),
        ("a.vgs", "--quality 50 --target-mb 1", "give one of them"),
        ("a.vgs", "--target-mb 0.0001", "no room"),
        ("a.vgs", "--crop 1,2,3", "is not a box"),
        ("a.vgs", "--crop 7,7,7,8,8,8", "leave no splats"),
        ("a.vgs", "--frames 9", "choose from 1-5"),
        ("a.vgs", "--from-axes calibration", "which way is up"),
        ("a.vgs", "--fps 30", "knows its own"),
        ("out", "--format ply --quality 50", "is for --format vgs"),
        ("out", "--format ply --scale 0", "--scale 0.0 .* greater than 0"),
        ("out", "--format ply --sh-degree 4", "from 0 to 3"),
        ("out", "--format spz --for unity", "does not write spz"),
    ],
)
def test_a_mistake_gets_a_sentence_and_leaves_nothing(run, tmp_path, monkeypatch, out, flags, message):
    monkeypatch.setitem(sys.modules, "pxr", None)
    with pytest.raises(UserError, match=message):
        export(run, tmp_path / out, *flags.split())
    assert names_in(tmp_path) == []
