"""Names for new files."""

import re


def file_name(name: str) -> str:
    """A name from a file's header must not lead out of the folder, nor be refused by Windows."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).lstrip(". ") or "frame"
