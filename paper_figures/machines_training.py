"""One training step on every machine that trains, within the same electrical power."""

from functools import cache
from typing import Any

from matplotlib.figure import Figure

from waferfold.api.compare.plot import draw_marks
from waferfold.api.compare.result import TrainingComparison
from waferfold.api.compare.run import compare, participant_count
from waferfold.paper_figures.drawn import Rows
from waferfold.paper_figures.sheet import Sheet
from waferfold.support.pictures import legend_below
from waferfold.support.units import in_units

MODEL, BATCH, SEQ = "gpt3-1.3b", 1024, 2048
WATTS = 250e3
HEADING = (
    f"A step of {MODEL}, dense: batch {BATCH:,} of {SEQ:,} tokens (modelled).",
    f"Each is within {in_units(WATTS, 'W')}. TPU and Graphcore links are taken to lose nothing.",
)


def data() -> Rows:
    return [_flat(row.to_dict()) for row in _compared().rows]


def draw(rows: Rows, sheet: Sheet) -> Figure:
    figure = sheet.figure(0.6 + 0.34 * len(rows))
    draw_marks(axes := figure.subplots(), _compared().rows)
    if sheet.inches < 5:  # a machine's count and power go below its name
        labels = [label.get_text().replace(", ", "\n", 1) for label in axes.get_yticklabels()]
        axes.set_yticks(axes.get_yticks(), labels)
    legend_below(figure)
    return figure


@cache
def _compared() -> TrainingComparison:
    field = [
        (row.machine, _most_within(row.machine.watts, participant_count(row.machine) or 1))
        for row in compare("train", MODEL, batch=BATCH, seq=SEQ).rows
        if row.step is not None and row.machine.watts is not None
    ]
    return compare("train", MODEL, machines=field, batch=BATCH, seq=SEQ)


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    """Return the row with its range as two cells, and no other list or table, to suit a CSV."""
    low, high = row["tokens_per_second_range"]
    cells = {key: value for key, value in row.items() if not isinstance(value, list | dict)}
    return cells | {
        "tokens_per_second_low": low,
        "tokens_per_second_high": high,
        "basis": "modelled",
    }


def _most_within(watts: float, devices: int) -> int:
    """Return the fewest devices that are as fast as the most that the power allows."""
    samples_each = -(-BATCH // min(int(WATTS / watts), devices))
    return -(-BATCH // samples_each)
