import csv
import io
from datetime import datetime

import lxml.html
import pytest
import typer.main

from volucap_gs.batch.batch_dir import BatchDir
from volucap_gs.batch.estimates import Estimate, Throughput, batch_seconds
from volucap_gs.batch.summary import BatchSummary, TakeState, csv_text, page_text, read_status, write_summary
from volucap_gs.batch.take_spec import QueueEntry
from volucap_gs.batch.take_status import make_statuses
from volucap_gs.batch.workers.results import Preflight, TimingProbe
from volucap_gs.cli.app import app
from volucap_gs.cli.batch_display import BatchDisplay
from volucap_gs.core.choices import Mode
from volucap_gs.core.errors import UserError

NOTES = ["=1+2", " @SUM(A1)", "-3 dB; =cmd", "<script>alert(1)</script>", "[red]x\x1b[2J", 'two\nlines, "quoted"']


def summary_of(out, entries, state=TakeState.FAILED, is_running=False):
    takes = make_statuses(entries, BatchDir(out), lambda *line: None)
    for take in takes:
        take.set(state, take.entry.notes)
    now, rows = datetime.now().astimezone(), [take.row([], False) for take in takes]
    nothing = {"reason": None, "until": None, "seconds_left": 60, "bytes_needed": 0, "bytes_free": 0, "workers": []}
    return BatchSummary(is_running=is_running, started=now, updated=now, takes=rows, **nothing)


@pytest.fixture
def noted(out):
    return summary_of(out, [QueueEntry(text, None, text, text) for text in NOTES])


def test_notes_stay_text_in_the_csv(noted):
    rows = list(csv.DictReader(io.StringIO(csv_text(noted))))
    escaped = [text.replace("\x1b", "\N{REPLACEMENT CHARACTER}") for text in NOTES[3:]]
    assert [row["notes"] for row in rows] == ["'=1+2", "' @SUM(A1)", "'-3 dB;' =cmd", *escaped]
    assert rows[0]["take"] == rows[0]["actor"] == "'=1+2"


def test_notes_stay_text_in_the_page_and_the_terminal(noted, out, capsys):
    page = lxml.html.fromstring(page_text(noted))
    assert (page.xpath("//script[contains(., 'alert')]"), NOTES[3] in page.text_content()) == ([], True)
    BatchDisplay().show_results(noted, BatchDir(out))
    shown = capsys.readouterr().out
    assert ("[red]x" in shown, "\x1b[2J" in shown) == (True, False)


def test_every_take_has_a_log_of_its_own_in_the_logs_folder(out):
    rows = summary_of(out, [QueueEntry(name, None) for name in ("../A", "a", "A", "..")]).takes
    assert [row.log for row in rows] == ["logs/A.log", "logs/a_2.log", "logs/A_3.log", "logs/take.log"]


def test_status_tells_a_running_batch_from_a_dead_one(out):
    with pytest.raises(UserError, match="No batch"):
        read_status(out)
    with (batch_dir := BatchDir(out)).opened():
        write_summary(batch_dir, summary_of(out, [QueueEntry("A", None)], TakeState.RUNNING, is_running=True), False)
        assert read_status(out)[0].seconds_left == read_status(batch_dir.path)[0].seconds_left == 60
    dead, _ = read_status(out)
    assert (dead.is_running, dead.takes[0].state, dead.exit_code) == (False, TakeState.STOPPED, 3)


def test_a_batch_clears_away_earlier_batches_jobs_and_nothing_else(out):
    earlier, others = BatchDir(out).jobs, out / "batch" / "jobs" / "renders"
    for folder in (earlier, others):
        folder.mkdir(parents=True)
    with BatchDir(out).opened():
        assert (earlier.exists(), others.exists()) == (False, True)


def test_an_estimate_scales_the_timing_probe_to_the_takes_splats_and_steps():
    sizes = {"splats": 2000, "steps": 1000, "tracked_steps": 50, "load_seconds": 1.0}
    preflight = Preflight("A", "", Mode.TRACKED, "", None, "", [], [], [], [], False, **sizes)
    estimate = Throughput().estimate(preflight, 11, True, [TimingProbe(1000, 0.01, 2.0)])
    assert (estimate.serial, estimate.parallel) == (pytest.approx(21), pytest.approx(50))
    assert Throughput(tracked=[3, 5]).estimate(preflight, 10, False, []).seconds == 40
    assert Throughput().estimate(preflight, 10, True, []) is None


def test_a_batch_lasts_as_long_as_its_slowest_take_or_its_share_of_all():
    assert batch_seconds([(Estimate(10, 100, ""), 2)], 8) == 60
    assert batch_seconds([(Estimate(10, 100, ""), 2)] * 8, 4) == 220


def test_batch_has_every_flag_of_take_but_the_live_viewers():
    commands = typer.main.get_command(app).commands
    take, batch = ({each.name for each in commands[name].params} for name in ("take", "batch"))
    assert take - batch == {"name", "live", "host", "port", "browser"}
