"""Two allreduces that were timed on a real CS-3, which wse3-hardware is fitted to.

Each series is also predicted from the other alone, starting from the simulator's machine.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from waferfold.autogen.algorithms.on_a_tree import tree_recipe
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.vendor import vendor_cycles
from waferfold.support.arrays import Floats
from waferfold.support.report import Table, number, plain
from waferfold.validation.calibration.fitting import fit_machine
from waferfold.validation.calibration.timings import Timing, modelled_cycles, relative_errors
from waferfold.validation.calibration.wafers import HOP, LAUNCH, RAMP
from waferfold.validation.studies.study import ErrorSummary, Study, published
from waferfold.validation.studies.wafer_studies import Simulator, pattern_timing, studied_wafer

BOUND = 0.05
# Each time also holds the product of a square tile, whose side is the vector's length. Up to this
# side, that is small beside the allreduce.
SMALL_TILE = 12

_CREDIT = (
    "GitHub user Wang-oss-tech, April 2026, at Argonne: "
    "github.com/Wang-oss-tech/Wafer-Scale-Accelerator-Experiments"
)
_ONE_SOURCE = "These are from real hardware, but from one author, on one system, at one site."


def cs3_tree(simulator: Simulator) -> Study:
    """Compare the model with timings of WaferLLM's two-level tree on every column."""
    hardware, wse3 = studied_wafer("wse3-hardware"), studied_wafer("wse3")
    timings = tree_timings()
    small, from_chain = _on_small_tiles(timings), fitted_to_chain()
    columns = {
        "measured_cycles": np.array([timing.cycles for timing in timings]),
        "wse3_cycles": modelled_cycles(timings, wse3),
        "modelled_cycles": modelled_cycles(timings, hardware),
        "simulated_cycles": simulator(timings, hardware),
    }
    table, rows = _table_and_rows(timings, columns)
    header = "PEs", "length", "measured", "wse3", "wse3-hardware", "simulated", "error"

    def errors(machine: Wafer) -> Floats:
        return relative_errors(small, modelled_cycles(small, machine))

    tiles = f"tiles of up to {SMALL_TILE}"
    return Study(
        "wse3-hardware against WaferLLM's allreduce on columns of a CS-3, in cycles",
        f"{_CREDIT}, commits 6b781e0 and ddda324, gemv/waferllm-gemv/results.txt.",
        (
            _ONE_SOURCE,
            "Each time also holds a local product, of a square tile whose side is the length. It "
            f"is not modelled, so only {tiles} are judged. Between equal tiles, it cancels.",
            "The data cannot determine the gap or the launch, nor tell them from that product. "
            f"They keep the {wse3.gap_cycles} and {wse3.launch_cycles} of wse2-reduce, and the "
            "tree alone settles the ramp only if those hold.",
            "The elements are f16, taken to be packed two to a word.",
        ),
        Table(header, table, "rrrrrrr"),
        rows,
        (
            ErrorSummary.of(tiles, "fitted", errors(hardware), BOUND),
            ErrorSummary.of("added PEs, at equal tiles", "fitted", _added_pes(timings, hardware)),
            ErrorSummary.of(
                f"{tiles}, from the chain",
                "held-out",
                errors(from_chain),
                BOUND,
                _fitted_note(from_chain),
            ),
            ErrorSummary.of(f"{tiles}, on wse3", "held-out", errors(wse3)),
        ),
    )


def cs3_chain() -> Study:
    """Compare the model with timings of the library's reduce and broadcast on every column."""
    hardware, wse3 = studied_wafer("wse3-hardware"), studied_wafer("wse3")
    timings = chain_timings()
    from_tree, measured = fitted_to_tree(), np.array([timing.cycles for timing in timings])
    columns = {
        "measured_cycles": measured,
        "wse3_cycles": _as_vendor(timings, wse3),
        "modelled_cycles": _as_vendor(timings, hardware),
    }
    table, rows = _table_and_rows(timings, columns)
    slope, whole = _slope(timings, measured), relative_errors(timings, columns["modelled_cycles"])

    def of_slope(machine: Wafer, note: str = "") -> tuple[list[float], float | None, str]:
        own = _slope(timings, _as_vendor(timings, machine))
        said = f"{own:.2f} cycles a PE, against {slope:.2f} measured"
        if note:
            said += f"; {note}"
        return [own / slope - 1], None if machine is wse3 else BOUND, said

    return Study(
        "wse3-hardware against the SDK library's allreduce on columns of a CS-3, in cycles",
        f"{_CREDIT}, commit 6b781e0, gemv/pipeline_allReduce/results.txt.",
        (
            _ONE_SOURCE,
            "Each time also holds a small product, casts, and the library's set-up twice. So only "
            "the slope in the number of PEs is judged.",
            "The slope is two hops and two ramps, and cannot tell them apart. The hop comes from "
            "the tree, and agrees with the simulator's.",
            "The vendor's simulator gives about 11.5 cycles a PE, under another SDK. Why it "
            "differs is not known.",
        ),
        Table(
            ("PEs", "length", "measured", "vendor on wse3", "on wse3-hardware", "error"),
            table,
            "rrrrrr",
        ),
        rows,
        (
            ErrorSummary.of("the slope", "fitted", *of_slope(hardware)),
            ErrorSummary.of(
                "the slope, from the tree",
                "held-out",
                *of_slope(from_tree, _fitted_note(from_tree)),
            ),
            ErrorSummary.of("the slope, on wse3", "held-out", *of_slope(wse3)),
            ErrorSummary.of("whole times, with the simulator's set-up", "held-out", whole),
        ),
    )


def fitted_to_chain() -> Wafer:
    """Fit wse3 to the chain. Keep only the ramp, as the launch absorbs the library's set-up."""
    wse3 = studied_wafer("wse3")
    fit = fit_machine(_longest_series(chain_timings()), wse3, (RAMP, LAUNCH))
    return replace(wse3, ramp_cycles=fit.machine.ramp_cycles)


def fitted_to_tree() -> Wafer:
    wse3 = studied_wafer("wse3")
    return fit_machine(_on_small_tiles(tree_timings()), wse3, (HOP, RAMP)).machine


def tree_timings() -> list[Timing]:
    timings = []
    for row in published("cs3-ktree-allreduce.csv"):
        tree = _two_level_tree(row.whole("height"), row.whole("group_size"), row.whole("root"))
        vector = Vector(row.whole("length"), "f16", packed=True)
        request = Request("allreduce", tree.grid, vector, root=(0, tree.root))
        timings.append(Timing(request, "k-tree", tree_recipe(request, tree), row.number("cycles")))
    return sorted(timings, key=lambda each: (each.request.vector.length, each.request.grid.size))


def chain_timings() -> list[Timing]:
    timings, wse3 = [], studied_wafer("wse3")
    for row in published("cs3-vendor-allreduce.csv"):
        grid, root = Grid(1, row.whole("height")), (0, row.whole("root"))
        request = Request("allreduce", grid, Vector(row.whole("length")), root=root)
        timings.append(pattern_timing(request, "chain", row.number("cycles"), wse3))
    return timings


def _two_level_tree(pes: int, group_size: int, root: int) -> Tree:
    """Build a tree in which each group chains to its middle from both sides.

    The middles then chain to the root in the same way.
    """
    pe = np.arange(pes)
    middle = pe // group_size * group_size + group_size // 2
    parents = np.where(
        pe == middle, pe + group_size * np.sign(root - pe), pe + np.sign(middle - pe)
    )
    return Tree(Grid(1, pes), np.where(pe == root, -1, parents))


def _on_small_tiles(timings: Sequence[Timing]) -> list[Timing]:
    return [timing for timing in timings if timing.request.vector.length <= SMALL_TILE]


def _longest_series(timings: Sequence[Timing]) -> list[Timing]:
    """Return the timings of the most common length, in which only the number of PEs changes."""
    lengths = [timing.request.words for timing in timings]
    return [each for each in timings if each.request.words == max(lengths, key=lengths.count)]


def _slope(timings: Sequence[Timing], cycles: Floats) -> float:
    series = _longest_series(timings)
    own = cycles[[timing in series for timing in timings]]
    return float(np.polyfit([timing.request.grid.size for timing in series], own, 1)[0])


def _added_pes(timings: Sequence[Timing], machine: Wafer) -> list[float]:
    """Return the errors in the time that more PEs add, for pairs of timings with equal tiles.

    The time of the tile's product cancels in each pair.
    """
    modelled = zip(timings, modelled_cycles(timings, machine).tolist(), strict=True)
    return [
        (second - first) / (other.cycles - one.cycles) - 1
        for (one, first), (other, second) in combinations(modelled, 2)
        if one.request.vector == other.request.vector
    ]


def _as_vendor(timings: Sequence[Timing], machine: Wafer) -> Floats:
    calls = ((t.request.grid, t.recipe.root, t.request.words) for t in timings)
    return np.array([vendor_cycles("allreduce", *call, Costs(machine)) for call in calls])


def _fitted_note(machine: Wafer) -> str:
    return f"that series gives hop {machine.hop_cycles} and ramp {machine.ramp_cycles}"


def _table_and_rows(
    timings: Sequence[Timing], columns: dict[str, Floats]
) -> tuple[list[tuple[str, ...]], list[dict[str, object]]]:
    table, rows = [], []
    errors = relative_errors(timings, columns["modelled_cycles"]).tolist()
    for at, (timing, error) in enumerate(zip(timings, errors, strict=True)):
        request, cycles = timing.request, {key: float(each[at]) for key, each in columns.items()}
        cells = request.grid.size, request.vector.length, *map(round, cycles.values())
        table.append((*map(number, cells), f"{error:+.2%}"))
        rows.append(timing.to_dict() | {k: plain(v) for k, v in cycles.items()} | {"error": error})
    return table, rows
