"""Who sends to whom in each pattern."""

from waferfold.api.plan.run import plan
from waferfold.autogen.exports import panels, styles
from waferfold.paper_figures.drawn import Drawn
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.pictures import legend_below, titled

LENGTH = 4
CASES = [
    *((Grid(16), name) for name in ("star", "chain", "tree", "two-phase", "autogen", "optimal")),
    *((Grid(12, 12), name) for name in ("two-phase", "snake", "optimal")),
]


def draw() -> Drawn:
    figure = titled(f"The routes of a reduce of {LENGTH} words (cycles modelled on wse2)", 12, 9)
    rows = []
    places = figure.subplots(3, 3, height_ratios=(1, 1, 2)).flat
    for axes, (grid, algorithm) in zip(places, CASES, strict=True):
        found = plan("reduce", grid, LENGTH, algorithm=algorithm)
        drawing = found.drawing()
        (layer,) = drawing.layers
        colours = panels.Colours.of(drawing, layer).all_in(styles.colour(algorithm))
        whole = panels.Window(0, 0, grid.width, grid.height)
        (panels.arcs if grid.is_line else panels.arrows)(axes, drawing, layer, colours, whole)
        axes.set_title(f"{algorithm}: {found.cycles:,} cycles")
        rows += [
            {
                "algorithm": algorithm,
                "grid": str(grid),
                "sender": sender,
                "receiver": receiver,
                "start_cycles": start,
                "basis": "modelled",
            }
            for sender, receiver, start in zip(
                layer.sources, layer.targets, colours.values, strict=True
            )
        ]
    legend_below(figure)
    return Drawn(figure, rows)
