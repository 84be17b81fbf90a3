"""The options that describe a plan, shared by `plan`, `emit` and `sweep`. None means not given."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option

from waferfold.cli import completion
from waferfold.cli.options import GroupSize

COLLECTIVE = Argument(
    metavar="COLLECTIVE",
    autocompletion=completion.collectives,
    help="reduce, broadcast, allreduce, reduce-scatter, all-gather, scatter, gather, all-to-all, "
    "shift, halo or exchange.",
)
GRID = Option("--grid", metavar="W[xH]", help="A row of W PEs, or W by H.")
LENGTH = Option(
    "--length",
    metavar="N|LIST",
    help="Elements in the whole vector. With a list, such as 1,8,32, one set of routes serves all.",
)

Machine = Annotated[
    str | None,
    Option(
        "--machine",
        metavar="NAME|FILE",
        autocompletion=completion.machines,
        help="A built-in machine, or a TOML file.  [default: wse2]",
    ),
]
Algorithm = Annotated[
    str | None,
    Option(
        "--algorithm",
        metavar="NAME",
        autocompletion=completion.algorithms,
        help="best, or one that a plan's report lists, such as optimal, chain or ring.",
    ),
]
Root = Annotated[
    str | None,
    Option(
        "--root",
        metavar="X[,Y]|any",
        help="The root: 0,0 unless told, or allreduce's best. With any, each call names it.",
    ),
]
Radius = Annotated[
    str | None, Option("--radius", metavar="R", help="How far a halo reaches.  [default: 1]")
]
Simulate = Annotated[
    bool, Option("--simulate", help="Check the plan, and run it on the simulator.")
]


@dataclass
class PlanFlags:
    """The options that mean the same to all three commands."""

    group_size: GroupSize = None
    root: Root = None
    axis: Annotated[
        str | None,
        Option(metavar="x|y|both", help="Every row, every column, or the grid.  [default: both]"),
    ] = None
    block: Annotated[
        str | None, Option(metavar="WxH", help="Each block of this size works by itself.")
    ] = None
    starts: Annotated[
        str | None, Option(metavar="FILE", help="When PEs start: a CSV of x, y and cycle.")
    ] = None
    skew: Annotated[
        str | None,
        Option(metavar="DX[,DY]", help="PEs start so many cycles later, east and south."),
    ] = None
    op: Annotated[
        str | None,
        Option(
            metavar="OP",
            help="sum (the default), max, min or prod, or a list; or argmax or argmin.",
        ),
    ] = None
    dtype: Annotated[
        str | None, Option(metavar="TYPE", help="f32 (the default), i32, f16, bf16 or i16.")
    ] = None
    packed: Annotated[bool, Option("--packed", help="Two 16-bit elements a word.")] = False
    max_fan_in: Annotated[
        str | None, Option(metavar="C", help="Cap a PE's children and the streams on a link.")
    ] = None
    routing: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="switched (the default), static, or counted: an idealised router, never emitted.",
        ),
    ] = None
    colors: Annotated[
        str | None, Option(metavar="LIST", help="Colours that the plan may use, such as 0-6.")
    ] = None
    queues: Annotated[
        str | None, Option(metavar="LIST", help="Queues that the plan may use, such as 2-5,7.")
    ] = None
    offset: Annotated[
        str | None, Option(metavar="DX[,DY]", help="How far a shift goes, east and south.")
    ] = None
    wrap: Annotated[
        bool, Option("--wrap", help="What a shift takes off one edge enters the other.")
    ] = False
    folded: Annotated[
        bool, Option("--folded", help="With --wrap: count a line's PEs as 0, 2, 4, ..., 5, 3, 1.")
    ] = False
    radius: Radius = None
    tile: Annotated[
        str | None,
        Option(metavar="WxH", help="A halo fills the ghost cells of a 2D array so large."),
    ] = None
    corners: Annotated[bool, Option("--corners", help="With --tile: fill the corners too.")] = False
    moves: Annotated[
        str | None,
        Option(metavar="FILE", help="An exchange's CSV of from_x, from_y, to_x and to_y."),
    ] = None

    def given(self, **more: str | None) -> dict[str, Any]:
        """Return those of these options, and of `more`, that the user gave."""
        return {
            key: value for key, value in (vars(self) | more).items() if value not in (None, False)
        }
