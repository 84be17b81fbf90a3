"""Cost, search and check collectives for wafer-scale meshes.

Each name is imported when it is first used, so that a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from waferfold.support import moved

if TYPE_CHECKING:
    from waferfold.api.calibrate import Calibration, calibrate
    from waferfold.api.check import Check, check
    from waferfold.api.compare.result import AllreduceComparison, TrainingComparison
    from waferfold.api.compare.run import compare
    from waferfold.api.crossover import Crossover, crossover
    from waferfold.api.emit import Emission, emit
    from waferfold.api.formula.result import Formula
    from waferfold.api.formula.run import formula
    from waferfold.api.machines import machines
    from waferfold.api.plan.files import load_plan
    from waferfold.api.plan.result import Plan
    from waferfold.api.plan.run import plan
    from waferfold.api.simulate import Simulation, simulate
    from waferfold.api.sweep.files import load_sweep
    from waferfold.api.sweep.result import Sweep
    from waferfold.api.sweep.run import sweep
    from waferfold.api.train.result import Scaling
    from waferfold.api.train.run import train
    from waferfold.api.train.step import Training
    from waferfold.api.validate import Validation, validate
    from waferfold.autogen.trees.tree import Tree
    from waferfold.paper_figures.building import Figures, figures
    from waferfold.perfmodel import symbols
    from waferfold.perfmodel.cluster.models.files import load_model
    from waferfold.perfmodel.cluster.models.shape import ModelShape
    from waferfold.perfmodel.cost_model import CostModel
    from waferfold.perfmodel.grid import Grid
    from waferfold.perfmodel.machine_files import load_machine
    from waferfold.perfmodel.patterns import Pattern
    from waferfold.perfmodel.wafer import Wafer
    from waferfold.support.errors import CheckError, InputError, NotApplicableError, WaferfoldError

    __version__: str

moved.install()

_HOMES = {
    "api.calibrate": ("Calibration", "calibrate"),
    "api.compare.run": ("compare",),
    "api.compare.result": ("AllreduceComparison", "TrainingComparison"),
    "api.crossover": ("Crossover", "crossover"),
    "api.formula.result": ("Formula",),
    "api.formula.run": ("formula",),
    "api.machines": ("machines",),
    "api.plan.run": ("plan",),
    "api.plan.result": ("Plan",),
    "api.plan.files": ("load_plan",),
    "api.simulate": ("Simulation", "simulate"),
    "api.check": ("Check", "check"),
    "api.sweep.files": ("load_sweep",),
    "api.sweep.run": ("sweep",),
    "api.sweep.result": ("Sweep",),
    "api.validate": ("Validation", "validate"),
    "api.train.run": ("train",),
    "api.train.result": ("Scaling",),
    "api.train.step": ("Training",),
    "perfmodel.cluster.models.files": ("load_model",),
    "perfmodel.cluster.models.shape": ("ModelShape",),
    "api.emit": ("Emission", "emit"),
    "autogen.trees.tree": ("Tree",),
    "paper_figures.building": ("Figures", "figures"),
    "perfmodel.cost_model": ("CostModel",),
    "perfmodel.grid": ("Grid",),
    "perfmodel.machine_files": ("load_machine",),
    "perfmodel.patterns": ("Pattern",),
    "perfmodel.wafer": ("Wafer",),
    "support.errors": ("CheckError", "InputError", "NotApplicableError", "WaferfoldError"),
}

__all__ = [
    "AllreduceComparison",
    "Calibration",
    "Check",
    "CheckError",
    "CostModel",
    "Crossover",
    "Emission",
    "Figures",
    "Formula",
    "Grid",
    "InputError",
    "ModelShape",
    "NotApplicableError",
    "Pattern",
    "Plan",
    "Scaling",
    "Simulation",
    "Sweep",
    "Training",
    "TrainingComparison",
    "Tree",
    "Validation",
    "Wafer",
    "WaferfoldError",
    "calibrate",
    "check",
    "compare",
    "crossover",
    "emit",
    "figures",
    "formula",
    "load_machine",
    "load_model",
    "load_plan",
    "load_sweep",
    "machines",
    "plan",
    "simulate",
    "sweep",
    "symbols",
    "train",
    "validate",
]


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("waferfold")
    if name == "symbols":
        return import_module("waferfold.perfmodel.symbols")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"waferfold.{home}"), name)
    raise AttributeError(f"module 'waferfold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
