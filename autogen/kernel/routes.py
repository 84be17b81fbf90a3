"""The routes and filters of all a kernel's calls together, on the colours that they share."""

from collections.abc import Sequence

import numpy as np

from waferfold.autogen.ir.program import PE_STEP, Program, rows_of, switch_keys
from waferfold.autogen.ir.steps import Buffers, Steps, stacked
from waferfold.autogen.kernel.calls import Variant
from waferfold.autogen.kernel.sharing import Shares, joint_kinds
from waferfold.perfmodel.machine.grid import Grid
from waferfold.support.arrays import Ints


def joint_routes(grid: Grid, variants: Sequence[Variant], shares: Shares) -> Program:
    """Return a program with no steps. Its kinds are those that all the calls tell apart."""
    programs = [v.program.recolored(own) for v, own in zip(variants, shares.colors, strict=True)]
    own_kinds = [on_grid(grid, v, v.program.kind_of) for v in variants]
    kinds, examples = joint_kinds(own_kinds)
    routes, filters = list[Steps](), list[Steps]()
    for program, own in zip(programs, own_kinds, strict=True):
        inside = np.flatnonzero(own[examples] >= 0)
        for tables, table in ((routes, program.routes), (filters, program.filters)):
            tables.append(rows_of(table, own[examples[inside]]))
            tables[-1]["pe"] = inside[tables[-1]["pe"]]
    no_steps = np.zeros(0, PE_STEP)
    return Program(grid, Buffers(0), _once(routes), no_steps, 0, _once(filters), kinds=kinds)


def on_grid(grid: Grid, variant: Variant, numbers: Ints) -> Ints:
    """Lay a number for each PE of a call's rectangle on the kernel's grid. The rest have -1."""
    found = np.full(grid.size, -1)
    found[variant.pes(grid)] = numbers
    return found


def _once(tables: list[Steps]) -> Steps:
    """Join the calls' routes or filters. Calls that share a switch agree, so the first stands."""
    rows, call = stacked(tables), np.arange(len(tables)).repeat(list(map(len, tables)))
    order = np.argsort(switch_keys(rows), kind="stable")
    rows, call = rows.take(order), call[order]
    return rows.compress(call == call[np.searchsorted(switch_keys(rows), switch_keys(rows))])
