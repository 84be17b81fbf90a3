"""Kernels for the tests: the examples on small grids, and seeded ones."""

import tomllib
from pathlib import Path

import numpy as np
from move_cases import random_moves
from write_moves import move_lists

import waferfold as wf

EXAMPLES = Path(__file__).parent.parent / "examples"
EXAMPLE_NAMES = sorted(path.stem for path in EXAMPLES.glob("*.toml"))

NORM = {"collective": "allreduce", "axis": "x", "length": [1, 8], "op": ["sum", "max"]}
LEFT = {"collective": "shift", "offset": [-1, 0], "wrap": True, "length": 32}
UP = {"collective": "shift", "offset": [0, -1], "wrap": True, "length": 32}
STEP = {
    "grid": "6x4",
    "machine": "wse3",
    "order": ["norm", ["left", "up"], "norm"],
    "reserve": {"colors": [0, 1], "queues": [2]},
    "calls": {"norm": NORM, "left": LEFT, "up": UP},
}


def small_example(name):
    """An example with each long side of a grid cut to 4 PEs, or a lone row to 8."""
    keys = tomllib.loads((EXAMPLES / f"{name}.toml").read_text())
    side = 8 if keys["grid"].endswith("x1") else 4

    def cut(text, most):
        return "x".join(str(min(int(each), most)) for each in text.split("x"))

    keys["grid"], moves = cut(keys["grid"], side), move_lists(side)
    for call, own in list(keys["calls"].items()):
        for key, most in (("grid", side), ("block", 2), ("tile", 5)):
            own.update({key: cut(own[key], most)} if key in own else {})
        for key in {"root", "origin"} & set(own) - {"root" if own.get("root") == "any" else ""}:
            own[key] = np.minimum(own[key], side - 1).tolist()
        if "length" in own:
            own["length"] = min(own["length"], 16 + own["length"] // 64 * 8, 32)
        if "moves" in own and (listed := moves.get(Path(own["moves"]).name)):
            own["moves"] = listed
        elif "moves" in own:  # a swap that is farther than the row is long
            del keys["calls"][call]
            keys["order"] = [each for each in keys["order"] if each != call]
    return keys


def random_call(rng, width, height):
    def pick(*items):
        return items[rng.integers(len(items))]

    call = {}
    if rng.random() < 0.3:
        x, y = int(rng.integers(width - 1)), int(rng.integers(height - 1))
        width, height = int(rng.integers(2, width - x + 1)), int(rng.integers(2, height - y + 1))
        call |= {"origin": [x, y], "grid": [width, height]}
    axis, length = pick("x", "y", "both"), pick(1, 3, 16, 40, 100)
    pes = {"x": width, "y": height, "both": width * height}[axis]
    own = pick(
        {"collective": "allreduce", "op": pick("sum", "max", "min", "prod", "argmax")},
        {"collective": "allreduce", "length": [1, length + 1], "op": ["sum", "max"]},
        {"collective": "allreduce", "algorithm": "ring", "length": 4 * pes},
        {"collective": "reduce", "root": pick(0, 1, "any")},
        {"collective": "broadcast", "root": pick(0, 1, "any", "any")},
        {"collective": pick("gather", "scatter", "all-gather", "reduce-scatter")},
        {"collective": "all-to-all", "length": 2 * pes},
        {"collective": "shift", "offset": pick(1, -1), "wrap": pick(True, False)},
        {"collective": "halo"},
        {"collective": "halo", "axis": "both", "tile": "3x2", "length": None, "corners": True},
        {
            "collective": "exchange",
            "axis": "both",
            "moves": random_moves(rng, width, height, length, 4),
        },
    )
    return call | {"axis": axis, "length": length} | own


def random_kernels(seed, count, largest=5):
    """Yield those of some seeded kernels that fit their chips."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        width, height = rng.integers(3, largest + 1, 2).tolist()
        calls = {f"c{n}": random_call(rng, width, height) for n in range(rng.integers(2, 4))}
        calls["again"] = calls["c0"] | ({"dtype": "f32"})
        order = [
            *calls,
            *(rng.permutation(list(calls))[: rng.integers(1, 3)].tolist() for _ in "ab"),
        ]
        keys = {"grid": [width, height], "machine": ["wse2", "wse3"][rng.integers(2)]}
        keys |= {"order": [order[n] for n in rng.permutation(len(order))], "calls": calls}
        try:
            yield keys, wf.kernel(keys)
        except wf.NotApplicableError as refusal:
            assert "do not fit" in str(refusal) or "cannot be emitted" in str(refusal)
