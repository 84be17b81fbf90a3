"""The simulator's speed against its targets, and how its time and memory grow.

Each time is for all of `simulate`: checking, routing, making the data, the run and the comparison
with NumPy. It is the median CPU time of a few warm runs. Each plan for a whole wafer runs once, in
a process of its own. Those take most of the time, and `--no-wafer` leaves them out.

    python benchmarks/bench_simulator.py
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import time

import waferfold as wf
from waferfold.autogen.fabric.mesh import mesh_bytes
from waferfold.support import jit
from waferfold.support.report import Report, Table

HOPS_A_SECOND = 20e6
WAFER, WAFER_LENGTH, WAFER_SECONDS, WAFER_BYTES = "750x994", 256, 40, 4e9
CASES = (
    ("reduce", "chain", "512", 8192),
    ("reduce", "optimal", "512", 1024),
    ("reduce", "optimal", "64x64", 1024),
    ("reduce", "optimal", "160x160", 256),
    ("broadcast", "best", "64x64", 1024),
    ("reduce", "star", "128", 512),
)
SNAKES = ("32x32", "64x64", "128x128")


def timed(plan: wf.Plan, repeats: int = 3) -> tuple[wf.Simulation, float]:
    times = []
    for _ in range(repeats):
        began = time.process_time()
        simulation = wf.simulate(plan)
        times.append(time.process_time() - began)
    if not simulation.correct:
        raise RuntimeError(f"the result on {plan.grid} is wrong")
    return simulation, statistics.median(times)


def warm() -> None:
    jit.BREAK_EVEN = 0  # load every kernel now, and not in the middle of a timed run
    wf.simulate(wf.plan("reduce", "8x8", 8))


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def rates() -> Report:
    rows = []
    for collective, algorithm, grid, length in CASES:
        plan = wf.plan(collective, grid, length, algorithm=algorithm)
        simulation, seconds = timed(plan)
        rate = simulation.link_hops / seconds
        figures = f"{length:,}", f"{simulation.link_hops:,}", f"{seconds:.3f}", f"{rate / 1e6:.1f}"
        rows.append(
            (f"{collective}, {plan.algorithm}", grid, *figures, verdict(rate >= HOPS_A_SECOND))
        )
    header = "pattern", "grid", "length", "link hops", "seconds", "million/s", "target"
    title = f"Link hops a second on wse2, against a target of {HOPS_A_SECOND / 1e6:.0f} million"
    return Report(title, [Table(header, rows, "lrrrrrl")])


def snakes() -> Report:
    rows = []
    for grid in SNAKES:
        simulation, seconds = timed(wf.plan("reduce", grid, 256, algorithm="snake"))
        hops, pe_cycles = simulation.link_hops, simulation.plan.grid.size * simulation.cycles
        each = f"{seconds / hops * 1e9:.1f}", f"{seconds / pe_cycles * 1e9:.3f}"
        rows.append((grid, f"{hops:,}", f"{pe_cycles:,}", f"{seconds:.3f}", *each))
    header = "grid", "link hops", "PEs x cycles", "seconds", "ns a hop", "ns a PE-cycle"
    title = "A snake at length 256: time should follow the hops, and not PEs times cycles"
    return Report(title, [Table(header, rows, "rrrrrr")])


def whole_wafer(algorithm: str) -> str:
    warm()
    plan, before = wf.plan("reduce", WAFER, WAFER_LENGTH, algorithm=algorithm), peak_bytes()
    simulation, seconds = timed(plan, 1)
    peak, rate = peak_bytes(), simulation.link_hops / seconds
    data = 4 * plan.grid.size * plan.request.vector.words
    estimate = data + mesh_bytes(simulation.checked.program, plan.machine, False)
    rows = [
        (name, f"{found / unit:.2f}", f"{target / unit:.0f}", verdict(met))
        for name, found, target, unit, met in (
            ("CPU seconds", seconds, WAFER_SECONDS, 1, seconds <= WAFER_SECONDS),
            ("peak GB", peak, WAFER_BYTES, 1e9, peak <= WAFER_BYTES),
            ("million hops a second", rate, HOPS_A_SECOND, 1e6, rate >= HOPS_A_SECOND),
        )
    ]
    rows.append(("GB added by simulate", f"{(peak - before) / 1e9:.2f}", "", ""))
    rows.append(("GB estimated for data and mesh", f"{estimate / 1e9:.2f}", "", ""))
    title = f"The whole wafer: a reduce by {plan.algorithm} on {WAFER} at length {WAFER_LENGTH}"
    return Report(title, [Table(("", "found", "target", ""), rows, "lrrl")]).text()


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the mesh simulator.")
    parser.add_argument("--no-wafer", action="store_true", help="leave out the whole wafer")
    options = parser.parse_args()
    warm()
    print(rates().text(), snakes().text(), sep="\n\n", flush=True)
    if not options.no_wafer:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            for algorithm in ("optimal", "best"):
                print(f"\n{pool.apply(whole_wafer, (algorithm,))}")


if __name__ == "__main__":
    main()
