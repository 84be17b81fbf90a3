"""Released modules that held a public name, and have moved. Their old names still import."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "waferfold.api.calibrating": "waferfold.api.calibrate.run",
    "waferfold.api.checking": "waferfold.api.check",
    "waferfold.api.cluster_result": "waferfold.api.train.devices",
    "waferfold.api.comparing": "waferfold.api.compare.run",
    "waferfold.api.comparisons": "waferfold.api.compare.result",
    "waferfold.api.crossovers": "waferfold.api.crossover.run",
    "waferfold.api.emitting": "waferfold.api.emit",
    "waferfold.api.formulas": "waferfold.api.formula.result",
    "waferfold.api.formulating": "waferfold.api.formula.run",
    "waferfold.api.listing": "waferfold.api.machines",
    "waferfold.api.plan_files": "waferfold.api.plan.files",
    "waferfold.api.planning": "waferfold.api.plan.run",
    "waferfold.api.plans": "waferfold.api.plan.result",
    "waferfold.api.simulation": "waferfold.api.simulate",
    "waferfold.api.streaming_result": "waferfold.api.train.streaming",
    "waferfold.api.sweep_files": "waferfold.api.sweep.files",
    "waferfold.api.sweeping": "waferfold.api.sweep.run",
    "waferfold.api.sweeps": "waferfold.api.sweep.result",
    "waferfold.api.training": "waferfold.api.train.run",
    "waferfold.api.training_results": "waferfold.api.train.result",
    "waferfold.api.validating": "waferfold.api.validate",
    "waferfold.autogen.tree": "waferfold.autogen.trees.tree",
    "waferfold.perfmodel.cluster.model_files": "waferfold.perfmodel.cluster.models.files",
    "waferfold.perfmodel.cluster.shape": "waferfold.perfmodel.cluster.models.shape",
}


class _OldNames:
    """Python asks this for a module that it found no file for."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """An empty module will do, since it is replaced at once."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


def install() -> None:
    """Let the old names be imported."""
    sys.meta_path.append(_OldNames())
