"""Where the built-in profiles and rig mappings are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def profile_folder() -> Path:
    """In the package once it is installed, and beside it in a checkout."""
    inside = _PACKAGE / "profiles"
    return inside if inside.is_dir() else _PACKAGE.parent / "profiles"
