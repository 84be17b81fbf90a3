"""The exact search against the paper's Auto-Gen, both under exact timing."""

from waferfold.paper_figures.costing import times
from waferfold.paper_figures.drawn import Drawn
from waferfold.paper_figures.gain_maps import draw_gains
from waferfold.perfmodel.machine.grid import Grid


def draw() -> Drawn:
    title = "Reduce: optimal against the paper's Auto-Gen (modelled: exact timing)"
    why = "The large gains on wse2 come from its fitted gap, which Auto-Gen's model leaves out."
    panels = ("wse2-ideal", "row"), ("wse2", "row"), ("wse2", "square")
    return draw_gains(title, _pair, panels, (1, 1.2, 1.5, 2, 3), subtitle=why)


def _pair(machine: str, grid: Grid, length: int) -> dict[str, float]:
    found = times("reduce", grid, length, ("autogen", "optimal"), machine)
    return {"autogen_cycles": found["autogen"], "optimal_cycles": found["optimal"]}
