"""A script as CSL: a function for each handler, which starts what is next and prepares for more.

The descriptor of each thread's slice is a variable. It is made ready for an operation just after
the one before has started, so that the work is done while that one's words move.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from waferfold.autogen.csl.flow import MAIN, Flow, Handler, Start
from waferfold.autogen.csl.instructions import COMMAND
from waferfold.autogen.csl.numbers import marked
from waferfold.autogen.csl.operands import PREFIXES, Calling, Instruction, Operands, Slice
from waferfold.autogen.ir.program import FAR, PORT_NAMES, RESET_ALL, Case
from waferfold.autogen.ir.steps import (
    ADD,
    ADD_TO_FIFO,
    ADDS,
    DRAIN,
    FILLS,
    FORWARD,
    RECEIVE,
    RELAY,
    SEND,
)

# The module's function for each action.
ACTIONS = {
    SEND: "send",
    RECEIVE: "receive",
    RELAY: "send_on",
    ADD: "combine",
    FORWARD: "combine_and_send_on",
    RECEIVE | FILLS: "fill_fifo",
    ADD_TO_FIFO: "combine_into_fifo",
    DRAIN: "drain_fifo",
}

REFERENCE = re.compile(r"@(\d+)")  # how one function names another, until they have names

# Each of these has a name for the main thread or task, and one for that of the sends.
_NEXT = ("next", "next_send")
_TASKS = ("params.task_id", "params.send_task_id")
_WAKE, _UNBLOCK = ("WAKE", "WAKE_SEND"), ("UNBLOCK", "UNBLOCK_SEND")
_MARKS = ("main_mark", "send_mark")


@dataclass(frozen=True)
class Code:
    """A script's functions, in an order in which they can run, and what places the PE.

    The first function is the call's. Numbers are marked, and `@n` stands for function n's name.
    """

    functions: list[list[str]]
    placing: list[str]


def script_code(instrs: list[Instruction], calling: Calling, varies_lengths: bool = False) -> Code:
    """Write a script. With `varies_lengths`, no function names the length of what it starts."""
    prepares_fabric = varies_lengths or calling.is_resized
    if not (cases := sorted({instr.case for instr in instrs} - {0})):
        writer = _Writer(instrs, calling, prepares_fabric)
        return Code(writer.functions(), writer.operands.placing)

    # The call's function chooses among the cases, and holds the first function of each.
    functions: list[list[str]] = [[]]
    for number in cases:
        first, *rest = _Writer(_of_case(instrs, number), calling, prepares_fabric).functions()
        names = {at: f"@{at + len(functions) - 1}" for at in range(1, len(rest) + 1)}
        first, *rest = ([named(each, names, "@finish") for each in f] for f in (first, *rest))
        case = calling.cases[number - 1]
        test = "" if number == cases[-1] else f"if ({_condition(case)}) "
        head = ("} else " if functions[0] else "") + test + "{"
        functions[0] += [head, *(f"  {each}" for each in (*_rewrites(case), *first))]
        functions += rest
    functions[0].append("}")
    return Code(functions, [])


def _of_case(instrs: list[Instruction], number: int) -> list[Instruction]:
    """Return the instructions of one case, as if they were the whole script."""
    earlier = Counter(instr.thread for instr in instrs if instr.case < number)
    own = (instr for instr in instrs if instr.case == number)
    return [each._replace(after=max(each.after - earlier[1 - each.thread], 0)) for each in own]


def _condition(case: Case) -> str:
    """Whether the root lies where a case is for. `east` and `south` are its hops from the PE."""
    tests = []
    for name, (least, most) in (("east", case.east), ("south", case.south)):
        bounds = (("==", least),) if least == most else ((">=", least), ("<=", most))
        tests += [
            f"{name} {sign} {'-' * (hops < 0)}{marked(abs(hops))}"
            for sign, hops in bounds
            if abs(hops) < FAR
        ]
    return " and ".join(tests)


def _rewrites(case: Case) -> Iterator[str]:
    for color, source, targets in case.rewrites:
        ports = [name.upper() for port, name in enumerate(PORT_NAMES) if targets >> port & 1]
        listed = f"[{len(ports)}]direction{{ {', '.join(ports)} }}"
        route = f".rx = {PORT_NAMES[source].upper()}, .tx = {listed}"
        yield f"router.reset_routes(@get_color({color}), .{{ {route} }});"


class _Writer:
    def __init__(self, instrs: list[Instruction], calling: Calling, prepares_fabric: bool) -> None:
        self.instrs, self.calling, self.operands = instrs, calling, Operands(calling)
        self.flow = flow = Flow.of([op.thread for op in instrs], [op.after for op in instrs])
        self.prepares_fabric, self.blocking = prepares_fabric, set(flow.joins.values())
        # A handler that would only run the callback is left out.
        only_finishes = (Start((len(instrs),)),)
        self.handlers = [each for each in flow.handlers if each.starts != only_finishes]
        self.name_after = {each.ended[0]: f"@{at}" for at, each in enumerate(self.handlers) if at}
        # For each operation: what its variables hold, those that it changes, and the operations
        # that are made ready once it has started.
        self.holds: list[dict[str, str | Slice]] = []
        self.changes: list[dict[str, str | Slice]] = []
        self.readies: dict[int | None, list[int]] = defaultdict(list)
        for op, instr in enumerate(instrs):
            is_first = op == 0 or instrs[op - 1].thread != instr.thread
            held = {} if is_first else self.holds[-1]
            self.holds.append(held | (needs := self._needs(instr)))
            # A scaled slice's descriptors have the same text each time, and yet a new value.
            self.changes.append(
                {k: v for k, v in needs.items() if calling.padding or held.get(k) != v}
            )
            earlier = next(iter(flow.awaited[op]), None) if is_first else op - 1
            if earlier is not None and instrs[earlier].action == COMMAND:
                earlier -= 1  # a command is over too soon to hide any work
            self.readies[earlier].append(op)

    def functions(self) -> list[list[str]]:
        if not self.instrs:
            return [["wake();", f"{_NEXT[MAIN]} = @finish;"]]
        return [self._function(handler) for handler in self.handlers]

    def _function(self, handler: Handler) -> list[str]:
        marks = self.flow.marks
        body = [f"{self._mark(op)} = {marks[op]};" for op in handler.ended if op in marks]
        body += self._starts(handler.starts)
        if not handler.ended:
            body += [f"{mark} = 0;" for mark in sorted(set(map(self._mark, marks)))]
        return body

    def _mark(self, op: int) -> str:
        return _MARKS[self.instrs[op].thread]

    def _starts(self, starts: tuple[Start, ...]) -> list[str]:
        """All that can start does so first. Only then is anything prepared."""
        if not starts:
            return []
        ops, other = starts[0].ops, starts[0].also_awaited
        if ops == (len(self.instrs),):
            body = ["@finish();"]
        else:
            body = [f"@block({_TASKS[self.flow.task[op]]});" for op in ops if op in self.blocking]
            for op in ops:
                body += self._ready(op, {}) if op in self.readies[None] else []
                body.append(self._start(op))
            body += self._starts(starts[1:])
            # The main thread goes last, since the other may take a copy of its slice.
            started = {k: v for op in ops for k, v in self.holds[op].items()}
            for later in sorted((each for op in ops for each in self.readies[op]), reverse=True):
                body += self._ready(later, started)
            body += [self._set_next(op) for op in ops if op not in self.flow.joins]
        if other is None:
            return body
        test = f"if ({self._mark(other)} >= {self.flow.marks[other]}) {{"
        return [test, *(f"  {statement}" for statement in body), "}"]

    def _set_next(self, op: int) -> str:
        return f"{_NEXT[self.flow.task[op]]} = {self.name_after.get(op, '@finish')};"

    def _needs(self, instr: Instruction) -> dict[str, str | Slice]:
        """What an instruction needs in its thread's variables."""
        needs: dict[str, str | Slice] = {}
        if self.calling.padding and instr.action != COMMAND:
            needs |= self.operands.scaled(instr)
        if instr.has_slice:
            needs[PREFIXES[instr.thread] + ("columns_slice" if instr.shape else "slice")] = (
                self.operands.slice(instr)
            )
        if self._is_fabric_prepared(instr):
            fabric = self.operands.fabric(instr)
            needs |= {_fabric_variable(instr, side): text for side, text in fabric.items()}
        return needs

    def _is_fabric_prepared(self, instr: Instruction) -> bool:
        is_kept = instr.is_placed and not self.calling.padding
        return self.prepares_fabric and instr.action != COMMAND and not is_kept

    def _ready(self, op: int, started: dict[str, str | Slice]) -> list[str]:
        """Set an operation's variables. `started` has those of the operations just started."""
        statements = []
        for variable, value in self.changes[op].items():
            if isinstance(value, Slice):
                held = self.holds[op - 1].get(variable) if op else None
                is_whole = value.form == "elements(call_length)"
                is_sized = is_whole and isinstance(held, Slice) and held.form == value.form
                form = variable if is_sized else value.form
                if variable == "send_slice" and started.get("slice") == value:
                    value = "slice"
                else:
                    value = f"at({form}, {value.buffer}, {value.first})"
            statements.append(f"{variable} = {value};")
        return statements

    def _start(self, op: int) -> str:
        instr, flow = self.instrs[op], self.flow
        wake = (_UNBLOCK if op in flow.joins else _WAKE)[flow.task[op]]
        fabric = self.operands.fabric(instr)
        if instr.action == COMMAND:
            command = "reset" if instr.ending == RESET_ALL else "advance"
            return f"{PREFIXES[instr.thread]}command({fabric['to']}, {command}, {wake});"
        name = ACTIONS[instr.action] + ("_blocks" if instr.shape else "")
        with_op = ["call_op"] if self.calling.takes_op and instr.action & ADDS else []
        if self._is_fabric_prepared(instr):
            fabric = {side: _fabric_variable(instr, side) for side in fabric}
        name += "_again" * self._repeats(op)
        return f"{name}({', '.join([*fabric.values(), *with_op, wake])});"

    def _repeats(self, op: int) -> bool:
        """Whether its registers hold its slice already, from the operation before it."""
        instr, before = self.instrs[op], self.instrs[op - 1]
        if op == 0 or instr.shape or instr.action not in (ADD, SEND):
            return False
        is_alike = (before.thread, before.action, before.shape) == (instr.thread, instr.action, 0)
        return is_alike and PREFIXES[instr.thread] + "slice" not in self.changes[op]


def named(text: str, names: dict[int, str], finish: str) -> str:
    """The text with the name of each function that it refers to."""
    return REFERENCE.sub(lambda found: names[int(found[1])], text).replace("@finish", finish)


def _fabric_variable(instr: Instruction, side: str) -> str:
    return PREFIXES[instr.thread] + ("incoming" if side == "from" else "outgoing")
