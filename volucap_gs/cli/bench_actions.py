"""What `bench` does with its parsed flags."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from volucap_gs.bench.plan import listed_values
from volucap_gs.bench.runner import FRAMES, run_bench
from volucap_gs.bench.tables import CSV, PAGE, Bench
from volucap_gs.cli.display import Display
from volucap_gs.core.errors import UserError
from volucap_gs.core.parallel import usable_cores
from volucap_gs.core.parsing import parse_resolution, resolution_text
from volucap_gs.pipeline.demo import ensure_demo_take
from volucap_gs.pipeline.requests import Flags, open_named, request_for, resolved_flags
from volucap_gs.render.devices import open_backend
from volucap_gs.synthetic.options import DemoOptions

STUDIO_FRAMES = 125
_CPU_SIZE, _GPU_SIZE = "600", "4k"
_WIDE_ENOUGH = 200


def bench(name: str | None, root: Path | None, flags: Flags) -> None:
    usual = {**flags, "res": None, "max_splats": None}
    for each in ("res", "max_splats"):  # a mistyped flag should not wait for the images
        listed_values(each, flags[each], resolved_flags(usual)[0])
    if name and flags["size"]:
        raise UserError("--size is for the generated take: leave it out, or use --res to cap your own images.")
    opened = open_named(name, root, usual) if name else open_named(str(_generated(flags)), None, usual)
    with Display() as display:
        lists = flags["res"], flags["max_splats"]
        done = run_bench(request_for(opened, usual), *lists, display.show, None if name else STUDIO_FRAMES)
    _show(done, display)
    if any(row.failure for row in done.rows):
        raise UserError("Some runs failed: fix what is named above or leave them out, then run this again.")


def _generated(flags: Flags) -> Path:
    is_cpu = open_backend(flags["device"], usable_cores()).device.type == "cpu"
    size = flags["size"] or (_CPU_SIZE if is_cpu else _GPU_SIZE)
    try:
        long_side = parse_resolution(size)
    except ValueError as error:
        raise UserError(f"--size {size} is not usable: {error}.") from None
    folder = Path(flags["out_root"], "generated-takes", f"generated_{resolution_text(long_side)}")
    with Display() as display:
        ensure_demo_take(folder, DemoOptions(long_side, FRAMES), flags["overwrite"], display.show)
    return folder


def _show(done: Bench, display: Display) -> None:
    columns, table = done.table(), Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    if any(row.same_as for row in done.rows):
        columns["Same run as"] = [row.same_as.label if row.same_as else "" for row in done.rows]
    for heading in columns:
        table.add_column("\n".join(heading.rsplit(" ", 1)), justify="right", no_wrap=True)
    for cells in zip(*columns.values(), strict=True):
        table.add_row(*cells)
    # Its own width: squeezed into a narrow terminal, figures would lose their last digits.
    Console(markup=False, highlight=False, width=_WIDE_ENOUGH).print(table)
    for remark in done.remarks():
        display.say(remark)
    display.say(f"{CSV} and {PAGE} are in {done.folder}")
