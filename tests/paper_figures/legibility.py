"""What makes a figure unfit to print, measured on the texts that are drawn."""

from itertools import combinations
from unittest.mock import patch

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

LEAST_POINTS = 7
PAGE_INCHES = 9  # the height of a page's text


def flaws(figure, inches):
    """Text that is small, that leaves the figure or that meets other text; and a wrong size."""
    drawn, draw = {}, Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            drawn[text] = Text.get_window_extent(text, renderer)

    figure.set_dpi(300)  # letters are rounded to whole dots, so measure at the printer's
    with patch.object(Text, "draw", record):
        FigureCanvasAgg(figure).draw()
    assert drawn
    found = [f"small: {text}" for text in drawn if text.get_fontsize() < LEAST_POINTS]
    boxes = drawn | {each: each.get_window_extent() for each in (*figure.axes, *figure.legends)}
    page = figure.bbox.padded(0.5)
    for each, box in boxes.items():
        if not (page.contains(*box.p0) and page.contains(*box.p1)):
            found.append(f"outside: {each}")
    inked = [(text, box.padded(-1)) for text, box in drawn.items()]
    for (one, a), (other, b) in combinations([(t, box.extents.tolist()) for t, box in inked], 2):
        if a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]:
            found.append(f"overlap: {one} and {other}")
    width, height = figure.get_size_inches()
    if abs(width - inches) > 1e-9 or height > PAGE_INCHES:
        found.append(f"size: {width:.2f} x {height:.2f} inches")
    return found
