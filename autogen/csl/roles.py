"""The *roles* of a module's PEs. Scripts whose code differs only in its numbers share one."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby

from waferfold.autogen.csl.instructions import COMMAND
from waferfold.autogen.csl.loops import Folded, folded_code
from waferfold.autogen.csl.numbers import filled, masked, numbers_in
from waferfold.autogen.csl.operands import Calling, Instruction, script_instructions
from waferfold.autogen.csl.steps import ACTIONS, named
from waferfold.autogen.csl.tables import PeProgram, Tables
from waferfold.autogen.ir.steps import GIVES, RECEIVES, SENDS, TAKES
from waferfold.perfmodel.machine.grid import Point

_KINDS = ("leaf", "relay", "root", "peer", "idle")
_MOST_RUNS_DESCRIBED = 8


@dataclass(frozen=True)
class Role:
    """`code` is its functions as CSL, `does` says what they do, and `example` is a PE in it."""

    name: str
    does: str
    example: Point
    code: str
    is_placed: bool


@dataclass(frozen=True)
class Cast:
    """A module's roles.

    role_of, numbers_of: for each PE program, its role's name, and the numbers that are its own
    most_numbers:        how far into those any role's code looks
    most_bytes:          the estimate for the largest PE's code
    """

    roles: list[Role]
    role_of: list[str]
    numbers_of: list[list[int]]
    most_numbers: int
    most_bytes: int


def cast(tables: Tables, calling: Calling, has_root: bool, arguments: str, finish: str) -> Cast:
    """Write the code of every PE.

    `arguments` are the parameters of a role's first function, and `finish` is what runs last.
    """
    scripts = list(map(script_instructions, tables.scripts))
    codes = [folded_code(instrs, calling) for instrs in scripts]
    texts = [_text(code, arguments, finish) for code in codes]
    members: dict[tuple[str, str], list[int]] = defaultdict(list)
    for number, program in enumerate(tables.programs):
        kind = _kind(scripts[program.script], program, has_root)
        members[kind, masked(texts[program.script])].append(number)

    sizes, seen = Counter(kind for kind, _ in members), Counter[str]()
    roles, role_of, numbers_of, most_numbers = [], {}, {}, 0
    for kind, form in sorted(members, key=lambda key: (_KINDS.index(key[0]), len(key[1]))):
        seen[kind] += 1
        name = kind + (str(seen[kind]) if sizes[kind] > 1 else "")
        programs = [tables.programs[number] for number in members[kind, form]]
        first, own = programs[0].script, [program.script for program in programs]
        # The tables of loops come first among a PE's numbers, and then those in which PEs differ.
        room = max(len(codes[script].table) for script in own)
        columns = list(zip(*(numbers_in(texts[script]) for script in own), strict=True))
        differing = dict.fromkeys(column for column in columns if len(set(column)) > 1)
        places = {column: f"OWN[{at}]" for at, column in enumerate(differing, room)}
        code = filled(texts[first], (places.get(column, str(column[0])) for column in columns))
        code, is_placed = code.replace("ROLE", name), bool(codes[first].placing)
        roles.append(Role(name, _described(scripts[first]), programs[0].example, code, is_placed))
        most_numbers = max(most_numbers, room + len(differing))
        for index, number in enumerate(members[kind, form]):
            table = codes[own[index]].table
            padding = [0] * (room - len(table))
            role_of[number], numbers_of[number] = (
                name,
                table + padding + [c[index] for c in differing],
            )
    in_order = range(len(tables.programs))
    return Cast(
        roles,
        [role_of[number] for number in in_order],
        [numbers_of[number] for number in in_order],
        most_numbers,
        max(code.bytes for code in codes),
    )


def _text(code: Folded, arguments: str, finish: str) -> str:
    """A script's functions, in which ROLE stands for the name of its role."""
    names = {number: f"ROLE_{at}" for at, number in enumerate(code.functions)}
    heads = {number: f"fn {name}() void {{" for number, name in names.items()}
    heads[0] = f"inline fn ROLE({arguments}) void {{"
    functions = [("fn place_ROLE() void {", code.placing)] if code.placing else []
    for number, body in code.functions.items():
        # The call's own function has the arguments at hand, and need not read their copies.
        own = body if number else [re.sub(r"\bcall_", "", statement) for statement in body]
        functions.append((heads[number], own))
    texts = ("\n  ".join([head, *body]) + "\n}" for head, body in functions)
    return named("\n\n".join(texts), names, finish)


def _kind(instrs: list[Instruction], program: PeProgram, has_root: bool) -> str:
    if not instrs:
        return "idle"
    if not has_root:
        return "peer"
    if program.is_root:
        return "root"
    actions = [instr.action for instr in instrs if instr.action != COMMAND]
    waits = any(instr.action & SENDS and instr.after for instr in instrs)
    is_in_turn = not instrs[-1].thread  # then the instructions are in the order in which they run
    first_receive = next((at for at, each in enumerate(actions) if each & RECEIVES), len(actions))
    sends_later = is_in_turn and any(each & SENDS for each in actions[first_receive:])
    passes_on = any(each & TAKES and each & GIVES for each in actions)
    return "relay" if waits or sends_later or passes_on else "leaf"


def _described(instrs: list[Instruction]) -> str:
    """Each thread's actions, such as "combine 3 times, send"."""
    if cases := {instr.case for instr in instrs} - {0}:
        return f"one of {len(cases)} cases, by where the root lies"
    threads = []
    for _, own in groupby(instrs, key=lambda instr: instr.thread):
        names = [ACTIONS[each.action].replace("_", " ") for each in own if each.action != COMMAND]
        runs = [(name, len(list(same))) for name, same in groupby(names)]
        words = [name + (f" {count} times" if count > 1 else "") for name, count in runs]
        threads.append(", ".join(words) if len(runs) <= _MOST_RUNS_DESCRIBED else "several steps")
    return "; beside that, ".join(threads) or "nothing"
