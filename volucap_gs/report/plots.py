"""Small plots as inline SVG, in the page's own text colour."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from volucap_gs.core.names import printable

COLOURS = "#2f7ed8", "#e8792b", "#2ca089", "#c4519a", "#8a6fe0", "#b39b1a"  # legible on white and on black
_TEXT = "#010203"  # a placeholder, replaced by currentColor
_WIDTH, _BAR_HEIGHT = 4.1, 0.46  # inches, which suit a phone
_MAX_DOTS, _MAX_LABEL = 40, 36
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "volucap-gs",  # the same plot gives the same bytes
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 10,
    "axes.facecolor": "none",
    "axes.formatter.useoffset": False,
    **dict.fromkeys(("text.color", "xtick.color", "ytick.color", "axes.labelcolor", "grid.color"), _TEXT),
    **dict.fromkeys((f"axes.spines.{side}" for side in ("top", "right", "left", "bottom")), False),
    **dict.fromkeys(("xtick.bottom", "ytick.left"), False),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 0),
    "axes.titley": 1,  # fixed, or matplotlib lays out the ticks again to place the title
}

Line = Mapping[int, float | None] | Mapping[float, float | None]  # y by x; None leaves a gap


@contextmanager
def _axes(height: float, place: tuple[float, float, float, float]) -> Iterator[Axes]:
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        axes = Figure((_WIDTH, height), frameon=False).add_axes(place)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_label_coords(0.5, -0.17)  # a fixed position avoids laying out the ticks again
        yield axes


def _to_svg(axes: Axes, title: str, legend: Sequence[str] = ()) -> Markup:
    stream, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure
    figure.savefig(stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    drawing = stream.getvalue()
    keys = Markup().join(
        Markup('<span><i style="background:{}"></i>{}</span>').format(COLOURS[index % len(COLOURS)], name)
        for index, name in enumerate(legend)
    )
    return Markup('<figure class="plot"><figcaption>{}</figcaption>{}<div class="legend">{}</div></figure>').format(
        title, Markup(drawing[drawing.index("<svg") :].replace(f": {_TEXT}", ": currentColor")), keys
    )


def line_plot(
    title: str, lines: Mapping[str, Line], x_label: str = "Frame", from_zero: bool = False, marks: Sequence[float] = ()
) -> Markup:
    """The title gives the unit. Several lines get a legend, and each x in `marks` a dotted vertical line."""
    with _axes(2.2, (0.15, 0.21, 0.82, 0.75)) as axes:
        for index, line in enumerate(lines.values()):
            heights = [math.nan if value is None else value for value in line.values()]
            dot = "o" if len(line) <= _MAX_DOTS else ""
            axes.plot(list(line), heights, color=COLOURS[index % len(COLOURS)], marker=dot, markersize=3.5)
        if marks:
            axes.vlines(marks, 0, 1, _TEXT, "dotted", transform=axes.get_xaxis_transform(), alpha=0.4, linewidth=1)
        axes.margins(y=0.15)
        if from_zero:
            axes.set_ylim(0, 1.1 * axes.dataLim.y1 if axes.dataLim.y1 > 0 else 1)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.7g}"))
        axes.grid(axis="y", alpha=0.15)
        axes.set_xlabel(printable(x_label), alpha=0.7)
        return _to_svg(axes, title, list(lines) if len(lines) > 1 else ())


def bar_plot(title: str, bars: Mapping[str, float], texts: Sequence[str] | None = None) -> Markup:
    """One bar a name, from zero, under its name and value. `texts` replaces the formatted values."""
    texts = texts or [f"{value:,.4g}" for value in bars.values()]
    longest = max(bars.values(), default=0) or 1
    with _axes(_BAR_HEIGHT * max(len(bars), 1), (0, 0, 1, 1)) as axes:
        axes.set_axis_off()
        axes.barh(range(len(bars)), [value / longest for value in bars.values()], 0.3, color=COLOURS[0])
        for row, (name, text) in enumerate(zip(bars, texts, strict=True)):
            label = name if len(name) <= _MAX_LABEL else f"{name[: _MAX_LABEL // 2]}…{name[-_MAX_LABEL // 2 :]}"
            axes.text(0, row - 0.28, printable(label))
            axes.text(1, row - 0.28, printable(text), ha="right")
        axes.set(xlim=(0, 1), ylim=(max(len(bars), 1) - 0.7, -0.7))
        return _to_svg(axes, title)
