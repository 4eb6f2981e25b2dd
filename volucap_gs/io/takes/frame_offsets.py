"""`--frame-offset`: cameras whose files are numbered a few frames apart from the others'."""

import re
from dataclasses import replace

from volucap_gs.core.errors import UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.notices import Note
from volucap_gs.io.takes.cameras import select_cameras
from volucap_gs.scene.take import ImageFiles, Take

_ENTRY = re.compile(r"([^=]+?)\s*=\s*([-+]?)\s*([0-9]{1,6})(?:[\s,;]+|$)")


def parse_frame_offsets(text: str, cameras: list[str]) -> dict[str, int]:
    """`text` is like CAM07=-1,CAM12=2. Names are as in `--skip-cameras`."""
    typed = re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", text.strip())
    if typed.lower() in ("", "-", "none"):
        return {}
    if "".join(entry[0] for entry in _ENTRY.finditer(typed)) != typed:
        raise UserError(f"--frame-offset {text!r} is not understood: write it like CAM07=-1 or CAM07=-1,CAM12=2.")
    offsets: dict[str, int] = {}
    for names, sign, digits in _ENTRY.findall(typed):
        for name in select_cameras(names, cameras, "--frame-offset"):
            if offsets.setdefault(name, int(sign + digits)) != int(sign + digits):
                raise UserError(f"--frame-offset gives {name} two offsets: remove one.")
    return offsets


def with_frame_offsets(take: Take, text: str | None) -> Take:
    """Frame 5 of a camera at -1 is its file 4. The take keeps its frames, so that camera lacks one at an end.

    The take's own offsets, from its timecodes, are applied too, unless `text` replaces them.
    """
    present = [camera.name for camera in take.rig.cameras]
    known = list(dict.fromkeys([*present, *take.skipped, *(camera.name for camera in take.rig.stage_cameras)]))
    given = parse_frame_offsets(text or "", known)
    offsets = {name: each for name, each in {**take.frame_offsets, **given}.items() if each and name in present}
    if not offsets:
        return replace(take, frame_offsets={})
    if take.models:
        raise UserError(f"{take.folder} has a COLMAP model for each frame's own images: leave out --frame-offset.")
    shots: dict[int, dict[str, ImageFiles]] = {}
    for frame in take.frames:
        views = {name: take.shots.get(frame + offsets.get(name, 0), {}).get(name) for name in present}
        seeing = {name for name, view in views.items() if view}
        if seeing - offsets.keys() or len(seeing) > len(present) / 2:
            shots[frame] = {name: view for name, view in views.items() if view}
    if unused := [name for name in offsets if not any(name in views for views in shots.values())]:
        raise UserError(f"--frame-offset moves every image of {listed(unused)} outside the take: correct it.")
    shifts = listed(f"{name} by {offset:+}" for name, offset in offsets.items())
    note = Note(f"Shifted, by {'--frame-offset' if given else 'their timecodes'}: {shifts}.")
    shots = {frame: views for frame, views in shots.items() if views}
    return replace(take, shots=shots, frame_offsets=offsets, warnings=(*take.warnings, note))
