"""Exports, read back by independent readers."""

import io
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pydot
import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.image import imread

from waferfold.autogen.algorithms.flood import Flood
from waferfold.autogen.algorithms.trees.patterns import binomial, chain, snake, star, two_phase, x_y
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.exports import styles
from waferfold.autogen.exports.drawing import Drawing
from waferfold.autogen.exports.formats import SUFFIXES, export
from waferfold.autogen.exports.picture import figure
from waferfold.autogen.exports.sketch import sketch
from waferfold.autogen.ir.layers import Layer
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.errors import InputError

HOSTILE = 'a"]; 7 -> 8 <b>&lt; $\\nope{$ \x00\x1b\udc80 晶 \\'
SHOWN = 'a"]; 7 -> 8 <b>&lt; $\\nope{$ ??? 晶 \\'
TREE = x_y(binomial, Grid(5, 3), (3, 1))


def drawn(tree, text="reduce"):
    pes = tree.senders
    layer = Layer(text, pes, tree.parents[pes], tree.order[pes], tree.depths[pes].astype(float))
    return Drawing(text, text, tree.grid, (tree.root,), (layer,))


def read_graphml(drawing):
    return nx.read_graphml(io.BytesIO(export(drawing, ".graphml").encode()))


@pytest.mark.parametrize("tree", [TREE, Tree(1, [-1]), snake(Grid(1, 6), (0, 5))])
def test_graphml_gives_the_tree_back(tree):
    assert Tree.from_networkx(read_graphml(drawn(tree))) == tree


def test_graphml_keeps_text_places_and_every_layer():
    drawing = drawn(TREE, HOSTILE)
    layers = (*drawing.layers, replace(drawing.layers[0], label="again"))
    graph = read_graphml(replace(drawing, layers=layers))
    assert graph.graph["title"] == SHOWN
    assert graph.nodes["8"] == {"x": 3, "y": 1, "root": True}
    assert [edge["phase"] for edge in graph["1"]["3"].values()] == [SHOWN, "again"]
    assert graph["1"]["3"][0]["hops"] == 2


@pytest.mark.filterwarnings("ignore:::pydot.dot_parser")
def test_dot_holds_the_tree_and_nothing_from_its_title():
    (graph,) = pydot.graph_from_dot_data(export(drawn(TREE, HOSTILE), ".dot"))
    edges = [
        (int(e.get_source()), int(e.get_destination()), int(e.get("order")), int(e.get("hops")))
        for e in graph.get_edges()
    ]
    assert edges == [(pe, TREE.parents[pe], TREE.order[pe], TREE.hops[pe]) for pe in TREE.senders]
    (root,) = [node for node in graph.get_nodes() if node.get("root")]
    assert (root.get_name(), root.get("pos")) == ("8", '"3,-1!"')


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "mark"), [(".svg", b"<?xml"), (".png", b"\x89PNG"), (".pdf", b"%PDF")]
)
def test_a_picture_depends_on_neither_the_date_nor_the_style(suffix, mark, monkeypatch):
    first = export(drawn(TREE, HOSTILE), suffix)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    with rc_context({"font.size": 30}):
        assert export(drawn(TREE, HOSTILE), suffix) == first
    assert first.startswith(mark)


@pytest.mark.parametrize("grid", [Grid(100_000), Grid(300, 300)])
def test_a_large_picture_is_a_small_well_formed_file(grid):
    svg = export(drawn(x_y(two_phase, grid), HOSTILE), ".svg")
    assert ElementTree.fromstring(svg).tag.endswith("svg")
    assert len(svg) < 1_000_000


@pytest.mark.parametrize("grid", [Grid(1), Grid(1, 9), Grid(3, 2), Grid(30, 2)])
def test_rings_and_empty_layers_are_drawn(grid):
    pes = np.arange(grid.size)
    layers = Layer("ring", pes, np.roll(pes, 1), 0 * pes), Layer("none", pes[:0], pes[:0], pes[:0])
    heights = [
        len(imread(io.BytesIO(export(Drawing("t", "s", grid, (), shown), ".png"))))
        for shown in ((), layers)
    ]
    assert heights[1] > 1.5 * heights[0]


def test_a_rectangle_has_south_below_and_says_that_cycles_are_modelled():
    panel, bar = figure(drawn(TREE)).axes
    assert panel.yaxis_inverted()
    assert "modelled" in bar.get_ylabel()


def test_an_unknown_format_is_refused():
    with pytest.raises(InputError, match="unknown format"):
        export(drawn(TREE), ".xlsx")
    assert SUFFIXES == (".dot", ".graphml", ".svg", ".png", ".pdf")


def test_matplotlib_is_imported_late():
    code = "import sys, waferfold.autogen.exports.formats; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_sketch_of_a_row():
    assert sketch(x_y(binomial, Grid(8))).splitlines() == [
        "00 ← 01   02 ← 03   04 ← 05   06 ← 07",
        " ↑        │         │↑        │",
        " └────────┴─────────┘└────────┘",
    ]
    assert sketch(x_y(chain, Grid(1, 3), (0, 1))) == "00 → 01 ← 02"


def test_sketch_of_a_rectangle():
    assert sketch(x_y(star, Grid(3, 2), (2, 1))).splitlines()[:2] == ["→2 →  ↓", "→2 →  ●"]


@pytest.mark.parametrize(("fits", "too_large"), [((32, 1), (33, 1)), ((16, 9), (16, 10))])
def test_sketch_is_left_out_when_too_large(fits, too_large):
    assert sketch(x_y(star, Grid(*fits)))
    assert not sketch(x_y(star, Grid(*too_large)))


def test_a_large_broadcast_is_coloured_by_its_distance_from_the_root():
    grid = Grid(40, 30)
    layers = tuple(Flood(grid, (7, 5)).layers(None, 1, None))
    overview, _, bar = figure(Drawing("t", "s", grid, (grid.index((7, 5)),), layers)).axes
    y, x = np.indices((30, 40))
    assert np.array_equal(overview.images[0].get_array().filled(0), abs(x - 7) + abs(y - 5))
    assert bar.get_ylabel() == "hops from the root"


def test_a_strip_fills_its_picture_with_sharp_rows_and_open_arcs():
    picture = figure(drawn(x_y(binomial, Grid(300, 2))))
    picture.draw_without_rendering()
    overview = picture.axes[0]
    assert overview.get_position().height > 0.45
    assert overview.images[0].get_interpolation() == "nearest"
    assert overview.get_xlim()[0] < -5  # room for the root's marker
    assert max(np.ptp(arc[:, 1]) for arc in overview.collections[0].get_segments()) > 0.4


def test_long_streams_that_tie_are_spread_over_the_grid():
    grid, starts = Grid(200, 200), 200 * np.arange(200)
    layer = Layer("rows", starts + 150, starts, 0 * starts)
    overview = figure(Drawing("t", "s", grid, tuple(starts), (layer,))).axes[0]
    rows = sorted(arc[0, 1] for arc in overview.collections[0].get_segments())
    assert np.diff(rows).min() > 10


def test_a_few_slow_lines_do_not_squash_the_others():
    def plotted(**slopes):
        axes = Figure().add_subplot()
        styles.time_lines(
            axes, "x", {x: {n: 100 + s * x for n, s in slopes.items()} for x in (1, 900)}
        )
        return axes.get_ylim()[1], [text.get_text() for text in axes.texts]

    assert plotted(optimal=1, chain=2, star=500) == (3000, ["off the scale: star to 450,100"])
    top, notes = plotted(optimal=1, star=500)
    assert top > 450_100 and not notes
