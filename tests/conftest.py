import gc
import json
import runpy
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest
from csl.host import Runtime, install

import waferfold as wf
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.tree_reduce import TreeReduce
from waferfold.cli.main import main

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"

gc.set_threshold(500_000)  # as the command does


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test's many seeds, `make test` runs the first eighth and `make test-slow` the rest."""
    by_test = defaultdict(list)
    for item in items:
        if "seed" in getattr(getattr(item, "callspec", None), "params", ()):
            by_test[item.function].append(item)
    for cases in by_test.values():
        seeds = list(dict.fromkeys(case.callspec.params["seed"] for case in cases))
        for case in cases:
            if seeds.index(case.callspec.params["seed"]) >= max(len(seeds) // 8, 4):
                case.add_marker(pytest.mark.slow)


def reduce_cycles(tree, costs, words):
    """As a plan with this tree would time it."""
    return Recipe(tree.grid, tree.grid.point(tree.root), (TreeReduce(tree),)).cycles(costs, words)


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, *words):
        """Bad input: exit 2, no result, and one line that holds all of `words`."""
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self
        assert all(word in self.err for word in words), self.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder: `cli("plan reduce --grid", "64 x 64", ...)`."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        status = main([*line.split(), *map(str, more)])
        return Run(status, *capsys.readouterr())

    return run


@pytest.fixture
def run_kernel(tmp_path, monkeypatch):
    """Run a kernel's host script on its example's text, and return the runtime.

    Unless it is `timed`, PEs and routers stall at random. `edit` may change the files first.
    """

    def run(kernel, timed=False, seed=0, edit=dict):
        kernel = kernel if isinstance(kernel, wf.Kernel) else wf.kernel(kernel)
        files, machine = edit(kernel.files()), kernel.machine
        timing = (machine.hop_cycles, machine.ramp_cycles) if timed else None

        def at_rest(pes):
            pes[0].fabric.check_at_rest(pes)

        runtime = Runtime(files, machine.architecture, timing, at_rest, seed=seed)
        install(monkeypatch, lambda: runtime)
        monkeypatch.setattr(sys, "argv", ["run.py"])
        (tmp_path / "run.py").write_text(files["run.py"])
        runpy.run_path(str(tmp_path / "run.py"), run_name="__main__")
        return runtime

    return run


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    """Run the host script on the example's text. `spoil` may change memory after each launch."""

    def run(emitted, spoil=lambda buffers: None, force=False):
        emitted.save(tmp_path, force=force)
        machine = emitted.plan.machine

        def after_launch(pes):
            pes[0].fabric.check_at_rest(pes)
            held = (pe.exports.get("output") or pe.exports.get("buffer") for pe in pes)
            spoil([each.data.array for each in held if each])

        timing = machine.hop_cycles, machine.ramp_cycles
        runtime = Runtime(emitted.files, machine.architecture, timing, after_launch)
        install(monkeypatch, lambda: runtime)
        monkeypatch.setattr(sys, "argv", ["run.py"])
        runpy.run_path(str(tmp_path / "run.py"), run_name="__main__")
        return runtime

    return run
