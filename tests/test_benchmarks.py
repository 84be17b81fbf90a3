"""The benchmarks keep up with the code that they time. Nothing is timed here."""

from importlib import import_module

import bench_searches as bench
import pytest
from conftest import ROOT

from waferfold import Grid

SCRIPTS = sorted((ROOT / "benchmarks").glob("bench_*.py"))


@pytest.mark.parametrize("name", [script.stem for script in SCRIPTS])
def test_each_benchmark_loads(name):
    assert callable(import_module(name).main)


def test_the_searches_are_timed_against_recurrences_that_agree_with_them():
    # py_func: these sizes take less time than compiling would.
    scan, table = bench.full_scan.py_func, bench.full_table.py_func
    assert bench.agrees(bench.exact, scan, Grid(9, 7))
    assert bench.agrees(bench.autogen, table, Grid(12))
    assert not bench.agrees(bench.exact, lambda w, h: scan(w, h) + 1, Grid(9, 7))
