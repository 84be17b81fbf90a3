"""A user's schedule of 100,000 sends, planned and checked, against its target."""

import sys
import time
import warnings

import waferfold as wf

MOST_SECONDS = 10


def ring(s):
    n = s.grid.size
    chunks = s.chunks(n)
    for turn in range(2 * (n - 1)):
        for pe in s.pes:
            s.send(pe, (pe + 1) % n, chunks[(pe - turn - 1) % n], add=turn < n - 1)


def rows_then_a_column(s):
    for y in range(s.grid.height):
        s.chain(reversed(s.row(y)), add=True)
    s.chain(reversed(s.column(0)), add=True)


def direct(s):
    for pe in s.pes:
        others = [other for other in s.pes if other != pe]
        s.send_each(others, [pe] * len(others), s.piece(pe), add=True)


# algorithm, collective, grid, length, sends
CASES = [
    (ring, "allreduce", "225", 4096, 225 * 448),
    (rows_then_a_column, "reduce", "317x317", 256, 317**2 - 1),
    (direct, "reduce-scatter", "317", 4096, 317 * 316),
]


def main() -> int:
    warnings.filterwarnings("ignore", "real routers cannot run direct")
    missed = 0
    print(f"{'seconds':>8} {'target':>6} {'sends':>8}  plan and check (measured)")
    for algorithm, collective, grid, length, sends in CASES:
        began = time.perf_counter()
        wf.check(wf.plan(collective, grid, length, algorithm=algorithm))
        seconds = time.perf_counter() - began
        missed += seconds > MOST_SECONDS
        print(
            f"{seconds:8.2f} {MOST_SECONDS:6} {sends:8,}  {algorithm.__name__} on {grid} PEs"
            f"{'  MISSED' if seconds > MOST_SECONDS else ''}"
        )
    return missed


if __name__ == "__main__":
    sys.exit(main())
