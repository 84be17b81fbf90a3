"""Sharing out a chip's colours, queues, filters, tasks and registers among a kernel's calls.

Two calls may use one colour at a router if both set it up just alike, and they never run at once.
That is safe with no barrier. A router reads one input at a time for each colour, and moves only on
what it reads, so no delay can change what it does. Each call leaves the routers as it found them,
so the calls do what they would if each ended everywhere before the next began. Routes that PEs
rewrite are shared only with their like, for the reasons in `algorithms/any_root/steered.py`.

A queue belongs to one colour on its PE, so calls that share a colour there share its queue too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from waferfold.autogen.ir.steps import make_steps
from waferfold.autogen.ir.threads import code_beyond_reserve
from waferfold.autogen.kernel.calls import Outline, Variant
from waferfold.autogen.kernel.footprints import Footprint
from waferfold.autogen.lowering.kinds import Marks
from waferfold.autogen.lowering.queues import Ends, QueueDemand
from waferfold.support.arrays import Bools, Ints, distinct_rows, numbered_by_first_use


@dataclass(frozen=True)
class Shortage:
    """What ran out. `calls` has, for each call that wants some, how many it takes by itself."""

    what: str
    needed: int
    free: int
    calls: dict[int, int]
    pe: int | None = None  # where the most are needed


@dataclass(frozen=True)
class Ids:
    """The task ids and the DSR ids of a strand: for its main thread, and then any for its sends."""

    task_ids: tuple[int, ...]
    dsr_ids: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Shares:
    """colors:  for each call, the kernel's colour for each of its own
    sort_of: for each PE, its sort. PEs of one sort have the same queues
    queues:  [input or output, sort, colour], the queue's id or -1
    filters: the most at one router
    skip_task_id: the task by which a PE skips a call that it is outside of, if there is one
    spare_task_id: one more that is left free, for work when the program loads
    """

    colors: list[Ints]
    sort_of: Ints
    queues: Ints
    filters: int
    strands: list[Ids]
    fifo_dsr_id: int | None
    skip_task_id: int | None
    spare_task_id: int | None

    @property
    def color_ids(self) -> list[int]:
        return sorted({color for own in self.colors for color in own[own >= 0].tolist()})

    def queue_ids(self, side: int | slice = slice(None)) -> list[int]:
        return [int(queue) for queue in np.unique(self.queues[side]) if queue >= 0]


@dataclass
class _Color:
    """One of the kernel's colours, before it has an id. The arrays are by sort."""

    routes: Marks
    has_queue: Bools
    switches: bool = False
    users: list[tuple[int, Bools]] = field(default_factory=list)


def share_out(outline: Outline, footprints: Sequence[Footprint]) -> Shares | Shortage:
    """Give each call its ids, or say what ran out."""
    machine, free = outline.machine, outline.free
    own_sorts, rows, columns, sorts = _joint_sorts(footprints)
    colors, chosen = _merged_colors(outline, footprints, own_sorts)
    count = own_sorts[0].size

    def by_color(tables: Sequence[Ints | Bools]) -> Ints:
        """Return [call, sort, colour] from a table of each call's, which is by its own of both."""
        found = np.zeros((len(tables), count, len(colors)), np.int64)
        for call, table in enumerate(tables):
            for own, color in enumerate(chosen[call]):
                found[call, :, color] += table[own_sorts[call], own]
        return found

    def shortage(what: str, uses: Ints, has: int, needed: int = 0) -> Shortage:
        """`uses` is [call, sort, colour]."""
        sort = int(np.count_nonzero(uses.sum(axis=0), axis=1).argmax())
        calls = {call: n for call, n in enumerate(np.count_nonzero(uses[:, sort], axis=1)) if n}
        needed = needed or int(np.count_nonzero(uses[:, sort].sum(axis=0)))
        pe = int(np.argmax(sorts[np.ix_(rows, columns)] == sort))
        return Shortage(what, needed, has, calls, pe)

    takes, gives = by_color([f.takes for f in footprints]), by_color([f.gives for f in footprints])
    filters = by_color([f.is_filtered for f in footprints])
    outputs = free.budget.output_queues(machine)
    for what, uses, has in (
        ("input queue", takes, len(free.budget.queues)),
        ("output queue", gives, len(outputs)),
        ("filter", filters, free.filters),
    ):
        if np.count_nonzero(uses.sum(axis=0), axis=1).max(initial=0) > has:
            return shortage(what, uses, has)
    if isinstance(ids := _color_ids(outline, colors, chosen), Shortage):
        return ids

    beside = _beside(outline, footprints, own_sorts, chosen, takes > 0, gives > 0)
    demand, ends = _demand(takes.sum(axis=0), gives.sum(axis=0), beside)
    if (met := _fewest_queues(outline, demand)) is None:
        has = len(free.budget.queues)
        needed = max(demand.least_ids(machine), has + 1)
        return shortage("queue id", np.concatenate([takes, gives], axis=2), has, needed)
    queues = np.full((2, count, max(machine.colors) + 1), -1)
    for side, (sort, color) in enumerate(ends):
        queues[side, sort, ids[color]] = met[side]

    own_ids = [np.full(max(f.colors, default=0) + 1, -1) for f in footprints]
    for own, footprint, each in zip(own_ids, footprints, chosen, strict=True):
        own[footprint.colors] = ids[each]
    if isinstance(registers := _tasks_and_registers(outline, footprints, ids), Shortage):
        return registers
    most_filters = int(np.count_nonzero(filters.sum(axis=0), axis=1).max(initial=0))
    return Shares(own_ids, sorts[np.ix_(rows, columns)].ravel(), queues, most_filters, *registers)


def memory_shortage(
    outline: Outline, variants: Sequence[Variant], code_bytes: Sequence[int] = ()
) -> Shortage | None:
    """A PE holds each call's code and own buffers, and those that are passed in any one stage."""
    together = (
        [other for other in calls if outline.meet[call, other]]
        for calls in set(outline.order)
        for call in calls
    )
    largest = max(sorted(together), key=lambda calls: sum(variants[c].passed_bytes for c in calls))
    uses = [v.own_bytes + v.passed_bytes * (call in largest) for call, v in enumerate(variants)]
    needed, has = sum(uses) + code_beyond_reserve(sum(code_bytes)), outline.machine.unreserved_bytes
    if needed <= has:
        return None
    uses = [own + code for own, code in zip_longest(uses, code_bytes, fillvalue=0)]
    return Shortage("byte", needed, has, {call: own for call, own in enumerate(uses) if own})


def joint_kinds(numbers: Sequence[Ints]) -> tuple[Ints, Ints]:
    """Number the PEs that agree in all of some numbers, and return the first PE of each too."""
    kinds = examples = np.zeros_like(numbers[0])
    for own in numbers:
        kinds, examples = numbered_by_first_use(kinds * (own.max() + 2) + own + 1)
    return kinds, examples


def _joint_sorts(footprints: Sequence[Footprint]) -> tuple[list[Ints], Ints, Ints, Ints]:
    """Sort the PEs by all the footprints together, looking at each distinct row and column once.

    Return each footprint's sort for each joint one, and the joint `rows`, `columns` and `sorts`.
    """
    some_rows, rows = distinct_rows(np.column_stack([f.rows for f in footprints]))
    some_columns, columns = distinct_rows(np.column_stack([f.columns for f in footprints]))
    own = {
        f: f.sorts[np.ix_(f.rows[some_rows], f.columns[some_columns])].ravel() for f in footprints
    }
    joint, firsts = joint_kinds(list(own.values()))
    return [own[f][firsts] for f in footprints], rows, columns, joint.reshape(some_rows.size, -1)


def _merged_colors(
    outline: Outline, footprints: Sequence[Footprint], own_sorts: Sequence[Ints]
) -> tuple[list[_Color], list[Ints]]:
    """Put each colour of each call on the kernel's colour on which it shares the most queues."""
    colors, chosen = list[_Color](), [np.zeros(len(f.colors), np.int64) for f in footprints]
    # Few colours can switch on some chips, so those that must are packed together first.
    wanted = [(call, own) for call, f in enumerate(footprints) for own in range(len(f.colors))]
    for call, own in sorted(wanted, key=lambda each: not footprints[each[0]].switches[each[1]]):
        footprint, sorts = footprints[call], own_sorts[call]
        routes = footprint.routes[sorts, own]
        has_queue, is_used = (footprint.takes + footprint.gives)[sorts, own] > 0, routes != 0
        best, most = len(colors), -1
        for number, color in enumerate(colors):
            if np.any(is_used & (color.routes != 0) & (color.routes != routes)):
                continue
            rivals = (
                used for other, used in color.users if other == call or outline.at_once[call, other]
            )
            shared = int(np.count_nonzero(has_queue & color.has_queue))
            if shared > most and not any(np.any(is_used & used) for used in rivals):
                best, most = number, shared
        if best == len(colors):
            colors.append(_Color(np.zeros_like(routes), np.zeros_like(has_queue)))
        color, chosen[call][own] = colors[best], best
        color.routes, color.has_queue = color.routes | routes, color.has_queue | has_queue
        color.switches |= bool(footprint.switches[own])
        color.users.append((call, is_used))
    return colors, chosen


def _color_ids(outline: Outline, colors: list[_Color], chosen: list[Ints]) -> Ints | Shortage:
    palette = list(outline.free.budget.palette(outline.machine))
    can_switch = [color for color in palette if color in outline.machine.switching_colors]
    switches = np.array([color.switches for color in colors], bool)
    for what, which, has in (
        ("colour", np.ones_like(switches), palette),
        ("switching colour", switches, can_switch),
    ):
        if which.sum() > len(has):
            uses = (np.unique(own[which[own]]).size for own in chosen)
            return Shortage(
                what, int(which.sum()), len(has), {c: n for c, n in enumerate(uses) if n}
            )
    ids = np.zeros(len(colors), np.int64)
    ids[switches] = can_switch[: switches.sum()]
    ids[~switches] = [color for color in palette if color not in ids[switches]][: np.sum(~switches)]
    return ids


def _beside(
    outline: Outline,
    footprints: Sequence[Footprint],
    own_sorts: Sequence[Ints],
    chosen: Sequence[Ints],
    takes: Bools,
    gives: Bools,
) -> Ints:
    """Return [sort, colour]: the colours, as bits, that a PE may send on while it receives one."""
    sent = gives @ (1 << np.arange(gives.shape[2]))
    found = np.zeros(takes.shape[1:], np.int64)
    for call, footprint in enumerate(footprints):
        others = np.bitwise_or.reduce(sent[outline.at_once[call]], axis=0)
        found |= takes[call] * others[:, None]
        bits = footprint.beside[..., None] >> np.arange(len(footprint.colors)) & 1
        own = np.bitwise_or.reduce(bits << chosen[call], axis=2)[own_sorts[call]]
        for number, color in enumerate(chosen[call]):
            found[:, color] |= own[:, number]
    return found


def _demand(takes: Ints, gives: Ints, beside: Ints) -> tuple[QueueDemand, list[tuple[Ints, ...]]]:
    """Return the demand, in which a "step" is a sort with a colour, and each side's pairs."""
    ends = [np.nonzero(words) for words in (takes, gives)]
    inputs, outputs = (
        Ends.of(make_steps(sorts, words=words[sorts, colors].clip(max=2**30)), colors)
        for words, (sorts, colors) in zip((takes, gives), ends, strict=True)
    )
    places = np.zeros_like(gives)
    places[ends[1]] = 1 << outputs.place[outputs.of_step]
    bits = np.zeros(inputs.pe.size, np.int64)
    for color in range(gives.shape[1]):
        bits[inputs.of_step] |= (beside[ends[0]] >> color & 1) * places[ends[0][0], color]
    return QueueDemand(inputs, outputs, bits), ends


def _fewest_queues(outline: Outline, demand: QueueDemand) -> tuple[Ints, Ints] | None:
    """Meet the demand with as few ids as will do, which leaves the most to the user."""
    machine, budget = outline.machine, outline.free.budget
    ids = list(budget.outputs_first(machine))
    for count in range(max(demand.inputs.most, demand.outputs.most, 1), len(ids) + 1):
        outputs = [queue for queue in ids[:count] if queue in machine.output_queues]
        if (met := demand.met_by(ids[:count], outputs, machine)) is not None:
            return met
    return None


def _tasks_and_registers(
    outline: Outline, footprints: Sequence[Footprint], colors: Ints
) -> tuple[list[Ids], int | None, int | None, int | None] | Shortage:
    """Return each strand's ids, and those of a FIFO, of the task that skips and of a spare task."""
    machine, free = outline.machine, outline.free
    with_fifos = {call: 1 for call, footprint in enumerate(footprints) if footprint.has_fifo}
    if len(with_fifos) > (fifos := min(machine.fifos, 1)):
        return Shortage("FIFO", len(with_fifos), fifos, with_fifos)
    threads = np.zeros(max(outline.strands) + 1, np.int64)
    np.maximum.at(threads, outline.strands, [footprint.threads for footprint in footprints])
    # On WSE-2, a wavelet would activate the task that has its colour's number.
    tasks = [each for each in free.task_ids if machine.architecture == "wse3" or each not in colors]
    needed, uses = int(threads.sum()), {call: f.threads for call, f in enumerate(footprints)}
    if needed + outline.has_outside > len(tasks):
        return Shortage("task id", needed + outline.has_outside, len(tasks), uses)
    if needed + len(with_fifos) > len(free.dsr_ids):
        uses = {call: count + (call in with_fifos) for call, count in uses.items()}
        return Shortage("DSR id", needed + len(with_fifos), len(free.dsr_ids), uses)
    firsts = (np.cumsum(threads) - threads).tolist()
    strands = [
        Ids(tuple(tasks[first : first + count]), free.dsr_ids[first : first + count])
        for first, count in zip(firsts, threads.tolist(), strict=True)
    ]
    rest = iter(tasks[needed:])
    skip = next(rest) if outline.has_outside else None
    return strands, free.dsr_ids[needed] if with_fifos else None, skip, next(rest, None)
