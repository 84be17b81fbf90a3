"""Whole commands on a wafer, side by side with an earlier commit of this repository.

Each is the best wall time of a few warm runs. The two versions take turns, so that a busy machine
slows both alike.

    python benchmarks/side_by_side.py [--against COMMIT] [--runs N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench_commands import measure

ROOT = Path(__file__).parents[1]
WAFER = "--grid 750x994"
# command, how many times faster it must be, and its most megabytes
TARGETS = [
    (f"emit allreduce {WAFER} --length 1024 --out kernel --force", 10, 1000),
    ("check kernel/plan.json", 10, 1000),
    (f"plan reduce-scatter {WAFER} --length 1500", 7, None),
    (f"plan reduce {WAFER} --length 256 --colors 0-9 --queues 2-5", 7, None),
    (f"plan reduce {WAFER} --length 256", 1, None),
]


def main() -> int:
    parser = argparse.ArgumentParser(description="Time wafer commands against an earlier commit.")
    parser.add_argument("--against", default="275e001", help="the commit to compare with")
    parser.add_argument("--runs", type=int, default=2, help="timed runs of each command")
    options, missed = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as folder:
        old, new = Path(folder, "old"), Path(folder, "new")
        old.mkdir()
        new.mkdir()
        archive = subprocess.check_output(["git", "archive", options.against], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=old, check=True)
        versions = [
            {"cwd": where, "env": os.environ | {"PYTHONPATH": str(source / "src")}}
            for where, source in ((old, old), (new, ROOT))
        ]
        print(f"{'then: s':>8} {'MB':>6} {'now: s':>8} {'MB':>6} {'faster':>7} {'target':>6}")
        for command, ratio, most in TARGETS:
            # The first run of each fills numba's cache.
            runs = [[measure(command, **own) for own in versions] for _ in range(1 + options.runs)]
            (then, then_size), (now, size) = map(min, zip(*runs[1:], strict=True))
            met = then / now >= ratio and size <= (most or size)
            missed += not met
            print(
                f"{then:8.1f} {then_size:6.0f} {now:8.1f} {size:6.0f} {then / now:7.1f} {ratio:6}  "
                f"{command}{'' if met else '  MISSED'}",
                flush=True,
            )
    return missed


if __name__ == "__main__":
    sys.exit(main())
