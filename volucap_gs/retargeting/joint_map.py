"""The TOML file that names the joints of a skeleton which is not recognised."""

import difflib
from pathlib import Path

from volucap_gs.config.settings import read_toml
from volucap_gs.core.errors import UserError
from volucap_gs.scene.humanoid import NAMES


def read_joint_map(path: Path) -> dict[str, str]:
    """The file's name for each of our joints that it lists."""
    if not path.is_file():
        raise UserError(f"There is no joint map {path}: check --joint-map.")
    names = read_toml(path, "joint map")
    for joint, name in names.items():
        if joint not in NAMES:
            nearest = " or ".join(difflib.get_close_matches(joint, NAMES, 2)) or "left_elbow"
            raise UserError(f"{path} has {joint}, which is none of our joints: start each line with one, as {nearest}.")
        if not isinstance(name, str) or not name.strip():
            raise UserError(f'In {path}, {joint} is not given a name: write it like {joint} = "TheirName".')
    return {joint: name.strip() for joint, name in names.items()}
