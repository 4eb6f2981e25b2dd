"""`wardrobe` and `report`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from volucap_gs.cli.flags import OPENING, TRAINING_A_FRAME, option, with_flags
from volucap_gs.cli.json_output import add_result, with_json
from volucap_gs.config.arguments import INPUT, OUTPUT, TakeArguments
from volucap_gs.core.errors import UserError

app = typer.Typer()

_PAGE = "FILE.html|FOLDER"
Outfits = Annotated[list[str], typer.Argument(metavar="TAKE...", help="One for each outfit: a folder or a name.")]
Frame = Annotated[int | None, option(INPUT, "Default: a sharp one that shows much of the outfit.")]
WardrobePage = Annotated[
    Path | None, option(OUTPUT, "The page, or a folder for it and its runs. Default: in the out root.", _PAGE)
]
Runs = Annotated[list[Path], typer.Argument(metavar="RUN...", help="Runs' folders.")]
ReportPage = Annotated[
    Path | None, option(OUTPUT, "The page. Default: the run's report.html, or comparison.html in the out root.", _PAGE)
]


@app.command()
@with_json("wardrobe")
@with_flags(*TRAINING_A_FRAME, *OPENING)
def wardrobe(names: Outfits, frame: Frame = None, out: WardrobePage = None, *, arguments: TakeArguments) -> None:
    """Try outfits before a shoot: one frame of each, and one page of measured findings for the client.

    It trains with the wardrobe profile, and holds out up to six cameras, unless flags say otherwise.
    """
    from volucap_gs.cli.display import Display
    from volucap_gs.wardrobe.runner import run_wardrobe

    with Display() as display:
        result = run_wardrobe(names, replace(arguments, out=out), frame, display.show, display.start_job)
        for outfit in result.outfits:
            title = f"{outfit.facts.name}, frame {outfit.facts.frame}"
            display.say(f"{title}:" if outfit.findings else f"{title}: no findings", "bold")
            for number, finding in enumerate(outfit.findings, 1):
                display.say(f"  {number}. {finding.title}")
        for name, reason in result.failures.items():
            display.say(f"{name} failed: {reason}.", "bad")
        if result.outfits:
            display.say(f"The page for the client is {result.page}")
    outfits = [
        outfit.facts._asdict()
        | {"findings": [{"kind": f.kind, "outcome": f.outcome, "text": f.text} for f in outfit.findings]}
        for outfit in result.outfits
    ]
    add_result(page=result.page if outfits else None, outfits=outfits, failures=result.failures)
    if failed := ", ".join(result.failures):
        raise UserError(f"{failed} failed: fix what is named above, then run the same command again.")


@app.command()
@with_json("report")
@with_flags("device", "out_root", "overwrite")
def report(runs: Runs, out: ReportPage = None, *, arguments: TakeArguments) -> None:
    """Rebuild a run's report.html, or compare several runs on one page."""
    from volucap_gs.cli.display import Display
    from volucap_gs.report.comparison import PAGE_NAME, compare_runs, label_runs
    from volucap_gs.report.page import resolve_page
    from volucap_gs.report.run_page import load_run, rebuild_run_page

    stored = label_runs([load_run(path) for path in runs])
    with Display() as display:
        if len(stored) == 1:
            page, warning = rebuild_run_page(next(iter(stored.values())), out, arguments.device, arguments.overwrite)
            if warning:
                display.warn(warning)
        else:
            page = resolve_page(out, PAGE_NAME) if out else arguments.out_root / PAGE_NAME
            compare_runs(stored, page, arguments.device, arguments.overwrite)
            display.show_comparison({label: run.report for label, run in stored.items()})
        display.say(f"The report is {page}")
    add_result(page=page, reports={label: run.report.model_dump(mode="json") for label, run in stored.items()})
