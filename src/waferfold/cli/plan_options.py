"""The options that describe a plan, shared by `plan`, `emit` and `sweep`. None means not given."""

from dataclasses import fields
from typing import Annotated, Any

from typer import Option

COLLECTIVES = (
    "reduce, broadcast, allreduce, reduce-scatter, all-gather, scatter, gather, all-to-all, shift "
    "or halo."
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
        help="A built-in machine, or a TOML file.  [default: wse2]",
    ),
]
Algorithm = Annotated[
    str | None,
    Option(
        "--algorithm",
        metavar="NAME",
        help="best, or one that a plan's report lists, such as optimal, chain or ring.",
    ),
]
Root = Annotated[
    str | None,
    Option("--root", metavar="X[,Y]", help="The root: 0,0 unless told, or allreduce's best."),
]
Axis = Annotated[
    str | None,
    Option(
        "--axis", metavar="x|y|both", help="Every row, every column, or the grid.  [default: both]"
    ),
]
Op = Annotated[
    str | None,
    Option("--op", metavar="sum|max|min", help="How to combine; or a list.  [default: sum]"),
]
Block = Annotated[
    str | None, Option("--block", metavar="WxH", help="Each block of this size works by itself.")
]
Starts = Annotated[
    str | None,
    Option("--starts", metavar="FILE", help="When PEs start: a CSV of x, y and cycle."),
]
Skew = Annotated[
    str | None,
    Option("--skew", metavar="DX[,DY]", help="PEs start so many cycles later, east and south."),
]
Dtype = Annotated[
    str | None, Option("--dtype", metavar="TYPE", help="f32 (the default), i32, f16, bf16 or i16.")
]
MaxFanIn = Annotated[
    str | None,
    Option("--max-fan-in", metavar="C", help="Cap a PE's children and the streams on a link."),
]
Routing = Annotated[
    str | None,
    Option(
        "--routing",
        metavar="KIND",
        help="switched (the default), static, or counted: an idealised router, never emitted.",
    ),
]
Colors = Annotated[
    str | None,
    Option("--colors", metavar="LIST", help="Colours that the plan may use, such as 0-6."),
]
Queues = Annotated[
    str | None,
    Option("--queues", metavar="LIST", help="Queues that the plan may use, such as 2-5,7."),
]
Offset = Annotated[
    str | None, Option("--offset", metavar="DX[,DY]", help="How far a shift goes, east and south.")
]
Wrap = Annotated[bool, Option("--wrap", help="What a shift takes off one edge enters the other.")]
Folded = Annotated[
    bool, Option("--folded", help="With --wrap: count a line's PEs as 0, 2, 4, ..., 5, 3, 1.")
]
Radius = Annotated[
    str | None, Option("--radius", metavar="R", help="How far a halo reaches.  [default: 1]")
]
Packed = Annotated[bool, Option("--packed", help="Two 16-bit elements a word.")]
Simulate = Annotated[
    bool, Option("--simulate", help="Check the plan, and run it on the simulator.")
]


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """Of a command's arguments, the options of a plan that the user gave."""
    from waferfold.api.plan.options import PlanOptions

    names = (each.name for each in fields(PlanOptions))
    return {name: arguments[name] for name in names if arguments.get(name) not in (None, False)}
