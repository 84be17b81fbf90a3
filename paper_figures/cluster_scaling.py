"""Training on CS-2 clusters: throughput against the systems, and the gain from sparsity."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from waferfold.api.train.run import train
from waferfold.api.train.step import Training
from waferfold.paper_figures.drawn import Drawn
from waferfold.support.pictures import GREY, decades_along, doubling_along, legend_below, titled

MODELS = {
    "gpt3-1.3b": ("#44AA99", "o"),
    "gpt3-13b": ("#332288", "s"),
    "gpt3-175b": ("#CC6677", "^"),
}
COUNTS = (1, 2, 4, 8, 16, 32, 64, 128, 192)
SPARSITIES = (0, 0.25, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9)
BATCH, SEQ, SPARSE_COUNT = 1024, 2048, 16
_COLUMNS = "model", "count", "batch", "seq", "sparsity", "tokens_per_second", "bottleneck"


def draw() -> Drawn:
    title = f"Training on CS-2 clusters, with a batch of {BATCH:,} samples of {SEQ:,} tokens"
    figure, rows = titled(f"{title} (modelled)", 11, 4.6), []
    scaling, sparse = figure.subplots(1, 2)
    for model in MODELS:
        dense = [train(model, count=count, batch=BATCH, seq=SEQ) for count in COUNTS]
        rates = [step.tokens_per_second for step in dense]
        scaling.loglog(COUNTS, [rates[0] * count for count in COUNTS], ":", color=GREY)
        _series(scaling, COUNTS, rates, dense)
        thinned = [
            train(model, count=SPARSE_COUNT, batch=BATCH, seq=SEQ, sparsity=sparsity)
            for sparsity in SPARSITIES
        ]
        gains = [thinned[0].step_seconds / step.step_seconds for step in thinned]
        _series(sparse, [100 * sparsity for sparsity in SPARSITIES], gains, thinned)
        for step in [*dense, *thinned[1:]]:
            summary = step.summary()
            rows.append({key: summary[key] for key in _COLUMNS} | {"basis": step.basis})
    decades_along(scaling.yaxis)
    doubling_along(scaling, "systems")
    scaling.set_xticks([1, 4, 16, 64, COUNTS[-1]])
    scaling.set(title="dense", ylabel="throughput (tokens/s)")
    sparse.plot([100 * s for s in SPARSITIES], [1 / (1 - s) for s in SPARSITIES], ":", color=GREY)
    sparse.set(title=f"on {SPARSE_COUNT} systems", ylabel="speed-up over dense (times)")
    sparse.set(xlabel="weights that are zero (%)", ylim=(0, None))
    sparse.grid(alpha=0.25)
    sparse.add_line(Line2D([], [], color=GREY, ls=":", label="perfect scaling"))
    sparse.add_line(Line2D([], [], color="k", ls="", marker="o", mfc="w", label="a projection"))
    legend_below(figure)
    return Drawn(figure, rows)


def _series(axes: Axes, xs: Sequence[float], ys: Sequence[float], steps: list[Training]) -> None:
    """A marker is filled only where measurements reach."""
    name = steps[0].job.model.name
    colour, marker = MODELS[name]
    axes.plot(xs, ys, color=colour, marker=marker, markersize=5, label=name)
    fills = ["white" if step.projection else colour for step in steps]
    axes.scatter(xs, ys, marker=marker, c=fills, edgecolors=colour, zorder=3)
