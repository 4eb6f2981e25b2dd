"""`export --for web`, and a run's own page."""

import base64
from pathlib import Path

import av
import pytest

from tests.support.commands import volucap
from tests.support.moving_splats import moving_frames
from tests.support.pages import parsed
from tests.support.player import write_groups
from tests.support.stored_runs import write_counting_wav
from tests.support.studio import Studio, clean_by_hand
from volucap_gs import open_sequence
from volucap_gs.export import web
from volucap_gs.web import run_player


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_groups(tmp_path / "take.vgs", [moving_frames(2000, 4)])


def held_by(page):
    return b"".join(base64.b64decode(each.text) for each in parsed(Path(page)).find_class("vgs"))


def export(*flags, source="take.vgs"):
    return volucap("export", source, "--for", "web", *flags)[1]


def test_a_coded_take_is_not_coded_again():
    assert not volucap("export", "take.vgs", "--out", "Take.HTML")[1] and not export("--out", "site")
    assert held_by("Take.HTML") == Path("site/take.vgs").read_bytes() == Path("take.vgs").read_bytes()


def test_a_part_has_its_own_sound_and_an_earlier_exports_is_removed():
    write_counting_wav(Path("take.wav"), 1)
    assert not export("--out", "site", "--frames", "2-3")
    with av.open("site/take.mp3") as sound:
        assert sum(frame.samples for frame in sound.decode()) == pytest.approx(48000 * 2 / 25, abs=50)
    assert open_sequence("site/take.vgs").frames == [2, 3] and not Path("site.wav").exists()
    Path("take.wav").unlink()
    assert "--overwrite" in export("--out", "site")
    assert not export("--out", "site", "--overwrite") and not Path("site/take.mp3").exists()


@pytest.mark.parametrize("out", ["take.html", "site"])
def test_the_target_size_counts_the_player_and_the_sound(out):
    def size():
        return sum(path.stat().st_size for path in [Path(out), *Path(out).glob("[a-z]*")] if path.is_file())

    write_counting_wav(Path("take.wav"), 1)
    export("--out", out)
    target = size() - 15_000
    assert not export("--out", out, "--overwrite", "--target-mb", target / 1e6)
    assert target - 5000 < size() <= target
    assert "of player and sound" in export("--out", out, "--overwrite", "--target-mb", 1)


def test_what_cannot_be_played_is_refused(monkeypatch):
    assert "does not write ply" in export("--out", "site", "--format", "ply")
    assert "end it in .html" in export("--out", "take.usd")
    assert "would mix with the input" in export("--out", ".")
    monkeypatch.setattr(web, "MAX_EMBEDDED_BYTES", 1000)
    assert "give a folder" in export("--out", "take.html")
    Path("cut.vgs").write_bytes(Path("take.vgs").read_bytes()[:-9])
    assert "cut short" in export("--out", "site", source="cut.vgs")
    assert not Path("take.html").exists() and not Path("site").exists()


def test_a_run_has_a_page_that_its_report_links_to_and_an_edit_reaches_the_export(small_take, monkeypatch):
    studio = Studio(small_take)
    studio.take()
    assert held_by("run/play.html") == Path("run/R.vgs").read_bytes()
    assert "play.html" in parsed(Path("run/report.html")).xpath("//a/@href")
    assert not export("--out", "same.html", source="run") and held_by("same.html") == held_by("run/play.html")
    clean_by_hand("run/ply/R_000002.ply")
    assert not export("--out", "site", source="run")
    assert len(open_sequence("site/take.vgs").at(2).splats) == len(open_sequence("run").at(2).splats)
    assert held_by("same.html") != Path("site/take.vgs").read_bytes()
    monkeypatch.setattr(run_player, "MAX_EMBEDDED_BYTES", 1000)
    studio.take()
    assert not Path("run/play.html").exists() and not parsed(Path("run/report.html")).xpath("//a[@href='play.html']")
