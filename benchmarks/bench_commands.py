"""Whole commands, warm, against their targets: the best wall time of three, and peak memory."""

import os
import subprocess
import sys
import time
from pathlib import Path

EXAMPLES = Path(os.path.relpath(Path(__file__).parent.parent / "examples"))
EXPERTS = "llama3-70b --experts 256 --experts-used 8 --ffn 2048"

# command, seconds, megabytes
TARGETS = [
    ("--help", 0.3, None),
    ("plan reduce --grid 64 --length 256", 1.5, None),
    ("plan reduce --grid 1000 --length 256 --machine wse2-ideal", 2.5, None),
    ("plan reduce --grid 750x994 --length 256", 4, 500),
    ("plan allreduce --grid 750x994 --length 256", 6, None),
    ("plan allreduce --grid 750x994 --length 8192", 4, None),
    ("plan all-to-all --grid 512x512 --length 1024 --axis x", 5, None),
    ("plan reduce --grid 1000 --length 256 --machine wse2-ideal --skew 3", 5, None),
    ("plan reduce --grid 750x994 --length 256 --skew 2,1", 15, None),
    ("plan allreduce --grid 750x994 --length 256 --skew 2,1", 15, None),
    ("plan allreduce --grid 420 --length 1,8,32,128 --machine wse3", 5, None),
    ("crossover optimal two-phase --grid 512", 5, None),
    ("plan halo --grid 750x994 --length 256", 3, None),
    ("plan reduce --grid 1000000 --length 256 --machine wse2-ideal", 10, None),
    ("train llama3-405b --machine dgx-h100 --count 4096 --batch 512", 2, None),
    (f"train {EXPERTS} --machine dgx-h100 --count 6144 --batch 1536 --seq 131072", 2, None),
    ("train llama3-70b --machine dgx-h100 --batch 1024 --tokens 2T --days 30", 2, None),
    *((f"kernel {path}", 15, None) for path in sorted(EXAMPLES.glob("*.toml"))),
]


def measure(command: str, **where) -> tuple[float, float]:
    """Seconds and megabytes of one run. `where` is its folder and its environment."""
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "waferfold", *command.split()], stdout=subprocess.DEVNULL, **where
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: waferfold {command}")
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return time.perf_counter() - began, usage.ru_maxrss / unit


def main() -> int:
    missed = 0
    print(f"{'seconds':>8} {'target':>6} {'MB':>6} {'target':>6}  command (measured)")
    for command, most_seconds, most_megabytes in TARGETS:
        measure(command)  # fills numba's cache
        seconds, megabytes = min(measure(command) for _ in range(3))
        met = seconds <= most_seconds and megabytes <= (most_megabytes or megabytes)
        missed += not met
        print(
            f"{seconds:8.2f} {most_seconds:6} {megabytes:6.0f} {most_megabytes or '':6}  "
            f"{command}{'' if met else '  MISSED'}"
        )
    return missed


if __name__ == "__main__":
    sys.exit(main())
