"""`demo`: generates a take, unless the folder already holds one made with the same options."""

import json
from dataclasses import asdict
from itertools import count
from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.parsing import parse_resolution
from volucap_gs.core.publish import atomic_write
from volucap_gs.runs.events import Listener, Progressed
from volucap_gs.synthetic.generate import DemoOptions, write_take

MARKER = "demo.json"
MARKER_VERSION = 1
_GENERATED = {MARKER, "calibration.xml", "frames", "masks", "cleanplate"}


def parse_size(text: str) -> int:
    try:
        return parse_resolution(text)
    except ValueError as error:
        raise UserError(f"--size {text} is not usable: {error}.") from None


def ensure_demo_take(folder: Path, options: DemoOptions, overwrite: bool, listener: Listener) -> None:
    folder = folder.resolve()
    marker, description = folder / MARKER, json.dumps({"version": MARKER_VERSION, **asdict(options)})
    if folder.exists() and (present := {path.name for path in folder.iterdir()}):
        if marker.is_file() and marker.read_text(encoding="utf-8") == description:
            return
        if not marker.is_file() or present - _GENERATED:
            raise UserError(f"{folder} holds files that demo did not make: name a new or empty folder.")
        if not overwrite:
            raise UserError(f"{folder} holds another demo take: add --overwrite to replace it, or name a new folder.")
    if folder == Path.cwd():
        raise UserError(f"The demo needs a folder of its own: name one, such as {folder / 'demo'}.")
    written, total = count(1), options.frames * options.cameras
    with atomic_write(folder, folder.parent) as temp_folder:
        write_take(temp_folder, options, lambda: listener(Progressed("generating", next(written) / total)))
        (temp_folder / MARKER).write_text(description, encoding="utf-8")
