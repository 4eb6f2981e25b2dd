"""Names for new files."""

import re


def file_name(name: str) -> str:
    """Sanitizes a name from a file's header: no path separators, and no characters that Windows refuses."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).lstrip(". ") or "frame"
