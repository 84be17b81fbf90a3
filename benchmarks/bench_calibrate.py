"""`calibrate` on tables of 2,000 timings, as a whole command. It must find the machine again."""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import waferfold as wf
from waferfold.autogen.spec.collectives import COLLECTIVES, REGULAR
from waferfold.support.tables import table_text

ROWS, TARGET_SECONDS = 2000, 5
TRUE = {"ramp_cycles": 4, "gap_cycles": 20, "launch_cycles": 50}
TREES = ["chain", "tree", "two-phase", "star"]
OTHERS = {
    "broadcast": "flood",
    "all-to-all": "block-ring",
    "shift": "strides",
    "halo": "neighbours",
}


def random_row(rng: random.Random, collective: str) -> dict[str, object]:
    """A run on a row of up to 512 PEs, with 1% of noise."""
    pes, length = rng.randint(4, 512), rng.randint(2, 2000)
    if collective == "all-to-all":
        pes = rng.randint(2, 32)
        length = pes * rng.randint(1, 20)
    has_ring = collective in ("allreduce", "reduce-scatter", "all-gather")
    algorithm = OTHERS.get(collective) or rng.choice(TREES + ["ring"] * has_ring)
    row = {"collective": collective, "grid": pes, "length": length, "algorithm": algorithm}
    row["root"] = None if COLLECTIVES[collective].moves else rng.randrange(pes)
    row["offset"] = rng.randint(1, 3) if collective == "shift" else None
    plan = wf.plan(**row, machine=wf.load_machine("wse2", **TRUE), routing="counted")
    return row | {"cycles": round(plan.cycles * rng.gauss(1, 0.01))}


def main() -> None:
    print(f"{'seconds':>8} {'target':>6}  {ROWS:,} rows of (measured)")
    for label, collectives in (("reduces", ["reduce"]), ("every collective", list(REGULAR))):
        rng = random.Random(0)
        rows = [random_row(rng, rng.choice(collectives)) for _ in range(ROWS)]
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "timings.csv")).write_text(table_text(list(rows[0]), rows))
            command = [sys.executable, "-m", "waferfold", "calibrate", path, "--format", "json"]
            began = time.perf_counter()
            found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
            seconds = time.perf_counter() - began
        if found["fitted"] | TRUE != found["fitted"]:
            sys.exit(f"{label}: fitted {found['fitted']}")
        print(f"{seconds:8.2f} {TARGET_SECONDS:6}  {label}")


if __name__ == "__main__":
    main()
