"""Kernels in a fresh process: when they load numba, and how they get by without its cache."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses ulimit")

KERNEL = """
import numpy as np
from waferfold.support.jit import kernel

@kernel
def share(calls, among):
    calls += 1
    return 84 // among

calls = np.zeros(1, int)
"""
CALL = "print(share.compiled(calls, 2), calls[0], sum(share._jitted.stats.cache_hits.values()))"
COMPILED, LOADED = (0, "42 1 0\n", ""), (0, "42 1 1\n", "")


@pytest.fixture
def python(tmp_path):
    """Run a script, after some words for the shell, with a cache of its own."""

    def run(script, before=""):
        if not (file := tmp_path / "k.py").exists():  # rewriting it would outdate the cache
            file.write_text(script)
        # Under `ulimit -f`, some Pythons would leave truncated bytecode in the checkout.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": str(tmp_path / "c")}
        line = ["bash", "-c", f"{before} {sys.executable} k.py"]
        done = subprocess.run(line, cwd=tmp_path, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.slow
@pytest.mark.parametrize("damaged", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_done_without_and_then_mended(damaged, python, tmp_path):
    assert python(KERNEL + CALL) == COMPILED
    (file,) = tmp_path.rglob(damaged)
    file.write_bytes(file.read_bytes()[:40])
    assert [python(KERNEL + CALL) for _ in range(3)] == [COMPILED, COMPILED, LOADED]


def test_a_cache_that_cannot_be_written_is_done_without(python, tmp_path):
    assert python(KERNEL + CALL, "ulimit -f 2;") == COMPILED
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_kernel_runs_with_no_folder_for_a_cache(python, tmp_path):
    (tmp_path / "__pycache__").touch()  # a file in the way stops even root
    blocked = "NUMBA_CACHE_DIR=k.py XDG_CACHE_HOME=k.py"
    assert python(KERNEL + CALL, blocked) == COMPILED
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_kernel_that_raises_is_not_run_again(python):
    status, out, said = python(KERNEL + "try: share.compiled(calls, 0)\nfinally: print(calls[0])")
    assert (status, out) == (1, "1\n") and "ZeroDivisionError" in said


@pytest.mark.parametrize("loaded", ["numpy", "numba"])
def test_a_ulimit_too_tight_for_the_compiler_is_an_error_and_not_a_crash(loaded, python):
    cap = f"""
import resource, psutil, {loaded}
resource.setrlimit(resource.RLIMIT_AS, [psutil.Process().memory_info().vms + 60_000_000] * 2)
"""
    status, _, said = python(cap + KERNEL + CALL)
    assert status == 1 and "in require_room" in said and said.endswith("MemoryError\n")


def test_a_small_simulation_does_not_load_numba(python):
    script = """
import sys, waferfold as wf
print(wf.simulate(wf.plan("allreduce", "8x8", 64)).correct, "numba" in sys.modules)
"""
    assert python(script) == (0, "True False\n", "")
