"""Writing a kernel as one CSL module, with a function for each call."""

from collections.abc import Mapping

import numpy as np

from waferfold.autogen.csl.kernel_example import example_of
from waferfold.autogen.csl.kernel_module import Compiled, offered
from waferfold.autogen.csl.module import Module
from waferfold.autogen.csl.writer import (
    UNTESTED,
    check_values,
    layout_values,
    module_values,
    rendered,
)
from waferfold.autogen.kernel.calls import Variant
from waferfold.autogen.kernel.routes import joint_routes, on_grid
from waferfold.autogen.kernel.sharing import Shares, joint_kinds
from waferfold.autogen.spec.request import OPS
from waferfold.support.arrays import Ints, distinct_rows

_RUN_BYTES = 64  # assumed: the example's code for one run


def write_kernel(
    compiled: Compiled, facts: Mapping[str, object], module_only: bool
) -> dict[str, str]:
    """Return each file's text by its name. `facts` are more values for the templates."""
    name, outline, shares = compiled.name, compiled.outline, compiled.shares
    numbers = [
        on_grid(outline.grid, variant, _programs_of_pes(variant, module))
        for variant, module in zip(compiled.variants, compiled.modules, strict=True)
    ]
    queue_rows, queues_of = _queue_table(shares)
    program_of, examples = joint_kinds([queues_of, *numbers])
    routes = joint_routes(outline.grid, compiled.variants, shares)
    ops = {op for each in compiled.modules if each.takes_calls for op in each.request.all_ops}
    modules = [module_values(each, outline.machine, in_kernel=True) for each in compiled.modules]
    values = {
        **facts,
        **layout_values(routes, program_of),
        "in_kernel": True,
        "name": name,
        "compiled": compiled,
        "outline": outline,
        "grid": outline.grid,
        "machine": outline.machine,
        "resources": compiled.resources,
        "offered": list(map(offered, compiled.functions, compiled.modules)),
        "modules": modules,
        "ops": {op: code for code, op in enumerate(OPS) if op in ops},
        "programs": np.column_stack([queues_of, *(own + 1 for own in numbers)])[examples].tolist(),
        "queue_rows": queue_rows,
        "at_once": [
            " and ".join(compiled.functions[call] for call in stage)
            for stage in dict.fromkeys(outline.order)
            if stage[1:]
        ],
        "untested": UNTESTED,
    }
    files = {
        f"{name}_layout.csl": rendered("module_layout.csl", values),
        f"{name}_pe.csl": rendered("kernel/module_pe.csl", values),
    }
    for call, function in enumerate(compiled.functions):
        files[f"{name}_{function}_pe.csl"] = _call_file(compiled, call, modules[call], facts)
    if not module_only:
        values |= _example_values(compiled)
        names = ("README.md", "kernel.csl", "layout.csl", "run.py")
        files |= {each: rendered(f"kernel/{each}", values) for each in names}
    return files


def _programs_of_pes(variant: Variant, module: Module) -> Ints:
    """Return which of a call's programs each PE of its rectangle has. Its tile repeats."""
    tile, grid = module.tile.program.grid, variant.request.grid
    y, x = np.divmod(np.arange(grid.size), grid.width)
    return np.asarray(module.tables.program_of[y % tile.height * tile.width + x % tile.width])


def _queue_table(shares: Shares) -> tuple[list[list[list[tuple[int, int]]]], Ints]:
    """Return each distinct set of inputs and outputs, as queues with colours, and each PE's."""
    by_sort = shares.queues.swapaxes(0, 1)
    firsts, which = distinct_rows(by_sort.reshape(len(by_sort), -1))
    rows = [
        [[(queue, color) for color, queue in enumerate(side) if queue >= 0] for side in sides]
        for sides in by_sort[firsts].tolist()
    ]
    return rows, which[shares.sort_of]


def _call_file(
    compiled: Compiled, call: int, own: Mapping[str, object], facts: Mapping[str, object]
) -> str:
    outline = compiled.outline
    values = {
        **own,
        "title": f"The call {outline.names[call]} of {facts['title']}",
        "name": compiled.name,
        "runs_at_once": bool(outline.at_once[call].any()),
    }
    return rendered("module_pe.csl", values)


def _example_values(compiled: Compiled) -> dict[str, object]:
    """A call that takes several lengths or ops is given the next of each in each run."""
    outline, modules = compiled.outline, compiled.modules
    runs, made = list(outline.runs()), [0] * len(modules)
    room = compiled.resources["left"]["memory_bytes"] - _RUN_BYTES * len(runs)
    example = example_of(outline, modules, compiled.functions, room)
    stages: list[list[dict[str, object]]] = [[] for _ in outline.order]
    for run in runs:
        module, turn, symbols = modules[run.call], made[run.call], example.symbols[run]
        request, made[run.call] = module.request, turn + 1
        lengths, ops = request.lengths[::-1] or [request.vector.length], request.all_ops
        length, op = lengths[turn % len(lengths)], ops[turn % len(ops)]
        starter = "run_with" if module.takes_calls else "run"
        names = {own: symbol for own, (symbol, _) in symbols.items()}
        passed = module.passed(
            starter, names | {"length": str(length), "op": f"calls.{op.upper()}"}
        )
        function = compiled.functions[run.call] + starter.removeprefix("run")
        checked = outline.names[run.call], length, op if request.kind.reduces else None, symbols
        stages[run.stage].append({"code": f"calls.{function}({passed});", "checked": checked})
    checks = list(map(check_values, modules, (variant.origin for variant in compiled.variants)))
    return {"example": example, "stages": stages, "checks": checks}
