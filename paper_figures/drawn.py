"""A figure with its data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from waferfold.support.pictures import encoded

Rows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Drawn:
    """`rows` is the figure's data. Each has the same keys, among them its `basis`.

    `caption` is the text of the figure's heading, whether or not that is drawn.
    """

    figure: Figure
    rows: Rows
    caption: str

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Jupyter shows it a little larger than in print, with two dots to each of its pixels."""
        width = round(120 * self.figure.get_figwidth())
        return encoded(self.figure, ".png", dpi=240), {"width": width}


def where(rows: Rows, **wanted: object) -> Rows:
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]


def distinct(rows: Rows, key: str) -> list[Any]:
    """The values of a column, once each, in the order of the rows."""
    return list(dict.fromkeys(row[key] for row in rows))
