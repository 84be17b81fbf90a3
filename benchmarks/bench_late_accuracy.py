"""Simulated against modelled cycles under late starts, for every algorithm of every collective."""

import sys
from collections import defaultdict
from pathlib import Path

import waferfold as wf

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from late_cases import late_case
from rivals import runnable

REQUESTS = 400


def main() -> None:
    ratios = defaultdict(list)
    for seed in range(REQUESTS):
        job, options, starts = late_case(seed, longest_line=60, longest_side=12)
        for rival in runnable(wf.plan(*job, starts=starts, **options)):
            plan = wf.plan(*job, starts=starts, algorithm=rival.algorithm, **options)
            if plan.cycles:
                ratios[job[0]].append(wf.simulate(plan).cycles / plan.cycles)
    print(f"{'collective':<15} {'plans':>5}  simulated, against modelled")
    for collective, own in ratios.items():
        print(f"{collective:<15} {len(own):>5}  {min(own) - 1:+.1%} to {max(own) - 1:+.1%}")


if __name__ == "__main__":
    main()
