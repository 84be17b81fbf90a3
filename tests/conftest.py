import json
import runpy
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from csl_host import Runtime

from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.algorithms.tree_reduce import TreeReduce
from waferfold.cli.main import main

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"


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
def run_example(tmp_path, monkeypatch):
    """Run the host script on the example's text. `spoil` may change memory after each launch."""

    def run(emitted, spoil=lambda buffers: None, force=False):
        emitted.save(tmp_path, force=force)
        arch = emitted.plan.machine.architecture
        sdk = SimpleNamespace(
            SdkRuntime=lambda *_, **__: Runtime(emitted.files, arch, spoil),
            MemcpyDataType=SimpleNamespace(MEMCPY_16BIT=16, MEMCPY_32BIT=32),
            MemcpyOrder=SimpleNamespace(ROW_MAJOR=0),
        )
        monkeypatch.setitem(sys.modules, "cerebras.sdk.runtime.sdkruntimepybind", sdk)
        monkeypatch.setattr(sys, "argv", ["run.py"])
        runpy.run_path(str(tmp_path / "run.py"), run_name="__main__")

    return run
