"""What `--explain` adds to a wafer's `plan`, as whole commands: the best wall time of three."""

import sys

from bench_commands import measure

REQUESTS = [
    "reduce --length 1",
    "reduce --length 256",
    "reduce --length 8192",
    "allreduce --length 256",
    "allreduce --length 1024",
    "allreduce --length 4096 --machine wse3",
]
MOST_PLANNINGS = 3


def best_seconds(command: str) -> float:
    return min(measure(command)[0] for _ in range(3))


def main() -> int:
    missed = 0
    print(f"{'plan':>6} {'added':>6} {'ratio':>6} {'target':>6}  on 750x994 (measured seconds)")
    for request in REQUESTS:
        command = f"plan {request} --grid 750x994"
        planning = best_seconds(command)
        added = best_seconds(f"{command} --explain") - planning
        met = added <= MOST_PLANNINGS * planning
        missed += not met
        print(
            f"{planning:6.2f} {added:6.2f} {added / planning:6.2f} {MOST_PLANNINGS:6}  "
            f"{request}{'' if met else '  MISSED'}"
        )
    return missed


if __name__ == "__main__":
    sys.exit(main())
