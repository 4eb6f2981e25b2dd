import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from volucap_gs.config.settings import Settings, built_in_profiles, resolve_settings
from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import frames_text, select_frames


@pytest.mark.parametrize(
    "text", ["3000k", "3m", "3000000", "3M", "3,000,000", "3.000.000", "3 000 000", "3.0m", "3,0M"]
)
def test_counts_as_people_type_them(text):
    assert resolve_settings(None, {"max_splats": text})[0].max_splats == 3_000_000


@pytest.mark.parametrize(("text", "pixels"), [("1k", 1024), ("4K", 4096), ("6k", 6144), ("1500", 1500), ("900px", 900)])
def test_resolutions(text, pixels):
    assert resolve_settings(None, {"res": text})[0].res == pixels


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("max_splats", "1.500k"),
        ("max_splats", "lots"),
        ("max_splats", "0"),
        ("res", "4"),
        ("res", "hd"),
        ("sh_degree", 4),
    ],
)
def test_a_bad_flag_is_named(flag, value):
    with pytest.raises(UserError, match=f"--{flag.replace('_', '-')} {value} "):
        resolve_settings(None, {flag: value})


def test_flags_win_over_the_profile():
    chosen, _ = resolve_settings("thesis", {"steps": "5k", "fill_budget": False, "res": None})
    assert (chosen.steps, chosen.fill_budget, chosen.res, chosen.crop_to_subject) == (5000, False, 4096, False)


def test_every_profile_loads_and_has_a_folder_of_its_own():
    assert sorted(built_in_profiles()) == ["elite", "preview", "production", "thesis", "wardrobe"]
    assert len({resolve_settings(name, {})[0].folder_name("splats") for name in [None, *built_in_profiles()]}) == 5
    assert Settings(seed=2).folder_name("splats") == "splats_4k_mcmc_3000k_seed-2"


def test_a_profile_saved_by_notepad(tmp_path):
    file = tmp_path / "my prófile.toml"
    file.write_bytes('Max-Splats = "1,5M"\r\n\r\nStrategy = "ADC"\r\naxes = "Z-Up"\r\n'.encode("utf-8-sig"))
    chosen, outputs = resolve_settings(str(file), {})
    assert (chosen.max_splats, chosen.strategy, outputs.axes) == (1_500_000, "adc", "z-up")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"max_splat = 5000", "use max_splats"),
        (b"res = 4k", "not valid TOML"),
        (b'steps = 5\nres = "4k', "not valid TOML.*line 2"),
        ("steps = 5".encode("utf-16"), "UTF-8"),
        (b"version = 2", "version"),
        (b"steps = -1", "steps = -1"),
        (b"steps = 5\nSteps = 6", "twice"),
    ],
)
def test_a_bad_profile_is_named_with_its_fault(tmp_path, content, message):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(UserError, match=f"mine.toml.*{message}"):
        resolve_settings(str(tmp_path / "mine.toml"), {})


@pytest.mark.parametrize(
    ("text", "frames"), [("2", [2]), ("1-12", [1, 2, 3, 5]), ("3-", [3, 5]), ("5, 1 - 2", [1, 2, 5])]
)
def test_frame_ranges(text, frames):
    assert select_frames(text, [1, 2, 3, 5]) == frames


@pytest.mark.parametrize("text", ["4", "3-1", "one", "", "1,,2"])
def test_a_range_that_matches_nothing_is_an_error(text):
    with pytest.raises(UserError, match="--frames"):
        select_frames(text, [1, 2, 3, 5])


@settings(derandomize=True, max_examples=50)
@given(st.sets(st.integers(0, 40), min_size=1))
def test_printed_ranges_can_be_typed_back(frames):
    assert select_frames(frames_text(sorted(frames)), range(41)) == sorted(frames)
