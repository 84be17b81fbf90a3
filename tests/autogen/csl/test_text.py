"""The emitted module, run from its text alone, with random delays and no barrier between runs."""

import re
from collections import Counter

import pytest
from csl.cases import MACHINES, emitted_case, is_right, read
from csl.kernel import run_modules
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
        "task_ids": sorted({task for pe in kernel.pes for task in pe.tasks}),
        "dsr_ids": sorted({number for pe in kernel.pes for _, number in pe.dsrs}),
    }


def steps_in(kernel, plan, origin):
    """The operations on data, as a count of each PE, action and number of words."""
    found = Counter()
    for pe in kernel.pes:
        for op in pe.operations:
            if not getattr(op.result, "v_control", False):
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
    counts = [len(used[key]) for key in ("colors", "input_queues", "output_queues")]
    assert counts == [takes.colors, takes.input_queues, takes.output_queues]
    assert max(len(switch.routes) for switch in switches.values()) == takes.switch_positions
    assert set(used["colors"]) <= set(budget.colors)
    assert {*used["input_queues"], *used["output_queues"]} <= set(budget.queues)
    assert all(plan.grid.holds((x - origin[0], y - origin[1])) for x, y, _ in switches)
    if plan.machine.architecture == "wse2":
        assert not set(used["task_ids"]) & set(used["colors"])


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
    name = f"{emitted.plan.collective}_{file}.csl"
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
        assert read(emitted).fabric.commands_passed
        assert "deadlock" in faulty(
            emitted, "pe", r"  COMMAND, 0, \d, 3,.*", "  DONE" + ", 0" * 5 + ","
        )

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
        (taken,), (given,) = (emitted.resources[f"{side}put_queues"] for side in ("in", "out"))
        fault = rf"@get_input_queue\({taken}\)", f"@get_input_queue({given})"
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
