import pytest

from volucap_gs.config.settings import Settings, resolve_settings
from volucap_gs.config.studio import read_studio
from volucap_gs.core.errors import UserError
from volucap_gs.io.takes.options import TakeSources


def studio(root, text, name="volucap-studio.toml", encoding="utf-8"):
    (root / "rig ü").mkdir(exist_ok=True)
    (root / "rig ü/monday.xml").touch()
    (root / name).write_bytes(text.encode(encoding))
    return read_studio(root / "REC001", None)


def test_a_file_saved_by_notepad(tmp_path):
    text = "Calibration = 'rig ü\\monday.xml'\r\nFPS = '29,97'\r\nUp = '+Z'\r\nmetres-per-unit = '0,001'\r\n"
    found = studio(tmp_path, text, "Volucap-Studio.toml.txt", "utf-8-sig")
    assert found.sources == TakeSources(calibration=tmp_path / "rig ü/monday.xml", fps=29.97)
    assert found.settings == {"up": "z", "metres_per_unit": 0.001}


def test_the_nearer_file_wins_and_flags_win_over_both(tmp_path):
    (tmp_path / "monday").mkdir()
    studio(tmp_path, 'fps = "30000/1001"\nmasks = "sam"\nup = "y"')
    studio(tmp_path / "monday", 'masks = "Given+Plate"')
    found = read_studio(tmp_path / "monday/REC001", tmp_path)
    chosen, _ = resolve_settings(None, {"up": "-z"}, found.settings)
    assert (found.sources.fps, chosen.masks, chosen.up) == (30000 / 1001, "given+plate", "-z")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "not a version 1"),
        ('calibraton = "a"', "use calibration"),
        ('calibration = "gone.xml"', "gone.xml does not exist"),
        ('calibration = "D:\\rigs\\today.xml"', "single quotes"),
        ('calibration = "C:\\Users\\a.xml"', "single quotes"),
        ('calibration = "D:\\studio.xml"', "single quotes"),
        ("fps =\N{NO-BREAK SPACE}25", "no-break spaces"),
        ("fps = 0", "fps = 0"),
        ('metres_per_unit = "1,000"', "metres_per_unit = 1,000"),
        ('up = "sky"', "such as z"),
        ('masks = "green"', "given\\+plate"),
        pytest.param("#" * 1_000_001, "over 1 MB", id="huge"),
    ],
)
def test_a_fault_is_named_with_its_file(tmp_path, text, message):
    with pytest.raises(UserError, match=f"volucap-studio.toml.*{message}"):
        studio(tmp_path, text)


def test_a_path_in_the_settings_makes_a_plain_folder_name():
    names = {Settings(sam_model=path).folder_name("tracked") for path in ("D:\\models\\sam", "D:/models/sam")}
    assert len(names) == 2
    assert not set("".join(names)) & set(":/\\")
