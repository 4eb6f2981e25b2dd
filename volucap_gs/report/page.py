"""Renders a self-contained HTML page, and publishes it without replacing anyone else's file."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from volucap_gs.core.checksums import checksum
from volucap_gs.core.errors import UserError
from volucap_gs.core.manifest import set_aside
from volucap_gs.core.names import printable
from volucap_gs.core.publish import atomic_write

_GENERATOR_TAG = b'<meta name="generator" content="volucap-gs">'
_CHECKSUM = re.compile(rb'(?<=<meta name="checksum" content=")[0-9a-f]*')
_HEAD_BYTES = 2000


def figure_text(value: float | None, digits: int = 0) -> str:
    return "\N{EN DASH}" if value is None else f"{value:,.{digits}f}"


def duration_text(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.{int(seconds < 10)}f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02d} min" if hours else f"{seconds / 60:.1f} min"


@cache
def _environment(package: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("volucap_gs.report")])
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(figure=figure_text, duration=duration_text)
    return environment


def render_page(package: str, template: str, /, *, title: str, **values: Any) -> str:
    """`template` is in `package`'s templates folder, and extends base.html, which lists its blocks and classes.

    Every value is escaped, except a `Markup` such as a plot.
    """
    return printable(_environment(package).get_template(template).render(title=title, **values))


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
    """Whether it is someone else's, or was edited. A page holds its own checksum, so it may be moved or copied."""
    if not page.exists():
        return False
    if _GENERATOR_TAG not in (head := read_head(page)):
        return True
    stated = _CHECKSUM.search(head)
    return bool(stated and stated[0].decode() != checksum(_CHECKSUM.sub(b"", page.read_bytes(), 1)))


def require_replaceable(page: Path, overwrite: bool) -> None:
    if not overwrite and is_foreign(page):
        raise UserError(
            f"{page} was not made by volucap-gs, or has been edited: add --overwrite to set it aside, "
            "or choose another --out."
        )


def write_page(page: Path, html: str, scratch: Path | None = None) -> None:
    data = html.encode()
    with atomic_write(page, scratch or page.parent) as temp_file:
        temp_file.write_bytes(_CHECKSUM.sub(checksum(data).encode(), data, 1))
        if is_foreign(page):
            set_aside(page, page.parent)
