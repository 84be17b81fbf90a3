"""Kernels: the file, what the calls share, their time, and the command."""

import json
from dataclasses import replace

import pytest
import write_moves
from conftest import FIXTURES, ROOT
from kernel_cases import EXAMPLE_NAMES, EXAMPLES, LEFT, NORM, STEP, UP, random_kernels

import waferfold as wf
from waferfold.api.kernel.simulation import simulate_kernel
from waferfold.autogen.kernel.timeline import modelled_timeline

FILE = FIXTURES / "kernel-format-1.toml"
SHIFT = {"collective": "shift", "offset": 1, "length": 200}


def kernel_of(order=None, grid=12, machine="wse3", reserve=(), **calls):
    keys = {"grid": grid, "machine": machine, "reserve": dict(reserve), "calls": calls}
    return wf.kernel(keys | ({"order": order} if order else {}), simulate=True)


def sum_of_bests(kernel):
    best = {call.name: call.best_cycles for call in kernel.calls}
    return sum(best[name] for stage in kernel.order for name in stage)


@pytest.mark.parametrize("machine", ["wse2", "wse3", "wse2-ideal"])
@pytest.mark.parametrize(
    "call",
    [
        {"collective": "allreduce", "length": 300},
        {"collective": "reduce", "length": 40, "op": "min", "block": "4x2"},
        {"collective": "allreduce", "length": 5, "op": "argmax"},
        {"collective": "broadcast", "length": 70, "root": "any", "axis": "x"},
        {"collective": "all-to-all", "length": 60},
        {"collective": "halo", "length": [2, 50]},
    ],
    ids=lambda call: call["collective"],
)
def test_one_call_takes_the_time_of_its_plan(call, machine):
    kernel, plan = (
        kernel_of(grid="6x5", machine=machine, a=call),
        wf.plan(grid="6x5", machine=machine, **call),
    )
    assert kernel.cycles == kernel.calls[0].cycles == kernel.calls[0].best_cycles == plan.cycles
    assert kernel.simulation.correct
    assert kernel.simulation.cycles == pytest.approx(wf.simulate(plan).cycles, rel=0.02)


def test_a_call_starts_on_each_pe_when_the_one_before_ends_there():
    flood = {"collective": "broadcast", "length": 10}
    along = kernel_of(grid=100, a=flood, b=flood)
    assert along.cycles == along.calls[0].cycles + 10 + along.machine.launch_cycles
    back = kernel_of(grid=100, a=flood, b=flood | {"root": 99})
    assert back.cycles == sum_of_bests(back)
    assert (along.simulation.cycles, back.simulation.cycles) == (along.cycles, back.cycles)


def test_calls_that_run_at_once_are_timed_on_what_they_share():
    def at_once(first, second):
        moves = ({"collective": "exchange", "length": 1000, "moves": [m]} for m in (first, second))
        return kernel_of([["a", "b"]], **dict(zip("ab", moves, strict=True)))

    apart, on_a_link = at_once((0, 0, 4, 0), (5, 0, 9, 0)), at_once((0, 0, 6, 0), (3, 0, 9, 0))
    assert apart.cycles < 1200 < 2000 < on_a_link.cycles < 2200
    assert all(call.cycles > 1.8 * call.best_cycles for call in on_a_link.calls)
    compiled = on_a_link._compiled
    modelled = modelled_timeline(compiled.outline, compiled.variants).cycles
    assert modelled == pytest.approx(on_a_link.simulation.cycles, rel=0.05)


def test_calls_in_turn_share_routes_and_ids_and_calls_at_once_do_not():
    alone, in_turn = kernel_of(a=SHIFT), kernel_of(a=SHIFT, b=SHIFT | {"length": 7})
    at_once = kernel_of([["a", "b"]], a=SHIFT, b=SHIFT)
    for key in ("colors", "queues", "task_ids", "dsr_ids"):
        assert in_turn.resources[key] == alone.resources[key]
        assert len(at_once.resources[key]) == 2 * len(alone.resources[key])


def test_kin_take_one_tree_where_their_own_do_not_fit():
    calls = {f"n{n}": {"collective": "allreduce", "length": n} for n in (1, 30, 200, 900)}
    kernel = kernel_of(grid=48, reserve={"queues": "2-4", "colors": "0-15"}, **calls)
    assert set(kernel.resources["queues"]) <= {5, 6, 7}
    assert kernel.simulation.correct
    assert (
        sum_of_bests(kernel)
        < sum(call.cycles for call in kernel.calls)
        < 1.5 * sum_of_bests(kernel)
    )


@pytest.mark.parametrize(
    ("axes", "reserve"), [("xy", {}), ("x", {"dsr_ids": "2-7"}), ("x", {"task_ids": "8-19"})]
)
def test_a_call_does_without_a_fifo_or_a_second_thread_at_little_cost(axes, reserve):
    calls = {axis: {"collective": "allreduce", "length": 2000, "axis": axis} for axis in axes}
    kernel = kernel_of(grid="8x8", reserve=reserve, **calls)
    assert sum_of_bests(kernel) < kernel.cycles < 1.1 * sum_of_bests(kernel)
    assert kernel.simulation.correct


def test_calls_whose_rectangles_do_not_meet_take_no_more_ids_than_one(run_kernel):
    rows = {f"row{y}": SHIFT | {"length": 8, "grid": "4x1", "origin": [0, y]} for y in range(5)}
    kernel, one = kernel_of([list(rows), "row0"], "4x6", **rows), kernel_of(grid=4, a=SHIFT)
    for key in ("colors", "queues", "dsr_ids"):
        assert kernel.resources[key] == one.resources[key]
    assert kernel.simulation.correct
    run_kernel(kernel)
    assert max(cycles for _, cycles in run_kernel(kernel, timed=True).launches) <= kernel.cycles


def test_a_pe_outside_a_call_touches_none_of_its_buffers(run_kernel):
    call = {"collective": "allreduce", "length": 4, "op": "argmin", "grid": "2x2"}
    runtime = run_kernel(kernel_of(grid="3x2", a=call), timed=True)
    assert 10 * runtime.pes[2, 0].meter.cycles < runtime.pes[1, 0].meter.cycles


@pytest.mark.parametrize("collective", ["scatter", "all-to-all"])
def test_with_no_filter_left_a_call_takes_static_routes(collective):
    kernel = kernel_of(grid=8, reserve={"filters": 6}, a={"collective": collective, "length": 64})
    assert (kernel.resources["filters"], kernel.simulation.correct) == (0, True)


def test_a_refusal_names_the_least_that_would_do():
    call = {"collective": "allreduce", "length": 4}
    with pytest.raises(wf.NotApplicableError, match="need 3 colours, and 2 are free"):
        kernel_of(grid="4x4", reserve={"colors": "2-23"}, a=call)
    assert len(kernel_of(grid="4x4", reserve={"colors": "3-23"}, a=call).resources["colors"]) == 3


def test_the_simulation_notices_calls_that_share_a_colour_wrongly():
    compiled = kernel_of([["a", "b"]], a=SHIFT, b=SHIFT)._compiled
    shares = replace(compiled.shares, colors=[compiled.shares.colors[0]] * 2)
    try:
        is_right = simulate_kernel(replace(compiled, shares=shares)).correct
    except wf.CheckError:
        is_right = False
    assert not is_right


@pytest.mark.slow
def test_the_model_that_times_large_kernels_is_near_the_simulator():
    errors = []
    for _, kernel in random_kernels(100, 80, largest=12):
        compiled = kernel._compiled
        modelled = modelled_timeline(compiled.outline, compiled.variants).cycles
        errors.append(abs(modelled / simulate_kernel(compiled).cycles - 1))
    assert len(errors) > 40
    assert sorted(errors)[len(errors) // 2] < 0.02
    assert max(errors) < 0.25


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"reserve": {"queues": "2-6"}}, r"need \d input queues at PE \(\d, \d\), and 1 is free"),
        ({"reserve": {"colors": "0-17"}}, r"need \d colours, and 2 are free"),
        ({"reserve": {"task_ids": "8-19"}}, r"need \d task ids, and 1 is free"),
        ({"reserve": {"dsr_ids": "2-7"}}, r"need \d DSR ids, and 1 is free"),
        (
            {"calls": {"norm": NORM, "left": LEFT | {"length": 3000}, "up": UP | {"length": 3000}}},
            r"need 48,000 bytes of a PE's memory, and 40,960 are free",
        ),
    ],
)
def test_one_message_says_what_ran_out_and_which_calls_want_it(keys, message):
    with pytest.raises(wf.NotApplicableError, match=message + r".*left \([\d,]+\), up \("):
        wf.kernel(STEP | keys)


def with_norm(**keys):
    return STEP | {"calls": STEP["calls"] | {"norm": NORM | keys}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (STEP | {"format": 2, "later": 1}, "format is 2, and this waferfold reads up to 1"),
        ({"calls": STEP["calls"]}, "'grid' is missing"),
        ({"grid": 4}, "needs a table for each call"),
        (STEP | {"ordr": []}, "Did you mean 'order'"),
        (STEP | {"order": "norm"}, "order must be a list"),
        (STEP | {"order": ["norm", "lft", "up"]}, "order: unknown call 'lft'. Did you mean 'left'"),
        (STEP | {"order": ["norm", ["left", ["up"]]]}, "each item is a call's name"),
        (STEP | {"order": ["norm", ["up", "up"]]}, "up cannot run at once with itself"),
        (STEP | {"order": ["norm", "up"]}, "order leaves out left"),
        (STEP | {"order": ["norm"] * 2049}, "past the limit of 2,048"),
        (STEP | {"calls": {f"c{n}": NORM for n in range(65)}}, "past the limit of 64"),
        (STEP | {"calls": {"a b": NORM}}, "a call's name"),
        (STEP | {"calls": {"norm": NORM, "Norm": NORM}}, "too much alike"),
        (STEP | {"reserve": {"colors": [-1]}}, "reserve: colors must list ids"),
        (STEP | {"reserve": [0]}, "reserve: it must be a table"),
        (with_norm(lenght=3), "calls.norm: unknown key 'lenght'. Did you mean 'length'"),
        (with_norm(queues=[2]), r"calls.norm: a call takes no queues.*\[reserve\]"),
        (with_norm(origin=[4, 0], grid="3x3"), "calls.norm: .* runs off the kernel's 6x4"),
        (with_norm(routing="counted"), "calls.norm: counted routes"),
        (with_norm(dtype="i32"), "calls.norm: it cannot be emitted: the SDK has no vector"),
        (with_norm(algorithm="ring"), "calls.norm: ring does not apply"),
        (with_norm(algorithm=float("nan")), "calls.norm: unknown algorithm"),
        (with_norm(length=None), "calls.norm: .* such as length 256"),
        (with_norm(tree="t.json"), "a file cannot give a tree"),
        (with_norm(routing=""), "unknown routing"),
        (
            {"grid": 4, "calls": {"a": NORM | {"dtype": "f16"}, "b": SHIFT | {"dtype": "bf16"}}},
            "a is of f16 and b of bf16",
        ),
        (7, "a kernel is the path of a TOML file, or a dict"),
    ],
)
def test_bad_input_gets_one_message(keys, message):
    with pytest.raises(wf.InputError, match=message):
        wf.kernel(keys)


def test_a_file_as_users_type_it_gives_the_same_kernel(tmp_path):
    text = FILE.read_text().replace("grid =", "Grid =").replace("colors", "Colours")
    text = text.replace("[calls.", "[Calls.").replace('"left"', '"LEFT"').replace("axis", "Axis")
    (tmp_path / FILE.name).write_text(text.replace("\n", "\r\n"), encoding="utf-8-sig")
    (tmp_path / "kernel-format-1-moves.csv").write_text(
        "From X;From Y;To X;To Y\n0;0;3;2\n3;2;0;0\n"
    )
    assert wf.kernel(tmp_path / FILE.name).to_dict() == wf.kernel(FILE).to_dict()


def test_a_stored_kernel_opens_whole():
    kernel = wf.kernel(FILE, simulate=True)
    assert kernel.order == [["norm"], ["left", "up"], ["swap"], ["norm"]]
    assert (str(kernel.grid), kernel.machine.name, kernel.simulation.correct) == (
        "6x4",
        "wse3",
        True,
    )
    assert [(str(call.plan.grid), call.origin) for call in kernel.calls][-1] == ("4x3", (2, 1))
    assert kernel.calls[0].plan.request.lengths == (1, 8)
    kept = {"colors": {0, 1}, "queues": {2}, "task_ids": {20}, "dsr_ids": {1}}
    assert all(ids <= set(kernel.resources["left"][key]) for key, ids in kept.items())


def test_the_command_reports_simulates_draws_and_writes(cli, tmp_path):
    run = cli(
        "kernel", FILE, *["--simulate", "--out", "code", "--timeline", "t.png", "--name", "step"]
    )
    assert run.status == 0
    for text in ("best alone", "left for you", "equal to NumPy's", "4x3 PEs at (2, 1)"):
        assert text in " ".join(run.out.split())
    calls = [f"step_{name}_pe.csl" for name in ("norm", "left", "up", "swap")]
    module = {"step_layout.csl", "step_pe.csl", *calls}
    example = {"README.md", "kernel.csl", "layout.csl", "run.py", "timeline.svg"}
    assert {path.name for path in (tmp_path / "code").iterdir()} == module | example
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")
    found = json.loads(cli("kernel", FILE, *["--simulate", "--format", "json"]).out)
    assert found["simulation"] == {
        "correct": True,
        "cycles": pytest.approx(found["cycles"], rel=0.02),
    }
    assert all(call["cycles"] >= call["best_cycles"] for call in found["calls"])
    assert cli("kernel", FILE, *["--out", "own", "--module-only", "--name", "step"]).status == 0
    assert {path.name for path in (tmp_path / "own").iterdir()} == module


def test_an_edited_file_is_not_replaced(tmp_path):
    kernel = wf.kernel(STEP, out=tmp_path)
    kernel.save(tmp_path)
    (tmp_path / "kernel.csl").write_text("mine")
    with pytest.raises(wf.InputError, match=r"holds kernel\.csl"):
        kernel.save(tmp_path)
    kernel.save(tmp_path, module_only=True)
    assert (tmp_path / "kernel.csl").read_text() == "mine"


def test_the_vendor_has_a_time_only_for_its_own_calls():
    calls = {"a": {"collective": "broadcast", "root": "any", "length": 196}, "b": SHIFT}
    rivals = wf.plan(grid=12, machine="wse3", **calls["a"]).alternatives
    vendor = next(each.cycles for each in rivals if each.algorithm == "vendor")
    assert [call.vendor_cycles for call in kernel_of(**calls).calls] == [vendor, None]


@pytest.mark.parametrize(("side", "tile"), [(64, (64, 32)), (4, (8, 4)), (23, (100, 7))])
@pytest.mark.parametrize("machine", ["wse2", "wse3"])
def test_the_sdk_s_gemv_takes_four_queues(side, tile, machine):
    rows, columns, last = side * tile[0], side * tile[1], side - 1
    kernel = kernel_of(
        grid=(side, side),
        machine=machine,
        x={"collective": "scatter", "grid": (side, 1), "length": columns},
        b={"collective": "scatter", "grid": (1, side), "length": rows},
        copy={"collective": "broadcast", "axis": "y", "length": tile[1]},
        total={"collective": "reduce", "axis": "x", "root": last, "length": tile[0]},
        y={"collective": "gather", "origin": (last, 0), "root": last, "length": rows},
    )
    assert len(kernel.resources["queues"]) <= 4
    assert kernel.cycles <= 1.15 * sum_of_bests(kernel)
    assert kernel.simulation.correct


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["wse2", "wse3"])
def test_ten_allreduces_of_a_decoder_take_little_more_than_their_bests(machine):
    kernel = wf.kernel(EXAMPLES / "decode.toml", machine=machine)
    assert kernel.cycles <= 1.1 * sum_of_bests(kernel)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLE_NAMES)
def test_an_example_fits_its_chip_and_takes_what_the_manual_says(name):
    kernel = wf.kernel(EXAMPLES / f"{name}.toml")
    assert "kernel.csl" in kernel.files()
    page = (ROOT / "docs" / "guides" / "kernels.md").read_text()
    row = next(line for line in page.splitlines() if line.startswith(f"| `{name}`"))
    cells = [cell.strip() for cell in row.split("|")[2:-1]]
    assert cells == table_row(kernel)


def table_row(kernel):
    calls = {call.name: call for call in kernel.calls}

    def total(key):
        times = [[getattr(calls[name], key) for name in stage] for stage in kernel.order]
        return "-" if any(None in each for each in times) else f"{sum(map(max, times)):,}"

    cycles = f"{kernel.cycles:,}" + " (s)" * (kernel.basis == "simulated")
    facts = f"{kernel.grid} `{kernel.machine.name}`", str(len(kernel.resources["queues"]))
    return [*facts, cycles, total("best_cycles"), total("vendor_cycles")]


def test_the_examples_moves_are_those_that_their_script_writes():
    for name, moves in write_moves.move_lists(64).items():
        assert (EXAMPLES / "moves" / name).read_text() == write_moves.as_csv(moves)
