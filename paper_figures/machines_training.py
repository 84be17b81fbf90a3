"""One training step on every machine that trains, within the same electrical power."""

from typing import Any

from waferfold.api.compare.run import compare, participant_count
from waferfold.paper_figures.drawn import Drawn
from waferfold.support.units import in_units

MODEL, BATCH, SEQ = "gpt3-1.3b", 1024, 2048
WATTS = 250e3


def draw() -> Drawn:
    field = [
        (row.machine, _most_within(row.machine.watts, participant_count(row.machine) or 1))
        for row in compare("train", MODEL, batch=BATCH, seq=SEQ).rows
        if row.step is not None and row.machine.watts is not None
    ]
    result = compare("train", MODEL, machines=field, batch=BATCH, seq=SEQ)
    figure = result.plot()
    about = f"each within {in_units(WATTS, 'W')}; TPU and Graphcore links are taken to lose nothing"
    figure.axes[0].set_title(about, size="medium")
    return Drawn(figure, [_flat(row.to_dict()) for row in result.rows])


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
