"""Renders a package's template as one HTML file with no external requests."""

import re
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

# Control characters, bidirectional overrides, and surrogates from file names that were not Unicode.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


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

    Every value is escaped, except a `Markup` such as a plot. Save the result as UTF-8.
    """
    return printable(_environment(package).get_template(template).render(title=title, **values))
