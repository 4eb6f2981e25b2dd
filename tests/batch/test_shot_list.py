from datetime import datetime
from pathlib import Path

import pytest

from volucap_gs.batch.shot_list import ShotType, read_shot_list
from volucap_gs.batch.take_queue import parse_deadline, queue_entries
from volucap_gs.batch.take_spec import InputNotReady
from volucap_gs.config.arguments import TakeArguments
from volucap_gs.core.errors import UserError

CLEAN = 'shot,type,actor,notes\nC1,calibration,,\nP1,clean plate,,\nR1,take,Zoë,"spin, then ""jump"""\n'


def saved(folder, text, encoding="utf-8"):
    (folder / "shots.csv").write_bytes(text.encode(encoding))
    return folder / "shots.csv"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\nMonday, stage 2;;\n;;\nShot Name;TYPE;Actor;Notes\nC1;Calibration\n;;;\n\nP1;CleanPlate\n R1 ;Take;Zoë;"
        'spin, then "jump"',
        "Notes\tType\tLens\tShot\tActor\n\tcalib\t\tC1\nlunch\n\tclean-plate\t\tP1\n"
        'spin, then "jump"\ttake\t35\tR1\tZoë',
    ],
)
def test_a_list_reads_alike_however_it_was_saved(tmp_path, text):
    rows = read_shot_list(saved(tmp_path, text))
    assert [(row.name, row.kind) for row in rows] == [
        ("C1", ShotType.CALIBRATION),
        ("P1", ShotType.PLATE),
        ("R1", ShotType.TAKE),
    ]
    assert (rows[2].actor, rows[2].notes) == ("Zoë", 'spin, then "jump"')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("calibration", "calibraton"), "line 2.*calibraton"),
        (CLEAN.replace("C1,calibration", "C1,"), "line 2: C1 has no type"),
        (CLEAN.replace("C1,", ","), "line 2.*no shot name"),
        (CLEAN.replace("plate,,", 'plate,,"open'), "line 3.*never closed"),
        (CLEAN + "R2,take,A,one, two\n", "line 5 has more cells"),
        ("shot,Shot name,type\n", "two columns"),
        ("R1,take\n", "no header"),
    ],
)
def test_a_list_that_could_pair_wrongly_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_shot_list(saved(tmp_path, text))


def test_only_the_documented_headings_are_read(tmp_path):
    text = "SHOT,Type,Name,Path,skip-cameras,Only Cameras\nR1,take,Ana,elsewhere,7,CAM0*"
    (row,) = read_shot_list(saved(tmp_path, text))
    assert (row.name, row.file, row.skip_cameras, row.only_cameras) == ("R1", "", "7", "CAM0*")


def test_a_list_in_a_code_page_names_the_remedy(tmp_path):
    with pytest.raises(UserError, match="CSV UTF-8"):
        read_shot_list(saved(tmp_path, CLEAN, "cp1252"))


@pytest.fixture
def day(tmp_path, tiny_take):
    day = tmp_path / "day"
    for name in ("R0", "R1_blue", "R2", "R3", "R4"):
        (day / name / "frames").mkdir(parents=True)
    for name in ("P1", "P2", "C2", "solved"):
        (day / name).mkdir()
    for name in ("c1.XML", "C2/cameras.xml", "solved/noon.xml", "R3/calibration.xml"):
        (day / name).write_bytes((tiny_take / "calibration.xml").read_bytes())
    return day


def entries(*arguments, **flags):
    return queue_entries([str(each) for each in arguments], TakeArguments(**flags))


def test_each_take_gets_what_was_recorded_last_before_it(day):
    rows = "R0,take", "C1,calib", "P1,plate", "R1,take", "C2,calib", "R2,take", "P2,plate", r"C3,calib,solved\noon.xml"
    listed = entries(saved(day, "\n".join(["shot,type,file", *rows, "R4,take", "C4,calib"])), calibration=Path("typed"))
    specs = [entry.make_spec() for entry in listed]
    assert [Path(spec.folder).name for spec in specs] == ["R0", "R1_blue", "R2", "R4"]
    calibrations = [Path("typed"), *(day / name for name in ("c1.XML", "C2/cameras.xml", "solved/noon.xml"))]
    assert [spec.arguments.calibration for spec in specs] == calibrations
    assert [spec.arguments.cleanplate for spec in specs] == [None, *(day / f"P{n}" for n in (1, 1, 2))]


@pytest.mark.parametrize("row", ["C9,calibration", "P2,calibration", "C2,calibration,late.xml", "P9,clean plate"])
def test_a_take_never_falls_back_on_an_older_calibration_or_plate(day, row):
    (entry,) = entries(saved(day, f"shot,type,file\nC1,calibration\nP1,clean plate\n{row}\nR3,take"))
    with pytest.raises(InputNotReady, match=row[:2]):
        entry.make_spec()


def test_a_second_calibration_of_one_name_needs_its_own_file(day):
    rows = "shot,type,file\nC1,calibration\nR2,take\nc1,calibration,{}\nR3,take"
    with pytest.raises(UserError, match=r"line 4.*line 2"):
        entries(saved(day, rows.format("")))
    _, later = entries(saved(day, rows.format("solved/noon.xml")))
    assert later.make_spec().arguments.calibration == day / "solved" / "noon.xml"


def test_a_rows_frames_profile_and_priority_count(day):
    (day / "mine.toml").touch()
    rows = "R0;take;;;low", "R1;take;1-3,8;mine.toml", "R2;take;;preview;10", "R3;take;12-Jan;;2"
    listed = entries(saved(day, "\n".join(["shot;type;frames;profile;priority", *rows])), frames="5", profile="thesis")
    assert [entry.name for entry in sorted(listed, key=lambda entry: entry.rank)] == ["R3", "R2", "R1", "R0"]
    assert [(entry.make_spec().arguments.frames, entry.make_spec().arguments.profile) for entry in listed[:3]] == [
        ("5", "thesis"),
        ("1-3,8", str(day / "mine.toml")),
        ("5", "preview"),
    ]
    with pytest.raises(UserError, match=r"line 5.*date"):
        listed[3].make_spec()


def test_folders_wildcards_names_and_a_days_folder_all_name_takes(day):
    def names(*arguments, **flags):
        return [Path(entry.make_spec().folder).name for entry in entries(*arguments, **flags)]

    takes = ["R0", "R1_blue", "R2", "R3", "R4"]
    assert names(day) == names(day / "R*") == names("R*", root=day) == takes
    assert names(day / "R2", day / "c1.XML", day / "R[23]") == ["R2", "R3"]
    assert names("r1", root=day) == ["R1_blue"]
    saved(day, "shot,type\nR4,take")
    assert names(day) == ["R4"]
    with pytest.raises(UserError, match="give it alone"):
        names(day / "*")
    with pytest.raises(UserError, match="Nothing matches"):
        names(day / "X*")


@pytest.mark.parametrize(
    ("text", "day_and_time"),
    [
        ("07:00", (2, 7, 0)),
        ("7", (2, 7, 0)),
        ("23.30", (1, 23, 30)),
        ("7pm", (1, 19, 0)),
        ("2030-01-04 06:00", (4, 6, 0)),
    ],
)
def test_until_is_the_next_such_time(text, day_and_time):
    assert parse_deadline(text, datetime(2030, 1, 1, 18)) == datetime(2030, 1, *day_and_time)


@pytest.mark.parametrize("text", ["25:00", "dawn", "2029-12-31T07:00"])
def test_until_must_be_in_the_future(text):
    with pytest.raises(UserError, match="like 07:00"):
        parse_deadline(text, datetime(2030, 1, 1, 18))


@pytest.mark.parametrize("heading", ["Frame range", "Skip cams", "Cameras to skip", "only camera"])
def test_a_column_that_seems_to_choose_frames_or_cameras_is_never_ignored(tmp_path, heading):
    (path := tmp_path / "shots.csv").write_text(f"Shot,Type,{heading}\nREC001,take,7\n")
    with pytest.raises(UserError, match=heading):
        read_shot_list(path)


def test_a_remark_in_a_heading_and_other_columns_make_no_difference(tmp_path):
    (path := tmp_path / "shots.csv").write_text(
        "Shot,Type,Frames (optional),Frame count,Camera notes\nA,take,7,125,x\n"
    )
    assert read_shot_list(path)[0].frames == "7"
