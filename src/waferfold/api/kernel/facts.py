"""What is known of a kernel, apart from how it is shown and saved."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from waferfold.api.kernel.files import Asked
from waferfold.api.kernel.kin import plan_of
from waferfold.api.kernel.simulation import KernelSimulation
from waferfold.api.plan.facts import parts_of
from waferfold.api.plan.result import Plan
from waferfold.autogen.algorithms.table import ALGORITHMS
from waferfold.autogen.csl.kernel_module import Compiled
from waferfold.autogen.csl.limits import risks
from waferfold.autogen.kernel.timeline import Timeline, timeline_of
from waferfold.autogen.planner.rivals import rival_outcome
from waferfold.perfmodel.machine.grid import Grid, Point
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.activity import doing
from waferfold.support.report import plain


@dataclass(frozen=True)
class KernelCall:
    """One call of a kernel. Its times are for a start on all its PEs together.

    Attributes
    ----------
    name, function
        Its name in the file, and that of its function in the module.
    plan, origin
        Its plan in this kernel, and where that lies. The kernel gives it other ids.
    cycles
        Its time on that plan, and beside any calls that run at once with it.
    best_cycles
        The time of its best plan, with the chip to itself.
    vendor_cycles
        The modelled time of the vendor's library, if that has such a call.
    """

    name: str
    function: str
    plan: Plan
    origin: Point
    cycles: float
    best_cycles: float
    vendor_cycles: float | None


@dataclass(frozen=True, repr=False, eq=False)
class KernelFacts:
    """A kernel's code, and the best plans of its calls. Each time is worked out when needed."""

    _compiled: Compiled
    _best: tuple[Plan, ...]
    _asked: tuple[Asked, ...]
    simulation: KernelSimulation | None = None

    @property
    def name(self) -> str:
        """What the module's file names start with."""
        return self._compiled.name

    @property
    def grid(self) -> Grid:
        """The whole grid of PEs."""
        return self._compiled.outline.grid

    @property
    def machine(self) -> Wafer:
        """The wafer that it is planned for."""
        return self._compiled.outline.machine

    @property
    def order(self) -> list[list[str]]:
        """The calls of each stage. Those of one stage run at once."""
        outline = self._compiled.outline
        return [[outline.names[call] for call in stage] for stage in outline.order]

    @property
    def cycles(self) -> int:
        """The time from the launch until the last PE has ended the order."""
        return self._timeline.cycles

    @property
    def basis(self) -> str:
        """How `cycles` was found: "modelled" or "simulated"."""
        return self._timeline.basis

    @cached_property
    def calls(self) -> tuple[KernelCall, ...]:
        """Each call's `name`, `function`, `plan` and `origin`, with three times: its `cycles` in
        this kernel, its `best_cycles` with the chip to itself, and any `vendor_cycles`. Each counts
        from a start on all its PEs together."""
        compiled, outline = self._compiled, self._compiled.outline
        cycles = [variant.cycles for variant in compiled.variants]
        for stage in dict.fromkeys(each for each in outline.order if each[1:]):
            alone = self._timeline if len(outline.order) == 1 else self._time_of(stage)
            for call, ended in zip(stage, alone.ended, strict=True):
                cycles[call] = max(cycles[call], ended)
        vendors = {plan: _vendor_cycles(plan) for plan in dict.fromkeys(self._best)}
        return tuple(
            KernelCall(name, function, plan_of(v), v.origin, own, best.cycles, vendors[best])
            for name, function, v, own, best in zip(
                outline.names,
                compiled.functions,
                compiled.variants,
                cycles,
                self._best,
                strict=True,
            )
        )

    @cached_property
    def timeline(self) -> list[dict[str, Any]]:
        """For each call in the order: when the first PE `begins` it, and the last PE `ends` it."""
        outline, times = self._compiled.outline, self._timeline
        return [
            {"name": outline.names[run.call], "stage": run.stage, "begins": began, "ends": ended}
            for run, began, ended in zip(outline.runs(), times.began, times.ended, strict=True)
        ]

    @property
    def resources(self) -> dict[str, Any]:
        """The ids and the bytes that the module takes, and under `left` what your code may."""
        return self._compiled.resources

    @property
    def risks(self) -> tuple[str, ...]:
        """What the module does that may go wrong on its chip."""
        found = (risks(variant.program, self.machine) for variant in self._compiled.variants)
        return tuple(dict.fromkeys(risk for own in found for risk in own))

    @cached_property
    def _timeline(self) -> Timeline:
        return self._time_of(*self._compiled.outline.order)

    def _time_of(self, *stages: tuple[int, ...]) -> Timeline:
        compiled = self._compiled
        with doing("timing the order"):
            return timeline_of(
                replace(compiled.outline, order=stages), compiled.variants, compiled.shares
            )


def _vendor_cycles(plan: Plan) -> float | None:
    if plan.request.job not in ALGORITHMS["vendor"].serves or plan.request.finds_index:
        return None
    found = [rival_outcome("vendor", part.request, plan.costs) for part in parts_of(plan)]
    cycles = [each.cycles for each in found if not isinstance(each, str)]
    return plain(max(cycles)) if len(cycles) == len(found) else None
