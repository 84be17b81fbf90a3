"""Each PE's *script*: its operations as a table of instructions, from which its code is written."""

from dataclasses import dataclass, replace

import numpy as np

from waferfold.autogen.csl.shapes import Shape, shape_of
from waferfold.autogen.ir.program import ADVANCE_OWN, Program
from waferfold.autogen.ir.sharing import Sharing, sides
from waferfold.autogen.ir.steps import SLICE_COLUMNS, Steps, slice_ends
from waferfold.autogen.ir.threads import Threads, operations
from waferfold.support.arrays import Ints, places_among_equals

COMMAND = 8  # an instruction has a step's action, or this one: to send a control wavelet
# How an instruction gives its slice's first word, or its end. FROM_ZERO is an offset in the buffer.
# The others name the start of a share (see `Sharing`), counting shares from this PE's own, from the
# first of its chunk, or from the first that it sends in a cross flood.
FROM_ZERO, FROM_OWN_SHARE, FROM_CHUNK, FROM_SENT = range(4)

COLUMNS = (
    *("thread", "after", "action", "input", "output", "ending"),
    *("buffer", "first", "first_from", "stop", "stop_from", "stride", "shape", "case"),
)
INSTRUCTION = np.dtype([(name, np.int16) for name in COLUMNS])
_FURTHEST = 2**15 - 1
_MOST_INSTRUCTIONS_IN_SHARES = 32  # each has code of its own, which no loop can share


@dataclass(frozen=True, eq=False)
class Instructions:
    """The instructions of each kind of PE in turn: its main thread, then any thread of sends.

    An instruction starts only once `after` of the other thread have ended. Where no PE ever runs
    two operations at once, there is one thread. `input` and `output` count a PE's queues in the
    order in which its instructions first use them.

    bounds: where each kind's instructions begin, followed by the total number of instructions
    shapes: the shapes of the slices by columns, which `shape` names by index, counting from 1
    links:  for input and then for output, the queue and colour that each number stands for, as
            [kind, number, 2]. It is -1 where a kind has fewer
    """

    table: Steps
    bounds: Ints
    shapes: list[Shape]
    links: tuple[Ints, Ints]


def assemble(program: Program) -> Instructions:
    ops, size = operations(program.steps)[0], program.examples.size
    threads, thread_of = Threads.of(ops), np.zeros(ops.size, np.int64)
    if threads.overlap:
        thread_of[threads.sending] = 1
        order = np.argsort(2 * ops["pe"].astype(np.int64) + thread_of, kind="stable")
    else:
        order = np.lexsort((ops["rank"], ops["pe"]))
    thread = 2 * ops["pe"].astype(np.int64) + thread_of
    commands = ops["ending"] > ADVANCE_OWN
    starts = np.append(0, np.cumsum(np.bincount(thread, 1 + commands, 2 * size).astype(np.int64)))
    end = np.empty(ops.size, np.int64)
    end[order] = np.cumsum(1 + commands[order])
    instr = end - 1 - commands

    table = np.zeros(starts[-1], INSTRUCTION)
    table["thread"][instr], table["action"][instr] = thread_of, ops["action"]
    table["ending"][instr], table["case"][instr] = ops["ending"] * ~commands, ops["case"]
    table["input"][instr], inputs = _links(ops, order, "in", size)
    table["output"][instr], outputs = _links(ops, order, "out", size)
    table["buffer"][instr], table["stride"][instr] = ops["buffer"], ops["stride"]
    shapes, table["shape"][instr] = _shapes(ops, program)
    lowest = slice_ends(ops)[0]
    table["first"][instr], table["stop"][instr] = lowest, lowest + ops["words"]
    for own, other, before in (
        (threads.receiving, threads.sending, threads.sends_before),
        (threads.sending, threads.receiving, threads.receives_before),
    ) * threads.overlap:
        # An operation whose awaited one belongs to an earlier PE waits for nothing.
        ended = np.append(0, end[other])[before] - starts[thread[own] ^ 1]
        table["after"][instr[own]] = ended.clip(0)
    data = instr[commands]
    for name in ("thread", "after", "output", "case"):
        table[name][data + 1] = table[name][data]
    table["action"][data + 1], table["ending"][data + 1] = COMMAND, ops["ending"][commands]
    return Instructions(table, starts[::2], shapes, (inputs, outputs))


def _links(ops: Steps, order: Ints, side: str, pes: int) -> tuple[Ints, Ints]:
    """Return each operation's number for its queue on one side, and that side of `links`."""
    using = order[ops[f"{side}_queue"][order] >= 0]
    keys = ops["pe"][using].astype(np.int64) << 8 | ops[f"{side}_queue"][using]
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    earliest = ops[using[np.sort(first)]]
    place, numbers = places_among_equals(earliest["pe"]), np.zeros(ops.size, np.int64)
    numbers[using] = place[np.argsort(np.argsort(first))][which]
    links = np.full((pes, place.max(initial=0) + 1, 2), -1, np.int16)
    for column, name in enumerate(("queue", "color")):
        links[earliest["pe"], place, column] = earliest[f"{side}_{name}"]
    return numbers, links


def _shapes(ops: Steps, program: Program) -> tuple[list[Shape], Ints]:
    """Return the list for `Instructions.shapes`, and each operation's number in it (0 for none)."""
    own, numbers = np.flatnonzero(ops["by_columns"]), np.zeros(ops.size, np.int64)
    slices = np.column_stack([ops[name][own] for name in SLICE_COLUMNS])
    found, which = np.unique(slices, axis=0, return_inverse=True)
    numbers[own] = 1 + which
    return [shape_of(program, *each) for each in found.tolist()], numbers


def by_coordinates(own: Instructions, program: Program, rule: Sharing, forms: Ints) -> Instructions:
    """Rewrite slices relative to each PE's share, wherever more PEs then have the same script.

    `forms` has a number for each kind, which is the same where scripts differ only in their slices.
    """
    table, count, kinds = own.table.copy(), program.examples.size, program.kind_of
    edges = rule.edges(program.grid, program.words)
    chunk, within, sent = rule.places(program.grid)
    kind = np.arange(count).repeat(np.diff(own.bounds))
    in_shares = (table["stop"] <= program.words) & (table["shape"] == 0)
    in_shares &= np.diff(own.bounds)[kind] <= _MOST_INSTRUCTIONS_IN_SHARES
    has_slice = np.flatnonzero((table["stop"] > table["first"]) & in_shares)
    kind, place = kind[has_slice], has_slice - own.bounds[kind[has_slice]]
    slots, pes = forms[kind] * (place.max(initial=0) + 1) + place, np.bincount(kinds)[kind]
    shares = sides(program.grid, rule.turned)[1]

    def extremes(values: Ints) -> tuple[Ints, Ints]:
        """For each instruction, the least and the greatest value among the PEs of its kind."""
        least, greatest = values[program.examples], values[program.examples]
        np.minimum.at(least, kinds, values)
        np.maximum.at(greatest, kinds, values)
        return least[kind], greatest[kind]

    bases = [extremes(chunk * shares + within), extremes(chunk * shares)]
    bases += [extremes(sent * shares)] if rule.per_sender else []
    # Shares may be empty, and then several begin at one word.
    first_share = np.searchsorted(edges, np.arange(program.words + 1))
    last_share = np.searchsorted(edges, np.arange(program.words + 1), "right") - 1
    for name in ("first", "stop"):
        word = table[name][has_slice].astype(np.int64)
        values, popularity = [word], [_count_alike(slots, word, pes)]
        for way, (least, greatest) in enumerate(bases, FROM_OWN_SHARE):
            # From `low` to `high` shares on, every PE of the kind comes to this word.
            low, high = first_share[word] - least, last_share[word] - greatest
            value = np.clip(0, low, high)
            if way != FROM_OWN_SHARE:
                # Counting to the start of a chunk gives the same number whatever the chunks' sizes.
                aligned = np.where(value > 0, -(-value // shares), value // shares) * shares
                value = np.where((low <= aligned) & (aligned <= high), aligned, value)
            works = (low <= high) & (np.abs(value) <= _FURTHEST)
            values.append(value)
            popularity.append(_count_alike(slots, value, pes * works) * works)
        best = np.argmax(popularity, axis=0)
        table[name][has_slice], table[f"{name}_from"][has_slice] = np.choose(best, values), best
    return replace(own, table=table)


def _count_alike(slots: Ints, values: Ints, pes: Ints) -> Ints:
    """For each instruction, count the PEs whose instructions have the same slot and value."""
    alike = np.unique(slots * 2**32 + values, return_inverse=True)[1]
    return np.bincount(alike, pes).astype(np.int64)[alike]
