"""Folding functions that repeat into loops, and the bytes that a PE's code then takes."""

import re
from dataclasses import dataclass

from waferfold.autogen.csl.numbers import COUNT, OFFSET, filled, marked, masked, numbers_in
from waferfold.autogen.csl.operands import Calling, Line
from waferfold.autogen.csl.steps import Code, Function, script_code, set_next
from waferfold.autogen.ir.threads import CODE_BYTES_IN_RESERVE

_LEAST_TURNS, _LONGEST_PERIOD = 3, 4
_TURNS = ("turn", "send_turn")

# Assumed: the bytes that each of these adds to a PE, as code and as its descriptors.
_BYTES = {
    r"\b(receive|send|send_on|fill_fifo|drain_fifo|command|send_command)\(": 28,
    r"\b(receive|send)_blocks\(": 76,
    r"\bcombine(_and_send_on|_into_fifo)?\(": 40,
    r"\bat\(": 36,
    r"\bcolumns\w*\(": 8,
    r"(incoming|outgoing) = ": 44,
    r"= slice;": 24,
    r"\bown_\w+ = ": 36,
    r"\bown_(first|from|to)_\d+[,)]": 8,
    r"\bcall_(op|length)\b": 24,
    r"\bif \(|\bOWN\[|turn \+=|\bstart_of\(": 12,
    r"(next|next_send|_mark|turn) = |_again\(|@block": 4,
}
_FUNCTION_BYTES, _MODULE_BYTES, _PLACING_BYTES = 4, 256, 400


@dataclass(frozen=True)
class Folded:
    """A script's code with its loops. `table` has the numbers that change from turn to turn."""

    functions: dict[int, list[str]]
    placing: list[str]
    table: list[int]

    @property
    def bytes(self) -> int:
        """An estimate of the module's code and data on a PE, without its scratch and FIFO."""
        text = "\n".join(line for body in (*self.functions.values(), self.placing) for line in body)
        fixed = _MODULE_BYTES + _PLACING_BYTES * bool(self.placing)
        own = sum(size * len(re.findall(pattern, text)) for pattern, size in _BYTES.items())
        return fixed + own + _FUNCTION_BYTES * len(self.functions) + 2 * len(self.table)


def folded_code(lines: list[Line], calling: Calling) -> Folded:
    """Return the fastest code for a script that fits what is reserved, or else the smallest.

    Steps that are just the same always make a loop. Steps on different slices do so only to save
    memory, since each turn then reads its slice from a table while the turn before it runs.
    """
    code, tries = script_code(lines, calling), []
    for varying in ("", OFFSET, OFFSET + COUNT):
        if COUNT in varying:
            code = script_code(lines, calling, varies_lengths=True)
        tries.append(_fold(code, varying))
        if tries[-1].bytes <= CODE_BYTES_IN_RESERVE:
            break
    return min(tries, key=lambda each: each.bytes)


def _fold(code: Code, varying: str) -> Folded:
    """Fold runs of functions that differ only in numbers of the `varying` kinds."""
    numbers, functions = list(code.functions), list(code.functions.values())
    # A function can be in a loop only if the one after it in the list always runs next.
    keys = [
        (masked("\n".join(each.body), varying), each.following[1])
        if number and each.following and each.following[0] == later
        else None
        for number, later, each in zip(numbers, [*numbers[1:], None], functions, strict=True)
    ]
    folded, table, at = {}, list[int](), 0
    while at < len(functions):
        period, turns = _longest_loop(keys, at)
        if turns < _LEAST_TURNS:
            folded[numbers[at]], at = _statements(functions[at]), at + 1
            continue
        stop = at + period * turns
        bodies = _loop(functions[at:stop], period, numbers[at], table)
        folded |= dict(zip(numbers[at:], bodies, strict=False))
        at = stop
    return Folded(folded, code.placing, table)


def _statements(function: Function) -> list[str]:
    return [*function.body, *([set_next(*function.following)] if function.following else [])]


def _longest_loop(keys: list[tuple[str, int] | None], at: int) -> tuple[int, int]:
    """Return the period and the turns of the loop from `at` that saves the most functions."""
    loops = []
    for period in range(1, _LONGEST_PERIOD + 1):
        body, turns = keys[at : at + period], 1
        while None not in body and keys[at + turns * period :][:period] == body:
            turns += 1
        loops.append((period, turns))
    return max(loops, key=lambda loop: loop[0] * (loop[1] - 1) * (loop[1] >= _LEAST_TURNS))


def _loop(run: list[Function], period: int, first: int, table: list[int]) -> list[list[str]]:
    """Return the functions of a loop's body. Adds the numbers that vary to `table`."""
    assert run[-1].following is not None
    (after, task), bodies, places = run[-1].following, [], dict[tuple[int, ...], str]()
    turn = _TURNS[task]
    for index, function in enumerate(run[:period]):
        texts = ["\n".join(each.body) for each in run[index::period]]
        columns = list(zip(*map(numbers_in, texts), strict=True))
        for column in columns:
            if column not in places:
                is_fixed = len(set(column)) == 1
                start = f"{marked(len(table))} + " if table else ""
                places[column] = marked(column[0]) if is_fixed else f"OWN[{start}{turn}]"
                table += [] if is_fixed else column
        body = tuple(filled(texts[0], (places[column] for column in columns)).split("\n"))
        bodies.append(
            _statements(Function(body, function.following if index < period - 1 else None))
        )
    bodies[-1] += [
        f"{turn} += 1;",
        *([set_next(first, task)] if period > 1 else []),
        f"if ({turn} == {marked(len(run) // period)}) {{",
        f"  {turn} = 0;",
        f"  {set_next(after, task)}",
        "}",
    ]
    return bodies
