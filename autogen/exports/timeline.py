"""The picture of a kernel's timeline."""

from matplotlib.figure import Figure

from waferfold.autogen.kernel.calls import Outline
from waferfold.autogen.kernel.timeline import Timeline
from waferfold.support import pictures
from waferfold.support.report import quantity


def timeline_figure(outline: Outline, timeline: Timeline, title: str) -> Figure:
    """Draw a row for each call. Runs of one call may overlap, so every other one is drawn lower."""
    names, runs = outline.names, list(outline.runs())
    subtitle = f"{quantity(timeline.cycles, 'cycle')} ({timeline.basis})"
    with pictures.plain_style():
        picture = pictures.titled(title, 8, 0.9 + 0.35 * len(names), subtitle)
        axes = picture.subplots()
        for call in range(len(names)):
            spans = [
                (began, ended - began)
                for run, began, ended in zip(runs, timeline.began, timeline.ended, strict=True)
                if run.call == call
            ]
            height = 0.35 if spans[1:] else 0.7
            for turn, color in enumerate((pictures.BLUE, pictures.SKY)):
                top = call - 0.35 + turn * height
                axes.broken_barh(spans[turn::2], (top, height), color=color, linewidth=0)
        axes.set_yticks(range(len(names)), names)
        axes.set(xlim=(0, timeline.cycles), ylim=(len(names) - 0.5, -0.5))
        axes.set_xlabel("cycles, from the first PE to begin a call until the last ends it")
        pictures.count_along(axes.xaxis, 8)
        axes.grid(axis="x", alpha=0.25)
        axes.set_axisbelow(True)
    return picture
