"""The file that `avatar build` or `prior train` writes, and its report."""

from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.outputs import OutputSet
from volucap_gs.report.page import require_replaceable
from volucap_gs.runs.sequence import require_outside_runs


def checked_outputs(out: Path | None, suffix: str, page_suffix: str, overwrite: bool) -> tuple[OutputSet, Path]:
    if not out or out.suffix.lower() != suffix or out.is_dir():
        raise UserError(f"--out {out} is not a name for the {suffix[1:]}: end it in {suffix}.")
    require_outside_runs(output := OutputSet.single(out))
    output.require_free(overwrite)
    require_replaceable(page := out.with_suffix(page_suffix), overwrite)
    return output, page
