"""`status` and `doctor`, which need little of what `batch` loads."""

import json
from pathlib import Path

from volucap_gs.batch.summary import status_of
from volucap_gs.cli.batch_display import BatchDisplay
from volucap_gs.core.errors import UserError


def status(out: Path, as_json: bool) -> int:
    summary, desk = status_of(out)
    if as_json:
        print(json.dumps(summary.model_dump(mode="json"), indent=1))
    else:
        with BatchDisplay() as display:
            display.show_results(summary, desk)
    return summary.exit_code


def doctor() -> None:
    from volucap_gs.render.doctor import examine

    with BatchDisplay() as display:
        faults = 0
        for finding in examine(lambda text: display.say(text, None)):
            display.say(f"{finding.subject:<11}{finding.found}", "bad" if finding.remedy else None)
            if finding.remedy:
                faults += 1
                display.say(f"{'':<11}Remedy: {finding.remedy}.", None)
        if faults:
            raise UserError("This machine cannot train on its cards yet: follow the remedies, then run doctor again.")
        display.say("This machine is ready.", "good")
