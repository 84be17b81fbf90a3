"""Exact formulas of `split` and `twins`, which send the vector in k chunks.

Each is the time that the first chunk takes to fill the layout, and then a fixed time for each
further chunk. A line's *sections* are given by their sizes, as a plan has them. With None, their
sizes and their number stay symbols.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sympy import Integer, Min, Symbol, ceiling, floor

from waferfold.perfmodel.formulas.exact import (
    IN_A_CORNER,
    Condition,
    Exact,
    Setting,
    divides,
    longest,
    m,
    whole,
)
from waferfold.perfmodel.model.expressions import Expr, ExprLike, substitute
from waferfold.perfmodel.model.symbols import B, H, K, P, S, W, g, l, o

Sections = tuple[int, ...] | None

k = Symbol("k", positive=True)
_FILL, _COLUMN, _ROW = (Symbol(name, nonnegative=True) for name in ("F", "F_1", "F_2"))
_TRIPS, _LATE, _SLACK = (Symbol(name, nonnegative=True) for name in ("j", "R", "q"))
_EVEN = whole("k is even", k / 2)


def two_spines_time(setting: Setting, turned: bool = False) -> Exact:
    """A spine begins once its PEs have swapped halves, their columns come, and the root's does."""
    (spine, column), step = _axes(turned), _step(setting)
    up = (column - 2) * m(1)
    begins = longest(_swap(setting) + step, up + l + step, up + m(spine))
    time = (k - 1) * step + (spine - 1) * m(1) + begins
    tall = Condition(f"{column} is at least 3", column - 3)
    return _in_chunks(setting, time, _EVEN, tall, *_swaps(setting), IN_A_CORNER)


def one_spine_time(
    setting: Setting, turned: bool = False, in_column: Sections = None, in_spine: Sections = None
) -> Exact:
    """The busiest PEs take two steps for each chunk. Sections are listed from the far end."""
    (spine, column), step = _axes(turned), _step(setting)
    if in_column is None or in_spine is None:
        second = (S - 1) * m(1) + longest(step, m(S))  # when the second leader passes the sum on
        up, along = (second + ((pes - 1) / S - 1) * m(S) for pes in (column, spine))
        fills = up, along + step
        fits = [
            *(divides(S, pes - 1) for pes in (W, H)),
            Condition("S is at least 2", S - 2),
            Condition(f"{column} is over 2 S", column - 1 - 2 * S),
            Condition(f"{spine} is over 3 S", spine - 1 - 3 * S),
        ]
    else:
        fills = _column_fill(in_column, step), _spine_fill(in_spine, step)
        sizes = (", ".join(map(str, each)) for each in (in_column, in_spine))
        text = "from the far end, a column's sections have {} PEs, and the spine's {}"
        fits = [Condition(text.format(*sizes))]
    time = _COLUMN + _ROW + 2 * (k - 1) * step
    exact = _in_chunks(setting, time, *fits, IN_A_CORNER)
    sized = {S: "the PEs in each section"} if in_column is None else {}
    where = dict(zip((_COLUMN, _ROW), fills, strict=True))
    return replace(exact, where=where, parameters={**exact.parameters, **sized})


def sliding_joints_time(setting: Setting, sections: Sections = None) -> Exact:
    """Twins on a line. The last chunk is the slowest, since it passes every earlier joint."""
    arm = _Arm(setting, P - 1, sections)
    exact = _in_chunks(setting, _FILL + m(1) + (k - 1) * _step(setting), IN_A_CORNER)
    return arm.added_to(replace(exact, where={_FILL: arm.fill(k)}))


def twin_spines_time(setting: Setting, slack: Callable[[int], int], turned: bool = False) -> Exact:
    """Twin spines with no sections. `slack` is the stall that a stream of so many hops absorbs.

    A twin's own words make a round trip F through its column. If that outlasts a step, every third
    chunk waits for it. Otherwise the twin waits instead, until the column has taken its words.
    """
    (spine, column), step = _axes(turned), _step(setting)
    trip, along = ((pes - 1) * K + (2 * pes - less) * l for pes, less in ((column, 3), (spine, 4)))
    trips, over = ceiling(k / 3) - 1, trip - step
    # A trip is a hop longer from one twin than from the other, and spare chunks choose the twin.
    late = l * Min(_TRIPS, 2 * floor(k / 2) - 3 * _TRIPS, evaluate=False)
    stall, most = l - _SLACK - over, slack(1)
    is_clear = longest(6 - k, -over - 3 * l, over - 3 * l)
    conditions = (
        Condition(f"{spine} is at least 4", spine - 4),
        Condition(f"{column} is at least 5", column - 5),
        Condition("no line has sections"),
        Condition("the machine has full duplex", setting.machine.full_duplex - 1),
        Condition("a word takes one cycle", -abs(setting.word - 1)),
        Condition("q is at least 2 l", _SLACK - 2 * l),
        Condition(f"a chunk has over K + 3 l + {slack(3) + 5} words", B / k - m(3) - slack(3) - 6),
        Condition(
            f"the column absorbs any stall, at up to {most} cycles a PE",
            most * (column - 3) - stall,
        ),
        Condition("k is at most 6, or a step is not within 3 l of the round trip", is_clear),
        IN_A_CORNER,
    )
    waits = longest(0, _TRIPS * (_FILL - step) + _LATE, l - _SLACK + step - _FILL)
    exact = _in_chunks(setting, _FILL + k * step + waits + along, *conditions, fewest=3)
    where = {_FILL: trip, _TRIPS: trips, _LATE: substitute(late, {_TRIPS: trips})}
    meaning = "the cycles of stall that the queues and routers of two hops absorb"
    parameters = {**exact.parameters, _SLACK: meaning}
    return replace(exact, where=where, parameters=parameters, values={_SLACK: slack(2)})


def spiral_time(
    setting: Setting, turned: bool = False, in_column: Sections = (), in_row: Sections = ()
) -> Exact:
    """The last chunk passes a column, a row and the square, and is stored where the first two end.

    Its slowest way is by the first row or by the last. A row's joints slide only from its own first
    chunk on. The chain in the square passes the first row last if k is even, and else first.
    """
    (across, down), even = _axes(turned), 2 * floor(k / 2)
    column, row = _Arm(setting, down - k, in_column, "1"), _Arm(setting, across - k, in_row, "2")
    fill = column.fill(1) + row.fill(k)
    if in_column != ():
        by_last = column.fill(k) + row.fill(k, slid=k - 1) - 2 * (k - 1) * (1 + even - k) * m(1)
        fill = longest(fill, by_last)
    time = _FILL + (k + 1) * _step(setting) + (2 * k + even * (even - 1)) * m(1)
    fits = Condition("k is less than W and H", -longest(k + 1 - W, k + 1 - H))
    exact = replace(_in_chunks(setting, time, fits, IN_A_CORNER), where={_FILL: fill})
    return row.added_to(column.added_to(exact))


def middle_pair_time(setting: Setting, scatters: bool, sections: Sections = None) -> Exact:
    """Each twin takes in a chunk at every step. The second floods only after it hears the first."""
    arm, half, piece = _Arm(setting, P / 2 - 1, sections), setting.span(B / 2), setting.span(B / P)
    summed = longest(_swap(setting), _FILL + m(2)) + k * _step(setting)
    conditions = [whole("P is even", P / 2), _EVEN, *_swaps(setting)]
    if sections != ():  # a joint that is stalled stalls the next chunk too
        in_time = arm.fill(1) + m(1) - _swap(setting)
        conditions.append(Condition("the swap ends before the first chunk comes", in_time))
    if scatters:
        delivery = longest(half - piece + m(1), piece + m(P / 2 - 1))
        conditions.append(setting.even_pieces)
    else:
        delivery = 2 * half + g + m(1) + m(P / 2)
    exact = _in_chunks(setting, summed, *conditions)
    return arm.added_to(replace(exact, time=o + summed + delivery, where={_FILL: arm.fill(k)}))


@dataclass(frozen=True)
class _Arm:
    """The PEs of twins on one side of a root: n sections, from the root outwards, and a tail of u.

    `index` tells its symbols from another arm's.
    """

    setting: Setting
    pes: Expr
    sections: Sections
    index: str = ""

    def fill(self, chunks: ExprLike, slid: ExprLike = 0) -> Expr:
        """Return how long the last of some chunks takes to reach the arm's first PE.

        It begins in the tail or in the farthest section, whose joint stores it for a step. That
        joint has `slid` so many PEs before it begins.
        """
        if self.sections == ():
            return (self.pes - 1) * m(1)
        count, size, tail = self._symbols
        begins = longest(tail * m(1), _step(self.setting) + (size - slid - 1) * m(1))
        return begins + (self.pes - 1 - tail) * l + count * chunks * K

    def added_to(self, exact: Exact) -> Exact:
        """Return a formula with this arm's parameters and conditions."""
        name = {"": "an arm", "1": "a column", "2": "a row"}[self.index]
        if self.sections == ():
            return exact.given(Condition(f"{name} has no sections"))
        count, size, tail = self._symbols
        meanings = {
            count: f"the sections of {name}",
            size: f"the PEs in the farthest section of {name}",
            tail: f"the PEs in the tail of {name}",
        }
        values, lead = {}, Integer(0)
        if sizes := self.sections:
            values = {count: len(sizes), size: sizes[-1], tail: self.pes - 1 - sum(sizes)}
            leads = [
                _inward(sizes[at + 1 :]) - (own - sizes[-1]) * m(1) for at, own in enumerate(sizes)
            ]
            lead = -longest(*(-each for each in leads))
        room = self.pes - 1 - tail - size - (count - 1) * (k + 1)
        return replace(
            exact, parameters={**exact.parameters, **meanings}, values={**exact.values, **values}
        ).given(
            Condition(f"each section of {name} has over k PEs", -longest(k + 1 - size, -room)),
            Condition(f"no section of {name} keeps the sum from farther out waiting", lead),
        )

    @property
    def _symbols(self) -> tuple[Expr, ...]:
        suffix = f"_{self.index}" if self.index else ""
        return tuple(Symbol(name + suffix, positive=True) for name in "nSu")


def _in_chunks(setting: Setting, start: Expr, *conditions: Condition, fewest: int = 2) -> Exact:
    """Return the time of a reduce whose root begins its last step at `start`."""
    always = (
        divides(k, B),
        Condition(f"k is at least {fewest}", k - fewest),
        Condition("a chunk and its gap take at least l + K", _step(setting) - m(1)),
        *setting.whole_cycles,
    )
    time = o + setting.span(B / k) + start
    return Exact(time, (*always, *conditions), parameters={k: "the chunks"})


def _step(setting: Setting) -> Expr:
    return setting.span(B / k) + g


def _axes(turned: bool) -> tuple[Expr, Expr]:
    return (H, W) if turned else (W, H)


def _swap(setting: Setting) -> Expr:
    """Return when two neighbours are ready for more, after each has sent the other half."""
    half = setting.span(B / 2)
    return half + g + (m(1) if setting.machine.full_duplex else half)


def _swaps(setting: Setting) -> list[Condition]:
    long = Condition("half the vector takes at least l + K", setting.span(B / 2) - m(1))
    return [setting.duplex] if setting.machine.full_duplex else [setting.duplex, long]


def _column_fill(sections: Sequence[int], step: Expr) -> Expr:
    """A leader takes its own section's sum first, and a step later that of the leader beyond."""
    return longest(
        *(
            (size - 1) * m(1) + (step if at and size > 1 else 0) + _inward(sections[at:])
            for at, size in enumerate(sections)
        )
    )


def _spine_fill(sections: Sequence[int], step: Expr) -> Expr:
    """The same, but that a PE first takes its own column, or the one that a leader passes on."""
    paths = [step]
    for at, size in enumerate(sections):
        if at + 1 < len(sections) and sections[at + 1] > 1:  # its first PE takes two columns
            chain = step + (size - 1) * m(1)
        elif size > 2 or (size == 2 and not at):
            chain = step + (size - 2) * m(1)
        else:
            chain = (size - 1) * m(1)
        paths.append(chain + (step if at else 0) + _inward(sections[at:]))
    return longest(*paths)


def _inward(sections: Sequence[int]) -> Expr:
    return sum(sections) * l + len(sections) * K
