"""The planned kernel: what the user holds."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from waferfold.api.emit import save_files
from waferfold.api.explanation.result import Explanation
from waferfold.api.kernel.explain import explain_kernel
from waferfold.api.kernel.facts import KernelCall, KernelFacts
from waferfold.api.kernel.report import kernel_report, kernel_title
from waferfold.api.plan.report import call_title
from waferfold.autogen.csl import stamps
from waferfold.autogen.csl.kernel_writer import write_kernel
from waferfold.support.activity import doing
from waferfold.support.files import PathLike
from waferfold.support.report import Report, Reportable, quantity

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Kernel(KernelFacts, Reportable):
    """Calls that share one chip, with the time of their order and their code.

    Attributes
    ----------
    simulation
        If it was asked for, the simulated `cycles`, and whether the results were `correct`.

    Examples
    --------
    >>> import waferfold as wf
    >>> found = wf.kernel({"grid": 8, "calls": {"total": {"collective": "reduce", "length": 16}}})
    >>> found.cycles == found.calls[0].best_cycles
    True
    >>> found.save("module", module_only=True)
    """

    def files(self, module_only: bool = False) -> dict[str, str]:
        """Return the text of each file of the module and its example, by its name.

        Parameters
        ----------
        module_only
            Leave out the example.
        """
        facts = {
            "title": f"{kernel_title(self)}. Written by waferfold.",
            "predicted": f"{quantity(self.cycles, 'cycle')} ({self.basis})",
            "calls": self.calls,
            "titles": [call_title(call.plan, call.origin, self.grid) for call in self.calls],
            "risks": self.risks,
        }
        with doing("writing CSL"):
            files = write_kernel(self._compiled, facts, module_only)
        if not module_only:
            from waferfold.support.pictures import encoded

            files["timeline.svg"] = encoded(self.plot(), ".svg").decode()
        return stamps.stamped(files)

    def save(self, path: PathLike, *, module_only: bool = False, force: bool = False) -> None:
        """Write the files, beside any others. Those of an earlier run are replaced if unedited.

        Parameters
        ----------
        path
            The folder, which is made if need be.
        module_only
            Leave out the example.
        force
            Also replace files that waferfold did not write, or that have been edited since.
        """
        save_files(self.files(module_only), path, force)

    def explain(self) -> Explanation:
        """Return where the order's cycles go, and what a better machine would gain."""
        return explain_kernel(self)

    def plot(self) -> Figure:
        """Return a matplotlib figure of the timeline."""
        from waferfold.autogen.exports.timeline import timeline_figure

        return timeline_figure(self._compiled.outline, self._timeline, kernel_title(self))

    def report(self) -> Report:
        return kernel_report(self)

    def to_dict(self) -> dict[str, Any]:
        found = {
            "name": self.name,
            "grid": [self.grid.width, self.grid.height],
            "machine": self.machine.name,
            "order": self.order,
            "cycles": self.cycles,
            "basis": self.basis,
            "calls": list(map(_call_keys, self.calls)),
            "timeline": self.timeline,
            "resources": self.resources,
            "risks": list(self.risks),
        }
        return found | ({"simulation": asdict(self.simulation)} if self.simulation else {})


def _call_keys(call: KernelCall) -> dict[str, Any]:
    plan = call.plan
    return {
        "name": call.name,
        "function": call.function,
        "collective": plan.collective,
        "algorithm": plan.algorithm,
        "origin": list(call.origin),
        "grid": [plan.grid.width, plan.grid.height],
        "length": plan.length,
        "cycles": call.cycles,
        "best_cycles": call.best_cycles,
        "vendor_cycles": call.vendor_cycles,
    }
