"""The paper that a figure is drawn on: its printed width, its fonts and its grid of panels."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from waferfold.support.errors import InputError, quoted
from waferfold.support.pictures import Picture, plain_style

WIDTHS = {"column": 3.33, "page": 7.0}  # inches, as in ACM's two-column style
LEAST_INCHES, MOST_INCHES = 3.25, 12
SMALL, LARGE = 7, 8  # points

_PER_INCH = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27}  # TeX's point, as \columnwidth gives it
_Y_AXIS_INCHES = 0.6  # what the first column's ticks and label take
_LETTERS_PER_INCH, _LINE_INCHES = 15, 0.135  # of a heading
_STYLE = {
    **dict.fromkeys(("font.size", "legend.fontsize", "axes.labelsize"), SMALL),
    **dict.fromkeys(("axes.titlesize", "figure.titlesize"), LARGE),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size", "axes.labelpad"), 2.5),
    **dict.fromkeys(("xtick.major.pad", "ytick.major.pad"), 2),
    **dict.fromkeys(("xtick.minor.size", "ytick.minor.size"), 1.5),
    **dict.fromkeys(("axes.linewidth", "xtick.major.width", "ytick.major.width"), 0.6),
    "axes.titlepad": 3.5,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.8,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.35,
    "legend.borderpad": 0.1,
}


@contextmanager
def print_style() -> Iterator[None]:
    with plain_style(), style.context(_STYLE):
        yield


def read_width(width: str | float) -> float:
    """Return the inches of "column", "page", a length such as "88mm", or a number of inches."""
    text = str(width).strip().lower()
    if text in WIDTHS:
        return WIDTHS[text]
    if not (match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)\s*(in|cm|mm|pt)?", text)):
        raise InputError(
            f"the width is column, page, or a length such as 3.5in, 88mm or 252pt, "
            f"not {quoted(width)}."
        )
    inches = float(match[1]) / _PER_INCH[match[2] or "in"]
    if not LEAST_INCHES <= round(inches, 2) <= MOST_INCHES:
        raise InputError(
            f"the width must be from {LEAST_INCHES} to {MOST_INCHES} inches, so that the text fits "
            f"at {SMALL} points, and {quoted(width)} is {inches:.2f} inches."
        )
    return inches


@dataclass(frozen=True)
class Sheet:
    """A figure's width in inches, and the paragraphs of its heading, if it has one."""

    inches: float
    heading: tuple[str, ...] = ()

    def across(self, most: int, inches: float) -> int:
        """How many panels fit side by side, if each needs so many inches."""
        return max(1, min(most, int((self.inches - _Y_AXIS_INCHES) / inches)))

    def figure(self, height: float) -> Figure:
        """An empty figure with this many inches below its heading."""
        letters = int(_LETTERS_PER_INCH * self.inches)
        lines = [line for text in self.heading for line in textwrap.wrap(text, letters)]
        figure = Picture((self.inches, height + _LINE_INCHES * len(lines)), layout="constrained")
        if lines:
            figure.suptitle("\n".join(lines))
        return figure

    def panels(
        self, count: int, across: int, height: float, below: float = 0.5
    ) -> tuple[Figure, list[Axes]]:
        """A figure of panels that are `height` inches each, and `below` for a label and a key."""
        down = -(-count // across)
        figure = self.figure(down * height + below)
        grid = figure.add_gridspec(down, across)
        return figure, [figure.add_subplot(grid[place]) for place in range(count)]


def label_outer(panels: Sequence[Axes], across: int, *, same_y: bool = False) -> None:
    """Keep the axes' labels only at the left and at the bottom. `same_y` drops ticks too."""
    for place, axes in enumerate(panels):
        if place + across < len(panels):
            axes.set_xlabel("")
        if place % across:
            axes.set_ylabel("")
            axes.tick_params(labelleft=not same_y)
