"""Output paths of HTML pages. A page that volucap-gs wrote is replaced without --overwrite."""

from pathlib import Path

from volucap_gs.core.errors import UserError
from volucap_gs.core.outputs import OutputSet

_GENERATOR_TAG = b'<meta name="generator" content="volucap-gs">'
_HEAD_BYTES = 2000


def is_page_name(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm")


def resolve_page(out: Path, default_name: str) -> Path:
    """`out` is the page itself, or a folder for it."""
    if is_page_name(out) and not out.is_dir():
        return out
    if out.is_file():
        raise UserError(f"--out {out} is neither a folder nor a page: give a name that ends in .html.")
    return out / default_name


def read_head(page: Path) -> bytes:
    if not page.is_file():
        return b""
    with page.open("rb") as file:
        return file.read(_HEAD_BYTES)


def is_foreign(page: Path) -> bool:
    return page.exists() and _GENERATOR_TAG not in read_head(page)


def require_replaceable(page: Path, overwrite: bool) -> None:
    OutputSet.single(page).require_free(overwrite or not is_foreign(page), "was not made by volucap-gs")


def write_page(page: Path, html: str) -> None:
    with OutputSet.single(page).publish() as (temp_file,):
        temp_file.write_text(html, encoding="utf-8")
