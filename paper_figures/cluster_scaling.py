"""Training on CS-2 clusters: throughput against the systems, and the gain from sparsity."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from waferfold.api.train.run import train
from waferfold.paper_figures.drawn import Rows, where
from waferfold.paper_figures.sheet import Sheet
from waferfold.support.pictures import GREY, decades_along, doubling_along, legend_below

MODELS = {
    "gpt3-1.3b": ("#44AA99", "o"),
    "gpt3-13b": ("#332288", "s"),
    "gpt3-175b": ("#CC6677", "^"),
}
COUNTS = (1, 2, 4, 8, 16, 32, 64, 128, 192)
SPARSITIES = (0, 0.25, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9)
BATCH, SEQ, SPARSE_COUNT = 1024, 2048, 16
_COLUMNS = "model", "count", "batch", "seq", "sparsity", "tokens_per_second", "bottleneck"
HEADING = (
    f"Training on CS-2 clusters, with a batch of {BATCH:,} samples of {SEQ:,} tokens (modelled).",
)


def data() -> Rows:
    rows = []
    cases = [*((count, 0) for count in COUNTS), *((SPARSE_COUNT, s) for s in SPARSITIES[1:])]
    for model in MODELS:
        steps = {
            (count, sparsity): train(model, count=count, batch=BATCH, seq=SEQ, sparsity=sparsity)
            for count, sparsity in cases
        }
        for (count, _), step in steps.items():
            summary = step.summary()
            more = {
                "speedup_over_dense": steps[count, 0].step_seconds / step.step_seconds,
                "projection": bool(step.projection),
                "basis": step.basis,
            }
            rows.append({key: summary[key] for key in _COLUMNS} | more)
    return rows


def draw(rows: Rows, sheet: Sheet) -> Figure:
    figure, (scaling, sparse) = sheet.panels(2, sheet.across(2, 2), 2.2, below=0.2)
    for model in MODELS:
        dense = where(rows, model=model, sparsity=0)
        rates = [row["tokens_per_second"] for row in dense]
        scaling.loglog(COUNTS, [rates[0] * count for count in COUNTS], ":", color=GREY)
        _series(scaling, COUNTS, rates, dense)
        thinned = where(rows, model=model, count=SPARSE_COUNT)
        gains = [row["speedup_over_dense"] for row in thinned]
        _series(sparse, [100 * sparsity for sparsity in SPARSITIES], gains, thinned)
    decades_along(scaling.yaxis)
    doubling_along(scaling, "systems")
    scaling.set_xticks([1, 4, 16, 64, COUNTS[-1]])
    scaling.set(title="dense", ylabel="tokens/s (modelled)")
    sparse.plot([100 * s for s in SPARSITIES], [1 / (1 - s) for s in SPARSITIES], ":", color=GREY)
    sparse.set(title=f"on {SPARSE_COUNT} systems", ylabel="speed-up over dense (modelled)")
    sparse.set(xlabel="weights that are zero (%)", ylim=(0, None))
    sparse.grid(alpha=0.25)
    sparse.add_line(Line2D([], [], color=GREY, ls=":", label="perfect scaling"))
    sparse.add_line(Line2D([], [], color="k", ls="", marker="o", mfc="w", label="a projection"))
    legend_below(figure)
    return figure


def _series(axes: Axes, xs: Sequence[float], ys: Sequence[float], rows: Rows) -> None:
    """A marker is filled only where measurements reach."""
    name = rows[0]["model"]
    colour, marker = MODELS[name]
    axes.plot(xs, ys, color=colour, marker=marker, label=name)
    fills = ["white" if row["projection"] else colour for row in rows]
    axes.scatter(xs, ys, marker=marker, c=fills, edgecolors=colour, zorder=3)
