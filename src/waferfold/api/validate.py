"""`validate`: hold the models and the simulator against published measurements."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from waferfold.api.plan.own import OWN_TREE
from waferfold.api.plan.result import Plan
from waferfold.api.simulate import simulate
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.planner.race import Choice
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats
from waferfold.support.errors import CheckError, choose_some
from waferfold.support.report import Block, Report, Reportable
from waferfold.validation.calibration.timings import Timing
from waferfold.validation.studies.cerebras_claims import cerebras_claims
from waferfold.validation.studies.cerebras_training import cerebras_training
from waferfold.validation.studies.cs3 import cs3_chain, cs3_tree
from waferfold.validation.studies.cs3_multicast import cs3_multicast
from waferfold.validation.studies.experts_training import experts_training
from waferfold.validation.studies.fsdp_training import fsdp_training
from waferfold.validation.studies.lean_chain import lean_chain
from waferfold.validation.studies.lean_programs import lean_programs
from waferfold.validation.studies.megatron_training import megatron_training
from waferfold.validation.studies.nccl_allreduce import a100_allreduce, h100_allreduce, h100_nodes
from waferfold.validation.studies.selene_training import selene_training
from waferfold.validation.studies.study import Study
from waferfold.validation.studies.tpu_training import tpu_training
from waferfold.validation.studies.training_ranges import training_ranges
from waferfold.validation.studies.vendor_library import vendor_grids, vendor_rows
from waferfold.validation.studies.vendor_pairs import vendor_pairs
from waferfold.validation.studies.wse2_reduce import wse2_reduce
from waferfold.validation.studies.wse3_library import wse3_library


def _simulated(timings: Sequence[Timing], machine: Wafer) -> Floats:
    cycles = []
    for timing in timings:
        request, algorithm = timing.request, timing.algorithm
        traits = ALGORITHMS[algorithm].traits if algorithm in ALGORITHMS else OWN_TREE
        run = simulate(Plan.of(request, Costs(machine), Choice(algorithm, traits, timing.recipe)))
        if not run.correct:
            raise CheckError(f"the simulated {algorithm} on {request.grid} differs from NumPy's.")
        cycles.append(run.cycles)
    return np.array(cycles, np.float64)


STUDIES: dict[str, Callable[[], Study]] = {
    "wse2-reduce": lambda: wse2_reduce(_simulated),
    "wse3-library": lambda: wse3_library(_simulated),
    "lean-chain": lean_chain,
    "lean-programs": lean_programs,
    "vendor-rows": vendor_rows,
    "vendor-grids": vendor_grids,
    "vendor-pairs": vendor_pairs,
    "cs3-multicast": cs3_multicast,
    "cs3-chain": cs3_chain,
    "cs3-tree": lambda: cs3_tree(_simulated),
    "cerebras-training": cerebras_training,
    "cerebras-claims": cerebras_claims,
    "a100-allreduce": a100_allreduce,
    "h100-allreduce": h100_allreduce,
    "h100-nodes": h100_nodes,
    "selene-training": selene_training,
    "fsdp-training": fsdp_training,
    "megatron-training": megatron_training,
    "experts-training": experts_training,
    "tpu-training": tpu_training,
    "training-ranges": training_ranges,
}


@dataclass(frozen=True, repr=False, eq=False)
class Validation(Reportable):
    """The results of the studies that `validate` ran.

    Attributes
    ----------
    studies
        Each study by its name. A study has a `title`, the `credit` for its data, `caveats`, its
        `rows` of measured and modelled figures, and `passed`.

    Examples
    --------
    >>> import waferfold as wf
    >>> result = wf.validate("lean-chain")
    >>> list(result.studies), result.failures
    (['lean-chain'], [])
    """

    studies: dict[str, Study]

    @property
    def failures(self) -> list[str]:
        """A line for each stated bound that does not hold."""
        return [
            f"{name}, {summary.label}: {summary}"
            for name, study in self.studies.items()
            for summary in study.claims
            if not summary.passed
        ]

    @property
    def passed(self) -> bool:
        """Whether every stated bound holds."""
        return not self.failures

    def report(self) -> Report:
        """Return each study's table and errors, as a report for people."""
        blocks: list[Block] = []
        for name, study in self.studies.items():
            blocks += [f"{name}: {study.title}", *study.report().blocks]
        verdict = "every stated bound holds" if self.passed else "a stated bound FAILS"
        return Report(f"validation: {verdict}", blocks)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as `--format json` prints it."""
        studies = [{"name": name, **study.to_dict()} for name, study in self.studies.items()]
        return {"passed": self.passed, "studies": studies}


def validate(
    studies: str | Iterable[str] | None = None,
    *,
    progress: Callable[[int, int], None] | None = None,
) -> Validation:
    """Compare the models and the simulator with published measurements.

    Each study states bounds on its errors. A bound that fails raises nothing, and shows in the
    result's `passed` and `failures`.

    Parameters
    ----------
    studies
        The names of the studies to run, such as `"wse2-reduce"`. The default is all of them.
    progress
        Called with the number of studies done, and the total.

    Returns
    -------
    Validation
        Each study's figures, and whether its bounds hold.

    Examples
    --------
    >>> import waferfold as wf
    >>> wf.validate("lean-chain").passed
    True
    """
    names = choose_some("study", studies, STUDIES)
    done: dict[str, Study] = {}
    for name in names:
        if progress is not None:
            progress(len(done), len(names))
        done[name] = STUDIES[name]()
    return Validation(done)
