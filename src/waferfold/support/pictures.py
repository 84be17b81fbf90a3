"""What every picture shares. It imports matplotlib, but not pyplot, so no display is needed."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, NullLocator

from waferfold.support.files import PathLike
from waferfold.support.outputs import IMAGE_SUFFIXES, check_output, write_whole
from waferfold.support.report import printable

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, SKY, GREEN = "#0072B2", "#56B4E9", "#009E73"
ORANGE, VERMILION, PURPLE, GREY = "#E69F00", "#D55E00", "#CC79A7", "#777777"

X_LABEL, Y_LABEL = "x (PEs east)", "y (PEs south)"

_LEGEND_MARGIN = 0.1  # inches
# A date would make each run's bytes differ.
_UNDATED = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


class Picture(Figure):
    """A figure that Jupyter shows even where no matplotlib backend has been set up."""

    def _repr_png_(self) -> bytes:
        return encoded(self, ".png", dpi=80)


@contextmanager
def plain_style() -> Iterator[None]:
    """Set the user's matplotlibrc aside. It is read as a figure is built, and as it is saved."""
    own = {"svg.hashsalt": "waferfold", "pdf.fonttype": 42}  # publishers refuse Type 3 fonts
    with style.context(["default", own]), warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes, which is warning enough.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def titled(
    title: str,
    width: float,
    height: float,
    subtitle: str = "",
    layout: Literal["constrained", "compressed"] = "constrained",
) -> Figure:
    """An empty picture with this many inches below its heading."""
    heading = [*wrapped(title, width), *wrapped(subtitle, width)]
    picture = Picture((width, height + 0.25 * len(heading)), layout=layout)
    picture.suptitle("\n".join(heading), parse_math=False, usetex=False)
    return picture


def wrapped(text: str, inches: float) -> list[str]:
    """Printable lines that fit a title this wide."""
    return textwrap.wrap(printable(text), int(10 * inches), max_lines=3, placeholder=" ...")


def literal(text: str) -> str:
    """A user's name, for a label that matplotlib would read as mathematics."""
    return printable(text).replace("$", r"\$")


def count_along(axis: Axis, ticks: int) -> None:
    """About this many ticks, on whole numbers."""
    axis.set_major_locator(MaxNLocator(ticks, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 0 else "")


def decades_along(axis: Axis, text: Callable[[float], str] = "{:,.0f}".format) -> None:
    """Ticks that are written out, on a logarithmic axis whose data is drawn."""
    low, high = sorted(axis.get_view_interval())
    steps = (1,) if high > 200 * low else (1, 2, 5) if high > 8 * low else (1, 1.5, 2, 3, 4, 5, 7)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(lambda value, _: text(value))
    axis.set_minor_formatter(NullFormatter())


def doubling_along(axes: Axes, label: str, ticks: int = 6) -> None:
    """An x axis of at most about this many powers of two, written out, and a faint grid."""
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_locator(LogLocator(2, numticks=ticks))
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 1 else "")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel(label)
    axes.grid(alpha=0.25)


def legend_below(picture: Figure, columns: int = 6, handles: Sequence[Artist] = ()) -> None:
    """One legend for these handles, or else for all the panels, with each label once.

    It has as many columns as fit, up to `columns`, and the picture grows to hold its further rows.
    """
    found = handles or [h for axes in picture.axes for h in axes.get_legend_handles_labels()[0]]
    keys = {str(handle.get_label()): handle for handle in found}
    if not keys:
        return
    width, height = picture.get_size_inches()
    for count in range(min(columns, len(keys)), 0, -1):
        legend = picture.legend(
            keys.values(), keys, loc="outside lower center", ncols=count, frameon=False
        )
        wide, high = (dots / picture.dpi for dots in legend.get_window_extent().size)
        if wide + _LEGEND_MARGIN <= width or count == 1:
            break
        legend.remove()
    rows = -(-len(keys) // count)
    picture.set_size_inches(max(width, wide + _LEGEND_MARGIN), height + high * (rows - 1) / rows)


def encoded(picture: Figure, suffix: str, dpi: int = 130) -> bytes:
    """An SVG, PNG or PDF file, with the same bytes on every run."""
    file = io.BytesIO()
    with plain_style():
        picture.savefig(file, format=suffix[1:], dpi=dpi, metadata=_UNDATED.get(suffix))
    return file.getvalue()


def save_figure(picture: Figure, path: PathLike) -> None:
    """Write a figure whole, in the format of the path's suffix."""
    write_whole(path, encoded(picture, check_output(path, IMAGE_SUFFIXES)))
