"""A report is a title and a few blocks, shown as text in a terminal and as HTML in Jupyter."""

import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

WIDTH = 100
_NARROWEST = 30  # a column is never wrapped to fewer characters
# Jupyter's own styles would break a sketch: they wrap long lines, space them apart, and in an
# exported notebook use a proportional font.
_UNWRAPPED = "white-space:pre;overflow-x:auto;font:12px/1.15 monospace;margin:0 0 1em"


@dataclass(frozen=True)
class Facts:
    """Labelled values, one a line."""

    rows: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    """Rows of cells. `align` has a letter for each column: l for left, r for right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str


@dataclass(frozen=True)
class Verbatim:
    """Lines whose spacing matters, so that they are never wrapped. `lead` goes above them."""

    text: str
    lead: str = ""


Block = Facts | Table | Verbatim | str


@dataclass(frozen=True)
class Report:
    """A result for people to read. It prints as text, and shows in Jupyter as HTML."""

    title: str
    blocks: Sequence[Block]

    def text(self) -> str:
        parts = [self.title, *(_as_text(block) for block in self.blocks if block)]
        # A name from a user's file must not reach the terminal as an escape sequence.
        return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", "\n\n".join(parts))

    def html(self) -> str:
        body = "".join(_as_html(block) for block in self.blocks if block)
        return f"<div><p><strong>{escape(self.title)}</strong></p>{body}</div>"

    def __str__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return self.html()


class Reportable(ABC):
    """A result that prints its report, shows it in Jupyter and turns into JSON."""

    @abstractmethod
    def report(self) -> Report:
        """Return the result for people, as it is printed and as Jupyter shows it."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return the result for programs: what `--format json` prints."""

    def __str__(self) -> str:
        return self.report().text()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.report().title}>"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str | None:
        return self.report().html()


def number(value: float) -> str:
    """A count with thousands separators, and two decimals only if it is not whole."""
    if abs(value) >= 1e18:
        return f"{value:.3g}"
    return f"{value:,.0f}" if value == int(value) else f"{value:,.2f}"


def quantity(count: float, noun: str) -> str:
    """A count with its noun, as in `1 hop` or `2 hops`."""
    return f"{number(count)} {noun}{'' if count == 1 else 's'}"


def id_ranges(ids: Iterable[int], shortest: int = 2) -> str:
    """List ids, with a range for `shortest` or more in a row, as in `0-9,12-13,20`."""
    runs: list[list[int]] = []
    for item in ids:
        if runs and item == runs[-1][-1] + 1:
            runs[-1].append(item)
        else:
            runs.append([item])
    return ",".join(
        f"{run[0]}-{run[-1]}" if len(run) >= shortest else ",".join(map(str, run)) for run in runs
    )


def plain(value: float) -> int | float:
    """A Python number for JSON: an integer if it is whole."""
    return int(value) if float(value).is_integer() else float(value)


def printable(text: str) -> str:
    """One line with `?` for each control character or surrogate, which XML cannot hold."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)


def _as_text(block: Block) -> str:
    match block:
        case Facts(rows):
            return _in_columns(rows, "ll")
        case Table(header, rows, align):
            return _in_columns([header, *rows], align)
        case Verbatim(text, lead):
            return "\n".join(filter(None, [lead, textwrap.indent(text, "  ")]))
        case _:
            return textwrap.fill(block, WIDTH, break_on_hyphens=False, break_long_words=False)


def _in_columns(rows: Sequence[Sequence[str]], align: str) -> str:
    """Lay out rows, cutting none off. A last column of text wraps, if there is room for it."""
    from rich import console, table, text

    grid = table.Table.grid(padding=(0, 0, 0, 2), pad_edge=True, collapse_padding=False)
    for side in align:
        grid.add_column(justify="right" if side == "r" else "left")
    *others, last = zip(*rows, strict=True)
    room = WIDTH - 2 - sum(2 + max(map(len, column)) for column in others)
    if align[-1] == "l" and room > _NARROWEST:
        grid.columns[-1].max_width = max([room, *map(len, " ".join(last).split())])
    for row in rows:
        grid.add_row(*(text.Text(printable(cell)) for cell in row))
    lines = console.Console(width=10**6).render_lines(grid, pad=False)
    return "\n".join("".join(part.text for part in line).rstrip() for line in lines)


def _as_html(block: Block) -> str:
    def line(cells: Sequence[str], tags: Sequence[str], align: str) -> str:
        sides = ["right" if side == "r" else "left" for side in align]
        inner = "".join(
            f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
            for cell, tag, side in zip(cells, tags, sides, strict=True)
        )
        return f"<tr>{inner}</tr>"

    match block:
        case Facts(rows):
            return f"<table>{''.join(line(row, ['th', 'td'], 'll') for row in rows)}</table>"
        case Table(header, rows, align):
            body = "".join(line(row, ["td"] * len(align), align) for row in rows)
            return f"<table>{line(header, ['th'] * len(align), align)}{body}</table>"
        case Verbatim(text, lead):
            above = _as_html(lead) if lead else ""
            return f'{above}<pre style="{_UNWRAPPED}">{escape(text)}</pre>'
        case _:
            return f"<p>{escape(block)}</p>"
