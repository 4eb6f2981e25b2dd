"""Finds a take's folder from a path or a short name."""

from pathlib import Path

from volucap_gs.core.errors import MissingInput, UserError
from volucap_gs.core.listing import listed
from volucap_gs.core.names import children, folded
from volucap_gs.io.media.video import is_video
from volucap_gs.io.takes.layouts import FOOTAGE_FOLDERS

_TAKE_PARTS = {*FOOTAGE_FOLDERS, "calibration.xml", "calibration.toml", "poses_bounds.npy", "sparse"}


def find_take(name_or_path: str, root: Path | None) -> Path:
    """A folder, or a name under `root`, where REC008 finds REC008_blue_coat if only one take matches."""
    typed = Path(name_or_path)
    if typed.is_dir() and (root is None or looks_like_take(typed)):
        return typed
    if root is None:
        raise MissingInput(
            f"{name_or_path} is not a folder: give the take's folder, or its name with --root or VOLUCAP_GS_ROOT."
        )
    if not root.is_dir():
        raise MissingInput(f"The takes root {root} is not a folder: correct --root or VOLUCAP_GS_ROOT.")
    wanted = root / typed
    folders = [child for child in children(wanted.parent) if child.is_dir()] if wanted.parent.is_dir() else []
    takes = list(filter(looks_like_take, folders))
    # With a shared calibration and a pattern, a take can look like any other folder.
    matches = (
        [take for take in folders if take.name == wanted.name]
        or matching_folders(wanted.name, takes)
        or matching_folders(wanted.name, folders)
    )
    takes = takes or folders
    if len(matches) > 1:
        names = listed(take.name for take in matches)
        raise UserError(f"{name_or_path} matches several takes in {wanted.parent} ({names}): give the full name.")
    # A folder that is not a take is returned too: opening it gives a more specific error.
    if found := matches or [folder for folder in (wanted, typed) if folder.is_dir()]:
        return found[0]
    present = f"it holds {listed(take.name for take in takes)}" if takes else "it holds no takes"
    raise MissingInput(f"No take in {wanted.parent} is called {wanted.name} ({present}): check the name and --root.")


def matching_folders(name: str, folders: list[Path]) -> list[Path]:
    same = [folder for folder in folders if folded(folder.name) == folded(name)]
    return same or [folder for folder in folders if _starts_with_word(folded(folder.name), folded(name))]


def _starts_with_word(name: str, start: str) -> bool:
    return name.startswith(start) and not name[len(start) :][:1].isalnum()


def looks_like_take(folder: Path) -> bool:
    try:
        return any(folded(child.name) in _TAKE_PARTS or is_video(child) for child in children(folder))
    except UserError:  # a plain file, or an unreadable folder such as a drive's System Volume Information
        return False
