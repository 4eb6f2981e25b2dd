"""`wardrobe` and `report`."""

from pathlib import Path
from typing import Annotated

import typer

from volucap_gs.cli import flags
from volucap_gs.cli.flags import DEFAULT_OUT_ROOT, INPUT, OUTPUT
from volucap_gs.core.errors import UserError

app = typer.Typer()


def _page_flag(text: str) -> typer.models.OptionInfo:
    return typer.Option(help=text, metavar="FILE.html|FOLDER", rich_help_panel=OUTPUT, show_default=False)


@app.command()
@flags.finds_take
@flags.reads_views
@flags.trains
def wardrobe(
    context: typer.Context,
    names: Annotated[
        list[str], typer.Argument(metavar="TAKE...", help="A take an outfit: folders, or names under --root.")
    ],
    root: flags.Root = None,
    frame: Annotated[
        int | None, typer.Option(help="Default: a sharp one that shows much of the outfit.", rich_help_panel=INPUT)
    ] = None,
    calib_check: flags.CalibCheck = True,
    device: flags.Device = "auto",
    out: Annotated[
        Path | None, _page_flag("The page, or a folder for it and its runs. Default: in the out root.")
    ] = None,
    out_root: flags.OutRoot = DEFAULT_OUT_ROOT,
    overwrite: flags.Overwrite = False,
) -> None:
    """Try outfits before a shoot: one frame of each, and one page of measured findings for the client.

    It trains with the wardrobe profile, and holds out up to six cameras, unless flags say otherwise.
    """
    from volucap_gs.cli.display import Display
    from volucap_gs.wardrobe.runner import run_wardrobe

    with Display() as display:
        tried = run_wardrobe(names, root, context.params, display.show, display.start_job)
        for outfit in tried.outfits:
            display.say(
                f"{outfit.facts.name}, frame {outfit.facts.frame}{':' if outfit.findings else ': no findings'}", "bold"
            )
            for number, finding in enumerate(outfit.findings, 1):
                display.say(f"  {number}. {finding.title}")
        for name, reason in tried.failures.items():
            display.say(f"{name} failed: {reason}.", "red")
        if tried.outfits:
            display.say(f"The page for the client is {tried.page}")
    if tried.failures:
        raise UserError(
            f"{', '.join(tried.failures)} failed: fix what is named above, then run the same command again."
        )


@app.command()
def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Runs' folders.")],
    device: flags.Device = "auto",
    out: Annotated[
        Path | None, _page_flag("The page. Default: the run's report.html, or comparison.html in the out root.")
    ] = None,
    out_root: flags.OutRoot = DEFAULT_OUT_ROOT,
    overwrite: flags.Overwrite = False,
) -> None:
    """Rebuild a run's report.html, or compare several runs on one page."""
    from volucap_gs.cli.display import Display
    from volucap_gs.report.comparison import PAGE_NAME, by_label, compare_runs
    from volucap_gs.report.page_files import page_at
    from volucap_gs.report.run_page import rebuild_run_page, stored_run
    from volucap_gs.runs.events import Warned

    stored = by_label([stored_run(path) for path in runs])
    with Display() as display:
        if len(stored) == 1:
            page, lack = rebuild_run_page(next(iter(stored.values())), out, device, overwrite)
            if lack:
                display.show(Warned(lack))
        else:
            page = page_at(out, PAGE_NAME) if out else out_root / PAGE_NAME
            compare_runs(stored, page, device, overwrite)
            display.show_comparison({label: run.report for label, run in stored.items()})
        display.say(f"The report is {page}")
