"""`wardrobe`, `report`, and the page that every run leaves."""

import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.support.browser import browser_page
from tests.support.pages import figure_in, parsed, pixels_of, text_of
from tests.support.takes import contents, copy_of, run_take
from volucap_gs.cli.app import app
from volucap_gs.cli.display import Display
from volucap_gs.core.errors import UserError
from volucap_gs.io.media.images import read_colour, write_image
from volucap_gs.report import run_page
from volucap_gs.report.images import BACKGROUND
from volucap_gs.runs.folder import RunFolder
from volucap_gs.runs.report import Report
from volucap_gs.sequences.run_dataset import open_run_dataset

MARKUP = "<img src=x onerror=document.title='run'> [bold]$x^{$"
ODD_NAME = "coat &amp; {{ 7 }} [red] ü"  # Windows allows no angle brackets in a folder's name
CPU = "--device", "cpu"


def invoke(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments), *CPU], catch_exceptions=False).output


@pytest.fixture(scope="module")
def run(small_take, tmp_path_factory):
    """CAM05 is far too dark, and CAM02 lacks frame 2."""
    folder = tmp_path_factory.mktemp("run")
    take = copy_of(small_take, folder)
    for path in (take / "frames" / "CAM05").iterdir():
        write_image(path, read_colour(path) // 5)
    next((take / "frames" / "CAM02").glob("*2.*")).unlink()
    run_take(take, folder / "out")
    return folder / "out"


@pytest.fixture
def own_run(run, tmp_path):
    return shutil.copytree(run, tmp_path / "copy")


def edit(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | fields))


@pytest.fixture(scope="module")
def awkward_run(run, tmp_path_factory):
    out = shutil.copytree(run, tmp_path_factory.mktemp("awkward") / ODD_NAME)
    dim = {"gains": [0.8, 0.8, 0.8], "turn_degrees": [0, 0, 0], "shift_px": 0}
    cameras = {MARKUP: dim, "CAM01": dim | {"gains": [1, 1, 1]}}
    edit(out / "report.json", warnings=[MARKUP + "w" * 200], cameras=cameras, failures=[{"frame": 9, "reason": MARKUP}])
    invoke("report", out)
    return out


@pytest.fixture(scope="module")
def wardrobe(small_take, tmp_path_factory):
    """Two outfits, and one whose masks are all black."""
    folder = tmp_path_factory.mktemp("wardrobe")
    odd, empty = (shutil.copytree(small_take, folder / name) for name in (ODD_NAME, "nobody"))
    for path in empty.glob("masks/*/*"):
        write_image(path, np.zeros(read_colour(path).shape[:2], np.uint8))
    arguments = "wardrobe", small_take, empty, odd, "--steps", 100, "--frame", 2, "--out", folder / "out", *CPU
    return folder / "out" / "wardrobe.html", CliRunner().invoke(app, list(map(str, arguments)))


def test_a_run_leaves_a_page_with_its_figures_images_and_warnings(run):
    page, report = run / "report.html", Report.model_validate_json((run / "report.json").read_bytes())
    text, tree = text_of(page), parsed(page)
    assert f"{report.totals.psnr:.2f}" in text
    assert f"At quarter size, dB{report.totals.quarter_size_psnr:.2f}" in text.replace("dB ", "dB")
    assert "Frame 2: CAM02 is left out" in text
    assert len(tree.findall(".//svg")) == 7
    assert len({each.get("src") for each in tree.xpath("//*[@class='sheet']//img")}) == 3
    worst = min(report.frames, key=lambda record: record.psnr)
    assert f"Frame {worst.frame} {worst.psnr:.2f} dB; shown in CAM05" in text
    assert tree.xpath("//h2[.='The worst cameras']/following::h3")[0].text.strip() == "CAM05"


def test_the_held_out_cameras_on_a_page_add_up_to_the_runs_score(wardrobe, small_take):
    (page,) = (wardrobe[0].parent / small_take.name).glob("*/report.html")
    psnrs = [float(row[1].text) for row in parsed(page).xpath("//details[1]//tbody/tr[contains(td, 'held out')]")]
    report = Report.model_validate_json(page.with_suffix(".json").read_bytes())
    assert np.mean(psnrs) == pytest.approx(report.totals.psnr, abs=0.02)


def test_a_rerun_with_nothing_to_do_leaves_the_page_alone(run, own_run, small_take):
    before = contents(own_run)["report.html"]
    run_take(run.parent / small_take.name, own_run)
    assert contents(own_run)["report.html"] == before


def test_a_failure_to_draw_fails_no_run_and_is_tried_again(run, own_run, small_take, monkeypatch, caplog):
    take, page = run.parent / small_take.name, own_run / "report.html"
    page.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(run_page, "draw_run", lambda *_: 1 / 0)
        run_take(take, own_run)
    assert "could not be drawn" in caplog.text
    assert "CAM02 is left out" in text_of(page) and "Contact sheet" not in text_of(page)
    run_take(take, own_run)
    assert "Contact sheet" in text_of(page)


def test_report_rebuilds_the_same_page(run, own_run):
    (own_run / "report.html").unlink()
    assert str(own_run / "report.html") in invoke("report", own_run / "report.json")
    assert text_of(own_run / "report.html") == text_of(run / "report.html")


def test_a_page_keeps_its_photographs_when_the_take_has_gone(own_run, tmp_path):
    folder = RunFolder(own_run, "")
    folder.write_plan(folder.plan().model_copy(update={"source": str(tmp_path / "gone")}))
    assert "kept" in invoke("report", own_run)
    assert "The worst cameras" in text_of(own_run / "report.html")
    (own_run / "report.json").write_text("{")
    invoke("report", own_run, "--out", tmp_path / "new.html")
    assert all(words in text_of(tmp_path / "new.html") for words in ("no longer", "damaged", "Contact sheet"))


def test_a_take_is_reopened_with_the_flags_that_found_it(small_take, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    take = copy_of(small_take, tmp_path)
    (take / "calibration.xml").rename("rig.xml")
    shutil.rmtree(take / "masks")
    flags = "--calibration", "rig.xml", "--fps", 50, "--frames", 1, "--steps", 10, "--no-ply", "--out", "out"
    assert "report.html" in invoke("take", take.name, *flags)
    assert "The worst cameras" in text_of(tmp_path / "out" / "report.html")
    monkeypatch.chdir(take)
    reopened = open_run_dataset(tmp_path / "out").take
    assert (reopened.calibration.resolve(), reopened.fps) == ((tmp_path / "rig.xml").resolve(), 50)


def test_runs_are_compared_with_the_settings_that_differ(run, own_run, tmp_path):
    settings = json.loads((run / "report.json").read_bytes())["settings"]
    edit(own_run / "report.json", settings=settings | {"seed": 77}, held_out=["CAM01"])
    assert "2. copy" in invoke("report", run, own_run, "--out-root", tmp_path)
    text = text_of(tmp_path / "comparison.html")
    assert "seed077" in text and "strategy" not in text
    assert "differ in: held-out cameras." in text
    assert len(parsed(tmp_path / "comparison.html").findall(".//img")) == 2


def test_the_terminal_names_cameras_to_check(awkward_run, capsys):
    Display().show_report(Report.model_validate_json((awkward_run / "report.json").read_bytes()), awkward_run)
    said = capsys.readouterr().out
    assert f"Check camera {MARKUP}: It is 20% darker" in said and "CAM01" not in said


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["report", "{take}"], "not a trained run"),
        (["report", "{run}", "--out", "mine.html"], "--overwrite"),
        (["wardrobe", "{take}", "--out", "mine.html"], "--overwrite"),
        (["wardrobe", "{take}", "--out", "{take}/page.html"], "mix with the input"),
        (["wardrobe", "{take}", "nowhere"], "nowhere"),
        (["wardrobe", "{take}", "--frame", "9"], "1-3"),
        (["wardrobe", "{take}", "--masks", "none"], "--masks"),
        (["wardrobe", "{take}", "--crop", "stage"], "--crop"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(small_take, run, tmp_path, monkeypatch, arguments, named):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.html").write_text("<p>mine")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=named):
        invoke(*(each.format(take=small_take, run=run) for each in arguments))
    assert contents(tmp_path) == before


def test_one_failed_outfit_holds_up_no_other(wardrobe, small_take):
    page, result = wardrobe
    assert isinstance(result.exception, UserError) and "nobody failed" in str(result.exception)
    assert f"{ODD_NAME}, frame 2" in result.output and str(page) in result.output
    assert [each.text for each in parsed(page).xpath("//*[@class='outfits']//h2/a")] == [small_take.name, ODD_NAME]
    text = text_of(page)
    assert "could not be reconstructed: nobody" in text
    assert "Resolution: 120 \N{MULTIPLICATION SIGN} 160 pixels" in text and "2 more were held out" in text
    assert str(page.parent.parent) not in page.read_text(encoding="utf-8")  # the studio's paths are not the client's


def test_the_turntable_stands_the_figure_as_the_photographs_do(wardrobe):
    """The generated figure wears a red jumper over dark trousers."""
    pixels = pixels_of(parsed(wardrobe[0]).xpath("//*[@class='turntable']/img")[0].get("src"))
    rows = np.flatnonzero(figure_in(pixels).any(1))
    red_rows = np.argwhere(pixels[..., 0] > 1.6 * pixels[..., 1] + 20)[:, 0]
    assert pixels[0, 0].tolist() == pytest.approx(BACKGROUND, abs=3)
    assert np.ptp(rows) > 0.75 * len(pixels)
    assert np.median(red_rows) < (rows[0] + rows[-1]) / 2


def test_the_pages_work_in_a_browser_at_any_width(wardrobe, run, awkward_run, tmp_path):
    invoke("report", run, awkward_run, "--out", tmp_path)
    faults = []
    with browser_page(1280, 800) as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.emulate_media(reduced_motion="reduce")
        for path in (awkward_run / "report.html", tmp_path / "comparison.html", wardrobe[0]):
            page.goto(path.as_uri())
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            assert page.evaluate("document.images.length > 1 && [...document.images].every(each => each.naturalWidth)")
            assert ODD_NAME in page.inner_text("body")
            assert path == wardrobe[0] or f"Camera {MARKUP}: It is 20% darker" in page.inner_text("body")
            for width in (340, 1280):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width

        first, second = (each.bounding_box() for each in page.locator(".turntable").all())
        assert first["y"] == pytest.approx(second["y"], abs=40) and first["x"] < second["x"]
        shown, slider = page.locator(".turntable img:visible").first, page.locator(".turntable input").first
        before, (x, y) = shown.get_attribute("src"), (first["x"] + first["width"] / 2, first["y"] + 100)
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x - first["width"] / 4, y)
        page.mouse.up()
        assert slider.input_value() == "9" and shown.get_attribute("src") != before  # a quarter of a turn
        page.get_by_role("button", name="Turn").first.click()
        page.locator(".turntable").first.locator("img").nth(9).wait_for(state="hidden")
    assert faults == []
