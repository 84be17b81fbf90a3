"""A kernel's emitted text, run in the interpreter with random delays and no barrier, and timed."""

import re
import tomllib

import numpy as np
import pytest
from conftest import ROOT
from csl.host import Runtime
from csl.syntax import CslError
from csl.values import from_bits, to_bits
from kernel_cases import EXAMPLE_NAMES, LEFT, NORM, STEP, UP, random_kernels, small_example

import waferfold as wf
from waferfold.api.kernel.simulation import simulate_kernel


def slow_from(first, stop):
    return [*range(first), *(pytest.param(n, marks=pytest.mark.slow) for n in range(first, stop))]


@pytest.mark.parametrize("name", EXAMPLE_NAMES)
def test_an_example_runs_its_order_three_times_in_the_printed_time(name, run_kernel):
    kernel = wf.kernel(small_example(name), simulate=True)
    assert kernel.simulation.correct
    assert len(run_kernel(kernel, seed=len(name)).launches) == 3
    cycles = max(cycles for _, cycles in run_kernel(kernel, timed=True).launches)
    assert 0.45 * kernel.cycles <= cycles <= 1.05 * kernel.cycles


@pytest.mark.parametrize("seed", slow_from(3, 30))
def test_seeded_kernels_simulate_right_and_so_does_their_text(seed, run_kernel):
    kernels = list(random_kernels(seed, 4))
    assert kernels
    for keys, kernel in kernels:
        run = simulate_kernel(kernel._compiled)
        assert run.correct, keys
        assert abs(run.cycles - kernel.cycles) <= max(0.03 * run.cycles, 5), keys
        run_kernel(kernel, seed=seed)


@pytest.mark.parametrize("machine", ["wse2", "wse3"])
def test_the_text_takes_only_the_ids_that_the_report_gives(machine, run_kernel):
    reserve = {"colors": [0, 2, 19], "queues": [3], "task_ids": [20, 5], "dsr_ids": "1-2"}
    kernel = wf.kernel(STEP | {"machine": machine, "reserve": reserve})
    runtime, taken = run_kernel(kernel), kernel.resources
    pes = runtime.pes.values()
    assert {color for _, _, color in runtime.fabric.switches} == set(taken["colors"])
    for side in ("input", "output"):
        assert {queue for pe in pes for queue in pe.queues[side]} == set(taken[f"{side}_queues"])
    assert {number for pe in pes for _, number in pe.tasks} == set(taken["task_ids"])
    assert {number for pe in pes for _, number in pe.dsrs} <= set(taken["dsr_ids"])
    for key, ids in {**reserve, "dsr_ids": [1, 2]}.items():
        assert not set(ids) & set(taken[key])
    if machine == "wse2":  # a colour's data task has the colour's number
        assert not {5, 20} & set(taken["colors"])
        assert 19 not in taken["task_ids"]
    assert max(pe.meter.bytes for pe in pes) <= taken["code_bytes"] + 4000


def test_calls_that_run_at_once_cannot_share_a_task(run_kernel):
    def edit(files):
        return files | {"calls_pe.csl": files["calls_pe.csl"].replace("&wf_1_next", "&wf_0_next")}

    with pytest.raises(CslError):
        run_kernel(STEP, edit=edit)


def test_the_host_script_notices_a_call_that_is_left_out(run_kernel):
    def edit(files):
        return files | {"kernel.csl": re.sub(r"calls\.up\(.*", "", files["kernel.csl"])}

    with pytest.raises(AssertionError, match="up_output_1"):
        run_kernel(STEP, edit=edit)


def test_an_order_whose_arrays_do_not_all_fit_is_run_in_legs(run_kernel):
    machine = wf.load_machine("wse3", memory_bytes=8192 + 1200)
    calls = {"a": {"collective": "allreduce", "length": 90}, "b": LEFT | {"length": 60}}
    kernel = wf.kernel({"grid": 3, "machine": machine, "order": [*"abab"], "calls": calls})
    assert len(run_kernel(kernel).launches) == 3 * 2


@pytest.mark.parametrize(
    "name", ["while", "buffer", "x-sum", "SUM", "norm_with", "wf_norm", "f32", "async"]
)
def test_any_name_gives_a_function_of_its_own(name, run_kernel):
    kernel = wf.kernel({"grid": "3x2", "machine": "wse3", "calls": {"norm": NORM, name: UP}})
    defined = re.findall(
        r"^(?:inline )?(?:fn|const|var) (\w+)", kernel.files()["calls_pe.csl"], re.M
    )
    assert len(defined) == len(set(defined))
    assert kernel.calls[1].function in set(defined) - {name}
    run_kernel(kernel)


@pytest.mark.parametrize("machine", ["wse2", "wse3"])
def test_the_manual_s_summa_multiplies(machine):
    page, side, tile = (ROOT / "docs" / "guides" / "kernels.md").read_text(), 4, 3
    page = page.replace("= 64;", f"= {side};").replace("= 14;", f"= {tile};")
    shown = dict(re.findall(r"`(\w+\.\w+)`:\n\n```\w+\n(.*?)```", page, re.S))
    keys = tomllib.loads(shown.pop("summa.toml").replace("196", str(tile**2)))
    kernel = wf.kernel(keys | {"grid": (side, side)}, machine=machine, name="summa")
    runtime, where = (
        Runtime(kernel.files(module_only=True) | shown, machine),
        (0, 0, side, side, tile**2),
    )

    def tiles(matrix):
        return matrix.reshape(side, tile, side, tile).swapaxes(1, 2).ravel()

    a, b = np.random.default_rng(0).integers(-9, 9, (2, side * tile, side * tile))
    for name, matrix in (("a", a), ("b", b)):
        runtime.memcpy_h2d(name, to_bits(tiles(matrix), "f32"), *where, data_type=32)
    runtime.launch("summa")
    runtime.memcpy_d2h(c := np.zeros(a.size, np.uint32), "c", *where, data_type=32)
    assert np.array_equal(from_bits(c, "f32"), tiles(a @ b))
