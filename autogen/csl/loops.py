"""Folding functions that repeat into loops, and the bytes that a PE's code then takes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count

from waferfold.autogen.csl.numbers import COUNT, OFFSET, filled, marked, masked, numbers_in
from waferfold.autogen.csl.operands import Calling, Instruction
from waferfold.autogen.csl.steps import REFERENCE, Code, script_code
from waferfold.autogen.ir.threads import CODE_BYTES_IN_RESERVE

_LEAST_TURNS, _LONGEST_PERIOD = 3, 4

# Assumed: the bytes that each of these adds to a PE, as code and as its descriptors.
_BYTES = {
    r"\b(receive|send|send_on|fill_fifo|drain_fifo|command|send_command)\(": 28,
    r"\b(receive|send)_blocks\(": 76,
    r"\bcombine(_and_send_on|_into_fifo)?\(": 40,
    r"_again\(": 20,
    r"\bat\(": 36,
    r"\bcolumns\w*\(": 8,
    r"(incoming|outgoing) = ": 44,
    r"= slice;": 24,
    r"\bown_\w+ = ": 36,
    r"\bown_(first|from|to)_\d+[,)]": 8,
    r"\bcall_(op|length)\b": 24,
    r"\breset_routes\(": 32,
    r"\bscaled\(": 16,
    r"\bif \(|\bOWN\[|turn_\d+ \+=|\bstart_of\(": 12,
    r"(next|next_send|_mark|turn_\d+) = |@block": 4,
}
_FUNCTION_BYTES, _MODULE_BYTES, _PLACING_BYTES = 4, 256, 400


@dataclass(frozen=True)
class Folded:
    """A script's code with its loops. `table` has the numbers that change from turn to turn."""

    functions: dict[int, list[str]]
    placing: list[str]
    table: list[int]

    @cached_property
    def bytes(self) -> int:
        """An estimate of the module's code and data on a PE, without its scratch and FIFO."""
        bodies = (*self.functions.values(), self.placing)
        own = sum(_bytes_of(statement) for body in bodies for statement in body)
        fixed = _MODULE_BYTES + _PLACING_BYTES * bool(self.placing)
        return fixed + own + _FUNCTION_BYTES * len(self.functions) + 2 * len(self.table)


def most_bytes(instructions: int) -> int:
    """A bound on the estimate for any script of so many instructions."""
    return _MODULE_BYTES + _PLACING_BYTES + instructions * sum(_BYTES.values())


@lru_cache(2**16)
def _bytes_of(statement: str) -> int:
    return sum(size * len(re.findall(pattern, statement)) for pattern, size in _BYTES.items())


def folded_code(instructions: list[Instruction], calling: Calling) -> Folded:
    """Return the fastest code for a script that fits what is reserved, or else the smallest.

    Steps that are just the same always make a loop. Steps on different slices do so only to save
    memory, since each turn then reads its slice from a table while the turn before it runs.
    """
    code, tries = script_code(instructions, calling), []
    for varying in ("", OFFSET, OFFSET + COUNT):
        if COUNT in varying:
            code = script_code(instructions, calling, varies_lengths=True)
        tries.append(_fold(code, varying))
        if tries[-1].bytes <= CODE_BYTES_IN_RESERVE:
            break
    return min(tries, key=lambda each: each.bytes)


def _fold(code: Code, varying: str) -> Folded:
    """Fold runs of functions that differ only in numbers of the `varying` kinds."""
    functions = code.functions
    forms = [_form(body, number, varying) for number, body in enumerate(functions)]
    same_as, table, counters = dict[int, int](), list[int](), count(1)
    folded, at = {0: functions[0]}, 1  # the call's own function takes arguments, so is in no loop
    while at < len(functions):
        period, turns = _longest_loop(forms, at)
        run = functions[at : at + period * turns]
        for index in range(period):
            folded[at + index] = _looped(run[index::period], at + len(run), counters, table)
        same_as |= {at + index: at + index % period for index in range(period, len(run))}
        at += len(run)

    def renamed(found: re.Match[str]) -> str:
        return f"@{same_as.get(int(found[1]), found[1])}"

    for number, body in folded.items():
        folded[number] = [REFERENCE.sub(renamed, statement) for statement in body]
    return Folded(folded, code.placing, table)


def _form(body: list[str], number: int, varying: str) -> str:
    """A function's text without what may vary. It names others by how far after it they come."""
    text = masked("\n".join(body), varying)
    return REFERENCE.sub(lambda found: f"@{int(found[1]) - number}", text)


def _longest_loop(forms: list[str], at: int) -> tuple[int, int]:
    """Return the period and turns of the loop from `at` that saves most functions, or (1, 1)."""
    loops = [(1, 1)]
    for period in range(1, _LONGEST_PERIOD + 1):
        body, turns = forms[at : at + period], 1
        while forms[at + turns * period : at + (turns + 1) * period] == body:
            turns += 1
        # Only the last turn can name a function that comes after the loop.
        if turns >= _LEAST_TURNS and max(_named_in(body), default=0) <= period:
            loops.append((period, turns))
    return max(loops, key=lambda loop: loop[0] * (loop[1] - 1))


def _named_in(statements: list[str]) -> list[int]:
    return [int(number) for each in statements for number in REFERENCE.findall(each)]


def _looped(
    turns: list[list[str]], stop: int, counters: Iterator[int], table: list[int]
) -> list[str]:
    """Return one function that does the work of all of `turns`, one each time that it runs.

    `stop` is the first function after the loop. The numbers that vary are added to `table`.
    """
    if len(turns) == 1:
        return turns[0]
    texts = ["\n".join(body) for body in turns]
    columns = list(zip(*map(numbers_in, texts), strict=True))
    varying = dict.fromkeys(column for column in columns if len(set(column)) > 1)
    leaving = [each for each in turns[-1] if max(_named_in([each]), default=0) >= stop]
    if not varying and not leaving:
        return turns[0]
    turn, places = f"turn_{next(counters)}", {}
    for column in varying:
        places[column] = f"OWN[{marked(len(table))} + {turn}]" if table else f"OWN[{turn}]"
        table += column
    return [
        *filled(texts[0], (places.get(each, marked(each[0])) for each in columns)).split("\n"),
        f"{turn} += 1;",
        f"if ({turn} == {marked(len(turns))}) {{",
        *(f"  {statement}" for statement in (f"{turn} = 0;", *leaving)),
        "}",
    ]
