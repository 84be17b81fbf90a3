"""Seeded requests to emit, and whether a run of their text did what NumPy does."""

import random

import numpy as np
from move_cases import MOVES
from rivals import runnable

import waferfold as wf
from csl.kernel import run_modules

COLLECTIVES = (
    *("reduce", "broadcast", "allreduce", "reduce-scatter"),
    *("all-gather", "scatter", "gather"),
)
MACHINES = ("wse2", "wse3")
TYPES_AND_OPS = [
    *((dtype, op) for dtype in ("f32", "f32", "f16", "bf16") for op in ("sum", "max", "min")),
    *[("f32", "sum"), ("i16", "sum")] * 2,
]


def emitted_case(seed, origin=None):
    """An emission, and the plan for the same options. The collectives and chips take turns."""
    rng, collective = random.Random(seed), COLLECTIVES[seed % 7]
    while True:
        grid = rng.choice([(rng.randint(2, 24), 1), (rng.randint(1, 7), rng.randint(2, 6))])
        dtype, op = rng.choice(TYPES_AND_OPS)
        if "reduce" not in collective:
            dtype, op = rng.choice([dtype, "i32"]), "sum"
        job = collective, grid, rng.choice([1, 4, 15, 30, 51])
        options = {
            "machine": MACHINES[seed % 2],
            "dtype": dtype,
            "op": op,
            "packed": dtype.endswith("16") and rng.random() < 0.5,
            "axis": rng.choice(["both", "both", "both", "x", "y"]),
            "root": rng.choice([None, (rng.randrange(grid[0]), rng.randrange(grid[1]))]),
            "routing": rng.choice(["switched", "switched", "switched", "static"]),
            "colors": rng.choice([None, rng.sample(range(21), rng.randint(4, 9))]),
            "queues": rng.choice([None, rng.sample(range(2, 8), rng.randint(2, 5))]),
        }
        try:
            rivals = runnable(wf.plan(*job, **options))
        except wf.InputError:  # too narrow a budget
            continue
        options["algorithm"] = rng.choice(["best", *(rival.algorithm for rival in rivals)])
        if (plan := wf.plan(*job, **options)).cycles:
            origin = origin or (rng.randrange(3), rng.randrange(3))
            return wf.emit(*job, origin=origin, **options), plan


def priced_case(seed):
    """A request for any of the ten collectives, as a user would make it, and the calls to time.

    The collectives and the chips take turns. Where a list of lengths serves, half have one.
    """
    rng, collective = random.Random(seed), (*COLLECTIVES, *MOVES)[seed % 10]
    width, height = rng.choice([(rng.randint(2, 40), 1), (rng.randint(2, 8), rng.randint(2, 7))])
    length = rng.choice([1, 2, 5, 16, 40, 130, 300])
    options = {"machine": MACHINES[seed // 10 % 2], "dtype": rng.choice(["f32", "f32", "f16"])}
    if collective == "all-to-all":
        width = min(width, 19 if height == 1 else 5)
        length = width * height * rng.choice([1, 2, 6])
    elif collective == "shift":
        options["offset"] = rng.randint(1, width - 1), rng.randrange(height)
        options["wrap"] = rng.random() < 0.5
    elif collective == "halo":
        options["radius"] = rng.choice([1, 1, 2, 3])
    elif collective not in COLLECTIVES[:3]:
        length = max(length, rng.choice([2, width * height]))
    if "reduce" in collective:
        options["op"] = rng.choice(["sum", "sum", "max", "sum,max", "min,max,sum"])
    lengths = [length]
    if collective in (*COLLECTIVES[:3], "shift", "halo") and rng.random() < 0.5:
        lengths = sorted({length, *rng.sample([1, 4, 24, 100], 2)})
    lengths = [each * (1 + (options["dtype"] == "f16")) for each in lengths]
    takes_calls = lengths[1:] or "," in options.get("op", "")
    op = [options["op"][-3:]] if "op" in options else []
    calls = [[(each, *op)] if takes_calls else () for each in lengths]
    return (collective, (width, height), lengths if lengths[1:] else lengths[0]), options, calls


def read(emitted, origin=(0, 0), runs=1, files=None, seed=0, calls=(), timed=False):
    """The module in a kernel that has a spare column beyond it, and gives only released params.

    `calls` has the length, and maybe the op, of each call of `run_with`.
    """
    plan, name = emitted.plan, emitted.plan.collective.replace("-", "_")
    size = origin[0] + plan.grid.width + 1, origin[1] + plan.grid.height
    params = {"x0": origin[0], "y0": origin[1], "task_id": emitted.resources["task_ids"][0]}
    files, vector = emitted.files | (files or {}), plan.request.vector
    arch, calls = (
        plan.machine.architecture or "wse3",
        [(name, *call) for call in calls] or [name] * runs,
    )
    output = emitted.resources["output_bytes"] * vector.length // vector.bytes
    timing = (plan.machine.hop_cycles, plan.machine.ramp_cycles) if timed else None
    job = vector.length, vector.dtype, calls, seed, output, timing
    return run_modules(files, arch, size, {name: params}, *job)


def is_right(kernel, plan, origin=(0, 0), calls=slice(None)):
    request, (x0, y0) = plan.request, origin
    inside = np.s_[calls, y0 : y0 + plan.grid.height, x0 : x0 + plan.grid.width]
    before, after = kernel.before[inside], kernel.after[inside]
    width, height, vector = request.scope.width, request.scope.height, request.vector
    holds = {name: np.zeros((height, width, vector.words), bool) for name in ("root", "pieces")}
    holds["root"][plan.root[::-1]], holds["all"] = True, ~holds["pieces"]
    for y, row in enumerate(np.array_split(np.arange(vector.words), height)):
        for x, piece in enumerate(np.array_split(row, width)):
            holds["pieces"][y, x, piece] = True
    starts, ends = (
        holds[name].repeat(1 + vector.packed, axis=2)[..., : vector.length]
        for name in (request.kind.before, request.kind.after)
    )
    across = {"x": (2,), "y": (1,), "both": (1, 2)}[request.axis]
    combine = getattr(np, request.op if request.kind.reduces else "sum")
    return np.all((after == combine(before * starts, axis=across, keepdims=True)) | ~ends)
