"""The summary as a spreadsheet and as a page."""

import csv
import io
import re
from typing import Any

from volucap_gs.batch.batch_dir import BatchDir
from volucap_gs.batch.summary import VERSION, BatchSummary, TakeRow, TakeState
from volucap_gs.core.parsing import size_text
from volucap_gs.report.page import duration_text, printable, render_page
from volucap_gs.report.plots import bar_plot

TONES = {TakeState.DONE: "good", TakeState.FAILED: "bad", TakeState.HELD: "warn", TakeState.STOPPED: "warn"}
# Where the list separator is a semicolon, Excel also starts a cell after one, or on a new line, despite the quotes.
_FORMULA_START = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[ "]*[=+@-])')


def _cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    text = "; ".join(map(str, value)) if isinstance(value, list) else value
    return _FORMULA_START.sub("'", printable(text)) if isinstance(text, str) else text


def csv_text(summary: BatchSummary) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*TakeRow.model_fields, "version"])
    writer.writerows([*map(_cell, take.model_dump(mode="json").values()), VERSION] for take in summary.takes)
    return text.getvalue()


def page_text(summary: BatchSummary) -> str:
    trained = [take for take in summary.takes if take.finished]
    times = {take.take: take.train_seconds for take in trained}
    scores = {take.take: take.psnr for take in trained if take.psnr is not None}
    plots = []
    if len(trained) > 1 and not summary.is_running:
        plots.append(bar_plot("Training time", times, [duration_text(seconds) for seconds in times.values()]))
        plots.append(bar_plot("PSNR", scores, [f"{psnr:.2f} dB" for psnr in scores.values()]))
    values = {"batch": summary, "plots": plots, "tones": TONES, "size": size_text}
    return render_page("volucap_gs.batch", "summary.html", title=summary.headline, **values)


def write_summary(batch_dir: BatchDir, summary: BatchSummary, all_formats: bool) -> None:
    batch_dir.write(batch_dir.json_path, summary.model_dump_json(indent=2))
    if all_formats:
        batch_dir.write(batch_dir.page_path, page_text(summary))
        batch_dir.write(batch_dir.csv_path, csv_text(summary), "utf-8-sig")  # without a BOM, Excel assumes a code page
