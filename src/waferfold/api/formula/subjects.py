"""What `formula` and `crossover` share: a pattern or a search by its name, and its sizes."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace

from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.algorithms.trees import patterns as rows
from waferfold.autogen.algorithms.trees.paper_search import autogen_terms
from waferfold.autogen.algorithms.trees.tree import Tree
from waferfold.autogen.spec.collectives import COLLECTIVES
from waferfold.perfmodel.formulas.move_patterns import MOVE_PATTERNS
from waferfold.perfmodel.formulas.named_patterns import PATTERNS
from waferfold.perfmodel.formulas.patterns import LAYOUTS, Pattern, Terms, total_time, values_of
from waferfold.perfmodel.machine.files import MachineLike, load_wafer
from waferfold.perfmodel.machine.grid import Grid, GridLike, as_grid
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.bounds import lower_bound
from waferfold.perfmodel.model.cost_model import CostModel, as_cost_model
from waferfold.perfmodel.model.costs import Costs
from waferfold.perfmodel.model.expressions import Expr
from waferfold.perfmodel.model.own_symbols import joined, read_symbols
from waferfold.support.arrays import Ints
from waferfold.support.errors import InputError, choose, whole_number

Numbers = Mapping[str, float]

_STREAMING = "streaming"
# Algorithms whose formula has the name of their collective.
ALIASES = {"flood": "broadcast", "swaps": "all-to-all", "strides": "shift", "neighbours": "halo"}
_PLANNED = ("phases", "pinwheel")  # searches that serve more collectives than their formula
MODEL_NOTE = "The five-term model leaves out the gap g and the launch o."
BROADCAST_NOTE = "A reduce ends at PE 0,0, and a broadcast from there is added to its time."
_COUNTED_NOTE = "The terms are counted on the plan that the search finds."


@dataclass(frozen=True)
class Search:
    """A cost with no closed form. `on_row(costs, P, B)` gives `cycles`, and any terms it has.

    Without `on_row`, it is the algorithm of that name, and its terms are counted on its plan. If no
    algorithm has that name, it has only an exact formula.
    """

    name: str
    shape: str
    on_row: Callable[[Costs, int, int], Numbers] | None
    latex: str
    note: str
    rectangle_note: str = LAYOUTS["x-y"]
    collective: str = "reduce"
    broadcasts: bool = False


SEARCHES = {
    search.name: search
    for search in (
        Search(
            "autogen",
            "a reduce by the pre-order tree of least five-term cost",
            lambda costs, pes, words: asdict(autogen_terms(costs, pes, words)),
            r"\min_{D, c} T\left(D, P - 1, B\,e(P, D, c), c B, P - 1\right)",
            "Auto-Gen minimises the model over the depth D and a contention index c, with the "
            "least energy e(P, D, c) for each. Its contention is c*B.",
        ),
        Search(
            "lower-bound",
            "the paper's bound for a reduce tree on a row",
            lambda costs, pes, words: {"cycles": lower_bound(costs, pes, words)},
            r"\min_{D} T\left(D, P - 1, B\,e^{*}(P, D), B, P - 1\right)",
            "This bounds the five-term cost of a tree, not real cycles: an exact time can lie "
            "below it.",
            "The sum of the bounds for a row and a column bounds only X-Y reduces, costed as the "
            "sum of their phases. Other trees on the rectangle, such as the snake, can cost less.",
        ),
        Search(
            "pinwheel",
            "an allreduce by four searched trees around a root, then a broadcast",
            None,
            r"\min_{x, y} \max_{0 \le i < 4} \left(S(w_i, h_i) + l + K + i (B + g)\right)"
            r" + 2 B + g + l d + K",
            "S is the exact search's time for each rectangle, the slowest first, and d the hops "
            "to the farthest PE. " + _COUNTED_NOTE,
            "",
            "allreduce",
        ),
        Search(
            "via-allreduce",
            "a reduce-scatter by the fastest allreduce",
            None,
            r"\min_{A} T_{\text{allreduce}}(A)",
            _COUNTED_NOTE,
            "",
            "reduce-scatter",
        ),
    )
}

FLOOR = "floor"
_REDUCES, _SUMS = ("reduce", "allreduce"), ("allreduce", "reduce-scatter")
# What has an exact formula but no five expressions: its shape, and the collectives that it serves.
EXACT_ONLY: dict[str, tuple[str, tuple[str, ...]]] = {
    FLOOR: ("a time that no {} can beat", ("reduce", *COLLECTIVES)),
    "split": ("the {} in chunks, through one spine or two", _REDUCES),
    "one-spine": ("split's {} through sections and one spine", _REDUCES),
    "two-spines": ("split's {} through chains and two spines", _REDUCES),
    "twins": ("the {} in chunks, which take different joints", ("reduce", *_SUMS)),
    "sliding-joints": ("the {} of twins on a line", ("reduce",)),
    "twin-spines": ("the {} of twins along two spines", _REDUCES),
    "spiral": ("the {} of twins to a rectangle's corner", _REDUCES),
    "middle-pair": ("the {} of twins on a line", _SUMS),
}

FORMULA_NAMES = (*PATTERNS, *MOVE_PATTERNS, *SEARCHES, *EXACT_ONLY, _STREAMING, *ALIASES)


def _two_phase_is_even(pes: int, group_size: int | None) -> bool:
    size = group_size or pes**0.5
    return 1 < size < pes and size % 1 == 0 and pes % size == 0


# The patterns whose formulas hold only at some sizes: the test, and the tree to count otherwise.
_TREES: dict[Pattern, tuple[Callable[[int, int | None], bool], Callable[..., Ints]]] = {
    PATTERNS["tree"]: (lambda pes, _: pes.bit_count() == 1, lambda pes, _: rows.binomial(pes)),
    PATTERNS["two-phase"]: (_two_phase_is_even, rows.two_phase),
}


def find(pattern: str | Pattern, collective: str | None = None) -> Pattern | Search:
    """Return a name's pattern or search, or the given Pattern, adapted to `collective`."""
    known: dict[str, Pattern | Search] = {**PATTERNS, **MOVE_PATTERNS, **SEARCHES}
    if isinstance(pattern, Pattern):
        found: Pattern | Search = pattern
    else:
        name = choose("pattern", pattern, [*known, *EXACT_ONLY, _STREAMING], ALIASES)
        if name in EXACT_ONLY:
            return _exact_only(name, collective)
        found = known[_streaming(collective) if name == _STREAMING else name]
    own = collective_of(found)
    wanted = own if collective is None else choose("collective", collective, COLLECTIVES)
    if wanted == own:
        return found
    if (
        isinstance(pattern, str)
        and found.name in _PLANNED
        and wanted in ALGORITHMS[found.name].serves
    ):
        shape = f"the {wanted} that its search finds"
        return Search(found.name, shape, None, r"\min_{A} T(A)", _COUNTED_NOTE, "", wanted)
    if (own, wanted) == ("reduce", "allreduce"):
        return replace(found, broadcasts=True)
    raise InputError(
        f"{found.name} is a formula for {own}, not for {wanted}. "
        f"Leave the collective out, or use the name {wanted}."
    )


def _exact_only(name: str, collective: str | None) -> Search:
    shape, serves = EXACT_ONLY[name]
    wanted = serves[0] if collective is None else choose("collective", collective, COLLECTIVES)
    if wanted not in serves:
        raise InputError(f"{name} is a formula for {' or '.join(serves)}, not for {wanted}.")
    return Search(name, shape.format(wanted), None, "", "", "", wanted)


def _streaming(collective: str | None) -> str:
    """Return the name of the `streaming` algorithm's pattern for a collective."""
    serves = ALGORITHMS[_STREAMING].serves
    if (
        collective is None
        or (wanted := choose("collective", collective, COLLECTIVES)) not in serves
    ):
        raise InputError(f"streaming needs a collective: one of {', '.join(serves)}.")
    return f"{_STREAMING}-{wanted}"


def collective_of(pattern: Pattern | Search) -> str:
    return "allreduce" if pattern.broadcasts else pattern.collective


@dataclass(frozen=True)
class Given:
    """What formulas are asked for.

    own:    each symbol of the user's, with its value or None
    chosen: the values that came with the request, for those or for a layout's parameters
    """

    machine: Wafer
    model: CostModel
    grid: Grid | None
    group_size: int | None
    own: Mapping[str, float | None]
    chosen: Mapping[str, float]

    @property
    def values(self) -> dict[str, float]:
        return values_of(self.machine, self.grid, self.own)

    def missing(self, *expressions: Expr) -> list[str]:
        """Return the own symbols of some expressions that have no value."""
        used = {symbol.name for each in expressions for symbol in each.free_symbols}
        return [name for name, value in self.own.items() if value is None and name in used]

    @property
    def can_plan(self) -> bool:
        return all(value is not None for _, value in self.model.symbols)

    @property
    def five_term_costs(self) -> Costs:
        """Costs that need values only for the symbols of the five-term formula."""
        used = {symbol.name for symbol in self.model.five_term.free_symbols}
        own = {name: value for name, value in self.own.items() if name in used}
        return Costs(self.machine, CostModel(self.model.five_term, symbols=own))

    def time(self, phases: Mapping[str, Terms]) -> Expr:
        return total_time(phases, self.machine, self.model)


def read_sizes(
    patterns: list[Pattern | Search],
    grid: GridLike | None,
    words: int | None,
    machine: MachineLike,
    group_size: int | str | None,
    cost_model: CostModel | None,
    values: Mapping[str, float | str] | None,
) -> Given:
    """Read a request, and check that it fits the machine."""
    wafer, mesh = load_wafer(machine), None if grid is None else as_grid(grid)
    wafer.check_fits(mesh or Grid(1), Vector(words or 1))
    size = None if group_size is None else whole_number("the group size", group_size)
    if size and not any(isinstance(p, Pattern) and p.has_groups for p in patterns):
        raise InputError(
            "a group size is only for two-phase, or your own pattern with S. Leave it out."
        )
    model = as_cost_model(cost_model)
    own = joined(model.symbols, *(p.symbols for p in patterns if isinstance(p, Pattern)))
    chosen = {name: value for name, value in read_symbols(values).items() if value is not None}
    own = {name: chosen.get(name, value) for name, value in own.items()}
    if model.symbols:
        model = replace(model, symbols={name: own[name] for name, _ in model.symbols})
    return Given(wafer, model, mesh, size, own, chosen)


def sides(grid: Grid) -> dict[str, int]:
    """Return the PEs in a line of each phase of X-Y, which runs the rows and then the column."""
    return {"row": grid.size} if grid.is_line else {"rows": grid.width, "column": grid.height}


def is_uneven(pattern: Pattern | Search, grid: Grid, group_size: int | None) -> bool:
    """Whether the formulas differ from the terms of the actual tree."""
    if not isinstance(pattern, Pattern) or grid.size == 1:
        return False
    tree = _TREES.get(replace(pattern, broadcasts=False))
    return tree is not None and not all(tree[0](pes, group_size) for pes in sides(grid).values())


def describe(
    machine: Wafer,
    grid: Grid | None,
    length: int | None,
    group_size: int | None,
    more: Mapping[str, float | None],
) -> str:
    """The values of the symbols, for a report."""
    sizes: dict[str, int | None] = {"B": length, "S": group_size}
    if grid:
        sizes = {
            **({"P": grid.size} if grid.is_line else {"W": grid.width, "H": grid.height}),
            **sizes,
        }
    known = {**sizes, "l": machine.hop_cycles, "K": 2 * machine.ramp_cycles + 1, **more}
    listed = ", ".join(f"{name} = {value}" for name, value in known.items() if value is not None)
    return f"{listed} ({machine.name})"


def actual_tree(pattern: Pattern, pes: int, group_size: int | None) -> Tree:
    """The tree to count, where a pattern `is_uneven`."""
    return Tree(pes, _TREES[replace(pattern, broadcasts=False)][1](pes, group_size))
