"""What was released keeps working: the public interface, and the files that users have stored."""

import json
import tomllib
from importlib import import_module

import pytest
from conftest import FIXTURES
from interface import RECORD, facts

import waferfold as wf

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def stored(pattern):
    return pytest.mark.parametrize("path", sorted(FIXTURES.glob(pattern)), ids=lambda p: p.name)


def missing(wanted, found):
    return [(key, item) for key in wanted for item in wanted[key] if item not in found.get(key, [])]


def holds(now, then):
    """A later format may add keys, and may lose none."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    return now == then


def test_the_public_interface_is_the_recorded_one():
    recorded, now = json.loads(RECORD.read_text()), facts()
    assert not missing(recorded, now), "released programs may rely on these"
    assert not missing(now, recorded), "if these are meant to be public, run tests/interface.py"


@stored("plan-*.json")
def test_a_stored_plan_opens_whole_and_runs(path):
    saved, plan = json.loads(path.read_text()), wf.load_plan(path)
    # A later version may have more rivals to list.
    own = {key: value for key, value in saved.items() if key not in ("alternatives", "left_out")}
    assert holds(plan.to_dict(), own)
    assert wf.simulate(plan).correct


@stored("machine-*.toml")
def test_a_stored_machine_opens_whole(path):
    saved = tomllib.loads(path.read_text())
    saved.pop("base", None)
    assert holds(wf.load_machine(path).to_dict(), saved)


@stored("sweep-*.csv")
def test_a_stored_sweep_opens_whole_and_resumes(path, tmp_path):
    assert wf.load_sweep(path).to_csv() == path.read_text()
    (copy := tmp_path / "rows.csv").write_text(path.read_text())
    machine = FIXTURES / "machine-format-1-wafer.toml"
    options = {"algorithm": "best,split", "machine": machine, "op": "max", "simulate": True}
    assert wf.sweep("allreduce", "4,3x3", 9, out=copy, **options).resumed == 4


RELEASED_HOMES = {
    "api.calibrating": "Calibration calibrate",
    "api.checking": "Check check",
    "api.cluster_result": "ClusterTraining",
    "api.comparing": "compare",
    "api.comparisons": "AllreduceComparison AllreduceRow TrainingComparison TrainingRow",
    "api.crossovers": "Crossover crossover",
    "api.emitting": "Emission emit",
    "api.formulas": "Formula",
    "api.formulating": "formula",
    "api.listing": "machines",
    "api.plan_files": "load_plan",
    "api.planning": "plan",
    "api.plans": "Plan",
    "api.simulation": "Simulation simulate",
    "api.streaming_result": "StreamingTraining",
    "api.sweep_files": "load_sweep",
    "api.sweeping": "sweep",
    "api.sweeps": "Sweep SweepRow",
    "api.training": "train",
    "api.training_results": "Scaling Training",
    "api.validating": "Validation validate",
    "autogen.choice": "Alternative",
    "autogen.tree": "Tree",
    "paper_figures.building": "Figures figures",
    "perfmodel.cluster.model_files": "load_model",
    "perfmodel.cluster.shape": "ModelShape",
    "perfmodel.cost_model": "CostModel FiveTerms",
    "perfmodel.grid": "Grid",
    "perfmodel.machine_files": "load_machine",
    "perfmodel.patterns": "Pattern",
    "perfmodel.wafer": "Wafer",
    "support.errors": "CheckError InputError NotApplicableError WaferfoldError",
}


@pytest.mark.parametrize("home", RELEASED_HOMES)
def test_a_public_name_imports_from_the_module_that_released_it(home):
    module = import_module(f"waferfold.{home}")
    for name in RELEASED_HOMES[home].split():
        found = getattr(module, name)
        assert found is getattr(import_module(found.__module__), name)
        assert name not in wf.__all__ or found is getattr(wf, name)
