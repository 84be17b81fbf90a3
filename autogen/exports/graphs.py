"""A drawing as DOT or GraphML.

Nodes are PE indices with `x` and `y`. An edge is a stream, with its `order`, `hops` and `phase`.
The text is written directly, because a graph library would hold a Python object for each PE.
"""

from collections.abc import Iterator
from html import escape

from waferfold.autogen.exports.drawing import Drawing
from waferfold.autogen.ir.layers import Layer
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.report import printable

_GRAPHML_KEYS = (
    ("graph", "title", "string"),
    ("graph", "subtitle", "string"),
    ("graph", "width", "int"),
    ("graph", "height", "int"),
    ("node", "x", "int"),
    ("node", "y", "int"),
    ("node", "root", "boolean"),
    ("edge", "order", "int"),
    ("edge", "hops", "int"),
    ("edge", "phase", "string"),
)


def to_dot(drawing: Drawing) -> str:
    """Graphviz text. `neato` puts each PE at its place on the grid, an inch from the next."""
    roots = set(drawing.roots)
    lines = [
        "digraph waferfold {",
        f'  label="{_dot_text(drawing.title)}\\n{_dot_text(drawing.subtitle)}";',
        "  labelloc=t;",
        "  splines=true;",
        "  node [shape=circle];",
    ]
    for pe, x, y in _nodes(drawing.grid):
        mark = ", root=true, shape=doublecircle" if pe in roots else ""
        lines.append(f'  {pe} [x={x}, y={y}, pos="{x},{-y}!"{mark}];')  # Graphviz's y grows north
    for layer in drawing.layers:
        phase = _dot_text(layer.label)
        lines.extend(
            f'  {source} -> {target} [order={order}, hops={hops}, phase="{phase}"];'
            for source, target, order, hops in _edges(drawing.grid, layer)
        )
    return "\n".join([*lines, "}", ""])


def to_graphml(drawing: Drawing) -> str:
    """GraphML text. With one layer, `Tree.from_networkx` reads the same tree back."""
    roots = set(drawing.roots)
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">',
        *(
            f'<key id="{name}" for="{owner}" attr.name="{name}" attr.type="{kind}"/>'
            for owner, name, kind in _GRAPHML_KEYS
        ),
        '<graph edgedefault="directed">',
        f'<data key="title">{escape(printable(drawing.title))}</data>',
        f'<data key="subtitle">{escape(printable(drawing.subtitle))}</data>',
        f'<data key="width">{drawing.grid.width}</data>',
        f'<data key="height">{drawing.grid.height}</data>',
    ]
    for pe, x, y in _nodes(drawing.grid):
        mark = '<data key="root">true</data>' if pe in roots else ""
        lines.append(
            f'<node id="{pe}"><data key="x">{x}</data><data key="y">{y}</data>{mark}</node>'
        )
    for layer in drawing.layers:
        phase = escape(printable(layer.label))
        lines.extend(
            f'<edge source="{source}" target="{target}"><data key="order">{order}</data>'
            f'<data key="hops">{hops}</data><data key="phase">{phase}</data></edge>'
            for source, target, order, hops in _edges(drawing.grid, layer)
        )
    return "\n".join([*lines, "</graph>", "</graphml>", ""])


def _dot_text(text: str) -> str:
    # Graphviz expands entities in a label, even inside quotes.
    return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def _nodes(grid: Grid) -> Iterator[tuple[int, int, int]]:
    return ((y * grid.width + x, x, y) for y in range(grid.height) for x in range(grid.width))


def _edges(grid: Grid, layer: Layer) -> Iterator[tuple[int, ...]]:
    columns = layer.sources, layer.targets, layer.order, grid.hops(layer.sources, layer.targets)
    return zip(*(column.tolist() for column in columns), strict=True)
