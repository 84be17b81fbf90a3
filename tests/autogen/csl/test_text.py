"""The emitted module, run from its text alone, with random delays and no barrier between runs."""

import re
from collections import Counter

import pytest
from csl.cases import MACHINES, emitted_case, is_right, read
from csl.fabric import Fabric
from csl.kernel import layout_of, run_modules
from csl.syntax import CslError
from own_algorithms import through_scratch_and_fifo

import waferfold as wf
from waferfold.autogen.ir.steps import ADDS, DRAINS, FILLS, RECEIVES, SENDS

pytestmark = pytest.mark.filterwarnings("ignore:this budget")


def ids_in(kernel):
    return {
        "colors": sorted({color for _, _, color in kernel.fabric.switches}),
        "input_queues": sorted({queue for pe in kernel.pes for queue in pe.queues["input"]}),
        "output_queues": sorted({queue for pe in kernel.pes for queue in pe.queues["output"]}),
        "task_ids": sorted({task for pe in kernel.pes for _, task in pe.tasks}),
        "dsr_ids": sorted({number for pe in kernel.pes for _, number in pe.dsrs}),
    }


def steps_in(kernel, plan, origin):
    """The operations on data, as a count of each PE, action and number of words."""
    found = Counter()
    for pe in kernel.pes:
        for op in pe.operations:
            if not op.is_command:
                action = sum(SENDS if side == "output" else RECEIVES for side, _ in op.queues)
                index = plan.grid.index((pe.place[0] - origin[0], pe.place[1] - origin[1]))
                found[index, action | ADDS * bool(op.function), -(-op.length // op.width)] += 1
    return found


@pytest.mark.parametrize("seed", range(112))
def test_the_text_is_the_plan_and_is_right_three_times_running(seed):
    (emitted, plan), origin = emitted_case(seed), (seed % 3, seed % 2)
    kernel, budget = read(emitted, origin, runs=3, seed=seed), plan.request.budget
    assert is_right(kernel, plan, origin)
    planned = plan.schedule().steps[["pe", "action", "words"]].tolist()
    planned = [(pe, action & ~(FILLS | DRAINS), words) for pe, action, words in planned]
    assert steps_in(kernel, plan, origin) == Counter(planned * 3)

    used, takes, switches = ids_in(kernel), plan.resources, kernel.fabric.switches
    assert used == {key: sorted(emitted.resources[key]) for key in used}
    assert takes.queue_ids == len({*used["input_queues"], *used["output_queues"]})
    assert bool(emitted.risks) == (plan.machine.name == "wse2" and bool(kernel.fabric.commands))
    counts = [len(used[key]) for key in ("colors", "input_queues", "output_queues")]
    assert counts == [takes.colors, takes.input_queues, takes.output_queues]
    assert max(len(switch.routes) for switch in switches.values()) == takes.switch_positions
    assert set(used["colors"]) <= set(budget.colors)
    assert {*used["input_queues"], *used["output_queues"]} <= set(budget.queues)
    assert all(plan.grid.holds((x - origin[0], y - origin[1])) for x, y, _ in switches)
    if plan.machine.architecture == "wse2":
        assert not set(used["task_ids"]) & set(used["colors"])


@pytest.mark.parametrize("seed", range(200, 240))
@pytest.mark.parametrize("squeezed", ["tables.FEW_SCRIPTS", "loops.CODE_BYTES_IN_RESERVE"])
def test_the_text_is_right_in_the_forms_that_large_plans_take(seed, squeezed, monkeypatch):
    """PEs work out their own slices if they have many scripts, and loop if they have many steps."""
    monkeypatch.setattr(f"waferfold.autogen.csl.{squeezed}", 0)
    emitted, plan = emitted_case(seed)
    assert is_right(read(emitted, runs=3, seed=seed), plan)


def halving(s):
    for distance in (1, 2, 4, 8):
        s.send_each(s.pes[distance :: 2 * distance], s.pes[: -distance : 2 * distance], add=True)
    s.send(0, s.pes)


def there_and_back(s):
    s.chain(s.pes, add=True)
    s.chain(reversed(s.pes))


def swapping(s):
    theirs = s.scratch()
    for bit in (1, 2):
        s.send_each(s.pes, [pe ^ bit for pe in s.pes], to=theirs)
        for pe in s.pes:
            s.copy(pe, theirs, s.input, add=True)


@pytest.mark.slow
@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize(
    ("collective", "grid", "length", "options"),
    [
        ("reduce", "5x4", 64, {"algorithm": "split"}),
        ("allreduce", "4x6", 300, {"algorithm": "split"}),
        ("allreduce", "6x5", 12, {"algorithm": "split", "root": (2, 2)}),
        ("scatter", "8x7", 61, {"algorithm": "star", "root": (1, 0)}),
        ("scatter", 40, 45, {"algorithm": "tree", "root": 17}),
        ("allreduce", "7x6", 3, {"algorithm": "tree", "queues": "2,3"}),
        ("allreduce", 13, 7, {"algorithm": halving}),
        ("allreduce", 6, 7, {"algorithm": there_and_back, "dtype": "f16"}),
        ("allreduce", 4, 6, {"algorithm": swapping, "dtype": "i16", "packed": True}),
        ("reduce", 5, 21, {"algorithm": through_scratch_and_fifo, "op": "min"}),
    ],
)
def test_splits_filters_and_algorithms_of_ones_own(collective, grid, length, options, machine):
    emitted = wf.emit(collective, grid, length, machine=machine, **options)
    assert is_right(read(emitted, (1, 2), runs=3), emitted.plan, (1, 2))
    assert wf.simulate(emitted.plan).correct


def test_a_machine_that_names_no_chip_gets_code_for_both():
    machine = wf.load_machine("wse1")
    emitted = wf.emit("allreduce", 9, 5, machine=machine, dtype="f16", packed=True)
    for arch in MACHINES:
        modules = {"allreduce": {"x0": 0, "y0": 0, "task_id": 8}}
        assert is_right(run_modules(emitted.files, arch, (9, 1), modules, 5, "f16"), emitted.plan)


def faulty(emitted, file, pattern, replacement):
    """Run the text with one fault. Returns why it failed, or nothing if it was right."""
    name = f"{emitted.plan.collective}_{file}.csl".replace("-", "_")
    text, count = re.subn(pattern, replacement, emitted.files[name])
    assert count
    try:
        kernel = read(emitted, runs=3, files={name: text})
    except CslError as error:
        return str(error)
    return "" if is_right(kernel, emitted.plan) else "a wrong result"


@pytest.mark.parametrize("machine", MACHINES)
class TestPlantedFaults:
    def test_a_missing_reset(self, machine):
        emitted = wf.emit("reduce", 12, 4, machine=machine, algorithm="tree")
        assert read(emitted).fabric.commands
        assert "deadlock" in faulty(
            emitted, "pe", r"command\(as_command\(0\), reset, WAKE\)", "@activate(params.task_id)"
        )

    def test_zeros_of_bool(self, machine):
        emitted = wf.emit("all-to-all", "4x4", 64, machine=machine)
        fault = r"const LENGTH", "var done = @zeros([2]bool);\nconst LENGTH"
        assert "@zeros takes only numbers" in faulty(emitted, "pe", *fault)

    def test_an_add_into_a_fifo_from_another_register(self, machine):
        emitted = wf.emit(
            "reduce-scatter", 8, 64, machine=machine, algorithm="streaming", dsr_id="2-4"
        )
        found = faulty(emitted, "pe", r"const fifo_src0 = .*", "const fifo_src0 = src0;")
        assert found == "on WSE-2, dest and src0 must have the same number" * (machine == "wse2")

    def test_a_task_that_has_a_colours_id(self, machine):
        emitted = wf.emit("reduce", 5, 4, machine=machine, colors="8-11")
        modules = {"reduce": {"x0": 0, "y0": 0, "task_id": emitted.resources["colors"][0]}}
        layout = emitted.files["reduce_layout.csl"]
        unchecked = {"reduce_layout.csl": layout.replace("!= c,", "!= c or true,")}
        if machine == "wse3":
            assert is_right(run_modules(emitted.files, machine, (5, 1), modules, 4), emitted.plan)
            return
        with pytest.raises(CslError, match="task_id must not be one of its colours, 8, 9"):
            run_modules(emitted.files, machine, (5, 1), modules, 4)
        with pytest.raises(CslError, match="colour 8 would start a task"):
            run_modules(emitted.files | unchecked, machine, (5, 1), modules, 4)

    def test_a_command_where_advance_switch_would_do(self, machine):
        emitted = wf.emit("reduce", 16, 4, machine=machine, algorithm="tree")
        by_descriptor = r"send\(to_and_advance(\(0, 4\), WAKE\);\s+next = )done;\s+}"
        by_command = r"""send(to\1advancing; }
            fn advancing() void { command(as_command(0), own, WAKE); next = done; }
            const opcode = control.opcode.SWITCH_ADV;
            var own_word = [1]u32{ control.encode_single_payload(opcode, true, {}, 0) };
            const own = @get_dsd(mem1d_dsd, .{ .base_address = &own_word, .extent = 1 });"""
        found = faulty(emitted, "pe", by_descriptor, by_command)
        assert found.endswith("use advance_switch") if machine == "wse2" else not found

    def test_a_fifth_position(self, machine):
        emitted = wf.emit("scatter", 16, 16, machine=machine, algorithm="tree")
        assert "no such field" in faulty(emitted, "layout", r"(\.pos3.*)", r"\1 .pos4 = 0x200,")

    @pytest.mark.parametrize("field", ["init_counter", "limit1", "max_counter"])
    def test_a_filter_off_by_one(self, machine, field):
        emitted = wf.emit("scatter", 8, 19, machine=machine, algorithm="star")
        assert read(emitted).fabric.words_filtered
        assert faulty(emitted, "layout", rf"(\.{field} = .*),", r"\1 + 1,")

    def test_a_shared_microthread(self, machine):
        emitted = wf.emit("allreduce", 4, 8, machine=machine, algorithm="ring")
        (given,) = emitted.resources["output_queues"]
        fault = r"@get_input_queue\(PROGRAMS\[.*?\]\)", f"@get_input_queue({given})"
        assert "microthread is shared" in faulty(emitted, "pe", *fault)

    def test_a_shared_dsr(self, machine):
        emitted = wf.emit("allreduce", 4, 8, machine=machine, algorithm="ring")
        assert "is in use" in faulty(emitted, "pe", r"params.send_dsr_id\)", "params.dsr_id)")
        taken = f"param dsr_id: u16 = {emitted.resources['dsr_ids'][1]}"
        assert "assertion" in faulty(emitted, "layout", r"param dsr_id: u16 = \d", taken)

    def test_any_one_number_of_the_routes(self, machine):
        emitted = wf.emit("allreduce", 6, 3, machine=machine, algorithm="tree")
        table = re.search(r"const CONFIGS = .*?\};", emitted.files["allreduce_layout.csl"], re.S)[0]
        for found in re.finditer(r"0x(?!000)(\w+)", table):
            changed = f"{table[: found.start()]}{int(found[1], 16) ^ 0x200}{table[found.end() :]}"
            assert faulty(emitted, "layout", re.escape(table), changed)


@pytest.mark.parametrize("machine", MACHINES)
def test_two_modules_with_their_own_budgets_live_in_one_kernel(machine):
    rows = wf.emit(
        "allreduce", (7, 5), 6, machine=machine, axis="x", name="rows", colors="0-3", queues="2,3,6"
    )
    block = wf.emit(
        "reduce", (4, 4), 6, machine=machine, name="block", colors="4-7", queues="4,5,7"
    )
    modules = {"rows": {"x0": 0, "y0": 0, "task_id": 8}, "block": {"x0": 2, "y0": 1, "task_id": 9}}
    files = rows.files | block.files
    first, second = (
        ids_in(run_modules(files, machine, (7, 5), {n: at}, 6)) for n, at in modules.items()
    )
    assert not any(set(first[key]) & set(second[key]) for key in first)

    kernel = run_modules(files, machine, (7, 5), modules, 6, calls=["rows", "block"] * 2)
    assert is_right(kernel, rows.plan, calls=slice(0, 4, 2))
    assert is_right(kernel, block.plan, (2, 1), calls=slice(1, 4, 2))


def side_by_side(machine, queues, **given):
    """Reduce-scatters that send while they receive, through FIFOs, and share no colour or queue."""
    files, modules = {}, {}
    for at, own in enumerate(queues):
        name, colors = f"m{at}", range(3 * at, 3 * at + 3)
        options = {"machine": machine, "algorithm": "streaming", "colors": colors, "queues": own}
        emitted = wf.emit("reduce-scatter", 6, 48, name=name, module_only=True, **options)
        assert "@allocate_fifo" in emitted.files[f"{name}_pe.csl"]
        files |= emitted.files
        modules[name] = {"x0": 0, "y0": 0, "task_id": 10 + at} | given.get(name, {})
    kernel = run_modules(files, machine, (6, 1), modules, 48, calls=[*modules] * 2)
    return is_right(kernel, emitted.plan)


@pytest.mark.parametrize("machine", MACHINES)
def test_modules_that_share_no_colour_or_queue_share_nothing_by_default(machine):
    assert side_by_side(machine, ["2,3", "4,5"])
    assert side_by_side(machine, ["2,6", "3,4,7"])


def test_modules_that_do_share_an_id_fail_at_compile_time():
    three = ["2,3", "4,5", "6,7"]
    with pytest.raises(CslError, match="task ID 26 bound to more than one task"):
        side_by_side("wse3", three)
    assert side_by_side("wse3", three, m2={"send_task_id": 15})
    with pytest.raises(CslError, match="is a FIFO's, and is claimed again"):
        side_by_side("wse3", three[:2], m0={"fifo_dsr_id": 7}, m1={"fifo_dsr_id": 7})


@pytest.mark.parametrize("function", ["get_params", "set_routes"])
@pytest.mark.parametrize("place", [(1, 1), (2, 0), (6, 1), (3, 4)])
def test_a_pe_outside_the_rectangle_fails_at_compile_time(function, place):
    files, params = wf.emit("reduce", "4x3", 4).files, {"x0": 2, "y0": 1, "task_id": 8}
    layout = layout_of(files, Fabric("wse2", None), "reduce", params)
    layout(function, 5, 3)
    with pytest.raises(CslError, match="compile-time assertion"):
        layout(function, *place)
