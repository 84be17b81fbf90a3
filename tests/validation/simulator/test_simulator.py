"""The simulator against exact timing and NumPy."""

import re
from dataclasses import replace

import numpy as np
import pytest
from expansion import modelled, program_of

import waferfold
from waferfold import CheckError, Grid, Tree, Wafer
from waferfold.autogen.analysis.timer import phase_ends
from waferfold.autogen.fabric import run as simulator
from waferfold.autogen.fabric.run import run_program
from waferfold.autogen.ir.program import RAMP
from waferfold.autogen.ir.schedule import Schedule
from waferfold.autogen.ir.steps import ADD, RECEIVE, SEND, make_steps
from waferfold.autogen.ir.task import Task
from waferfold.perfmodel.machine.vector import Vector
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.jit import Kernel
from waferfold.validation.simulator import data

WSE2 = waferfold.load_machine("wse2")
FORMS = [("f32", False), ("i32", False)]
FORMS += [(dtype, packed) for dtype in ("f16", "bf16", "i16") for packed in (False, True)]


def cases(seed, count):
    """A generator, a grid, a length and a machine. Rows and rectangles take turns."""
    rng = np.random.default_rng(seed)
    for case in range(count):
        sides = rng.integers((1, 2), 9) if case % 2 else (rng.integers(2, 49), 1)
        machine = Wafer(
            name="random",
            clock_mhz=1000,
            hop_cycles=int(rng.integers(1, 4)),
            ramp_cycles=int(rng.integers(0, 8)),
            gap_cycles=int(rng.choice([0, 1, rng.integers(60)])),
            launch_cycles=int(rng.integers(100)),
            buffer_words=int(rng.integers(1, 5)),
        )
        yield rng, Grid(*map(int, sides)), int(2 ** rng.uniform(0, 8.5)), machine


def assert_exact(plan, **how):
    run = waferfold.simulate(plan, **how)
    assert (run.cycles, run.correct) == (plan.cycles, True), (plan.request, plan.machine)
    assert run.link_hops == plan.five_term.energy


def message(grid, source, target, words, action=RECEIVE):
    steps = make_steps([source, target], action=[SEND, action], words=words, sender=[-1, 0])
    return Task(grid, words, steps)


def test_a_message_takes_its_words_its_hops_and_the_ramps():
    for rng, grid, words, machine in cases(1, 80):
        source, target = rng.choice(grid.size, 2, replace=False)
        hops = np.abs(np.subtract(grid.point(source), grid.point(target))).sum()
        schedule = message(grid, source, target, words)
        memory = rng.integers(2**31, size=(grid.size, words), dtype=np.int32)
        expected = memory.copy()
        expected[target] = memory[source]
        run = run_program(program_of(schedule, machine), machine, memory, Vector(words, "i32"))
        latency = hops * machine.hop_cycles + 2 * machine.ramp_cycles + 1
        assert run.cycles == machine.launch_cycles + words + latency, (grid, words, machine)
        assert (
            run.cycles
            == machine.launch_cycles + phase_ends(Schedule.of(schedule), Costs(machine))[0]
        )
        assert run.link_hops == words * hops
        assert np.array_equal(memory, expected)


@pytest.mark.parametrize(
    ("collective", "algorithm"),
    [("broadcast", "best"), ("reduce", "chain"), ("reduce", "optimal")],
)
def test_broadcasts_chains_and_optimal_trees_are_exact(collective, algorithm):
    for _, grid, length, machine in cases(2, 30):
        assert_exact(waferfold.plan(collective, grid, length, machine=machine, algorithm=algorithm))


def test_snakes_are_exact():
    for _, grid, length, machine in cases(3, 30):
        if min(grid.width, grid.height) > 1:
            assert_exact(waferfold.plan("reduce", grid, length, machine=machine, algorithm="snake"))


@pytest.mark.parametrize("cap", [2, 3])
def test_capped_optimal_trees_are_exact(cap):
    for _, grid, length, machine in cases(4, 24):
        options = {"machine": machine, "algorithm": "optimal", "max_fan_in": cap}
        assert_exact(waferfold.plan("reduce", grid, length, **options))


@pytest.mark.parametrize("algorithm", ["star", "tree", "two-phase", "autogen"])
class TestOtherTrees:
    @pytest.mark.parametrize("machine", ["wse2", "wse3"])
    def test_are_within_four_percent_on_the_wafers(self, algorithm, machine):
        for _, grid, length, _ in cases(5, 10):
            plan = waferfold.plan("reduce", grid, length, machine=machine, algorithm=algorithm)
            run = waferfold.simulate(plan)
            assert run.correct
            assert plan.cycles <= run.cycles <= 1.04 * plan.cycles, plan.request

    def test_are_exact_when_links_favour_the_earlier_stream(self, algorithm):
        for _, grid, length, machine in cases(6, 14):
            plan = waferfold.plan("reduce", grid, length, machine=machine, algorithm=algorithm)
            assert waferfold.simulate(plan, links="earliest").cycles == modelled(plan)


def test_round_robin_links_let_a_waiting_stream_take_slots():
    plan = waferfold.plan("reduce", 8, 16, machine="wse2-ideal", algorithm="two-phase")
    shared, favoured = (waferfold.simulate(plan, links=how) for how in ("round-robin", "earliest"))
    assert shared.cycles > favoured.cycles == plan.cycles


def test_a_cost_model_does_not_reach_the_simulator():
    model = waferfold.CostModel(message="B + 5*d + K")
    plan = waferfold.plan("reduce", 8, 16, algorithm="chain", cost_model=model)
    honest = waferfold.plan("reduce", 8, 16, algorithm="chain")
    assert waferfold.simulate(plan).cycles == honest.cycles < plan.cycles


def test_one_pe_takes_no_time():
    run = waferfold.simulate(waferfold.plan("reduce", 1, 4))
    assert (run.cycles, run.link_hops, run.correct) == (0, 0, True)


@pytest.mark.parametrize(("dtype", "packed"), FORMS)
@pytest.mark.parametrize("collective", ["reduce", "broadcast"])
def test_every_dtype_and_packing(collective, dtype, packed):
    plan = waferfold.plan(collective, (5, 3), 33, dtype=dtype, packed=packed)
    run = waferfold.simulate(plan, seed=7)
    assert (run.correct, run.cycles) == (True, plan.cycles)
    assert run.link_hops == plan.five_term.energy
    if dtype.startswith("i") or collective == "broadcast":
        assert (run.comparison.error, run.comparison.bound) == (0, 0)


@pytest.fixture
def run_as(monkeypatch):
    """Make every kernel run "interpreted" or "compiled", whatever the work."""
    return lambda how: monkeypatch.setattr(Kernel, "sized", lambda kernel, _: getattr(kernel, how))


@pytest.mark.parametrize(("dtype", "packed"), FORMS)
@pytest.mark.parametrize("op", ["sum", "max", "min"])
def test_the_interpreted_engine_equals_the_compiled_one(dtype, packed, op, run_as):
    rng = np.random.default_rng([FORMS.index((dtype, packed)), *op.encode()])
    collective, algorithm = rng.choice(
        [("reduce", "star"), ("reduce", "two-phase"), ("allreduce", "ring"), ("allreduce", "best")]
    )
    grid, length = rng.integers((3, 1), (13, 4)).tolist(), int(rng.integers(2, 24))
    plan = waferfold.plan(collective, grid, length, dtype=dtype, packed=packed, algorithm=algorithm)
    program, vector = waferfold.check(plan).program, plan.request.vector
    machine = replace(plan.machine, gap_cycles=int(rng.choice([0, 39])))
    starts = rng.integers(60, size=plan.grid.size)

    def outcome(how, favour_earlier):
        run_as(how)
        memory = data.random_memory(plan.grid.size, vector, op, 0, program.buffers.words)
        run = run_program(
            program, machine, memory, vector, op, favour_earlier=favour_earlier, starts=starts
        )
        return memory, vars(run)

    for rule in (False, True):
        np.testing.assert_equal(outcome("interpreted", rule), outcome("compiled", rule))


def as_floats(bits, dtype):
    if dtype == "bf16":
        return (bits.astype(np.uint32) << 16).view(np.float32)
    return bits.view({"f32": np.float32, "f16": np.float16, "i32": np.int32}.get(dtype, np.int16))


@pytest.mark.parametrize(("dtype", "packed"), FORMS)
@pytest.mark.parametrize(("op", "ufunc"), [("sum", np.add), ("max", np.fmax), ("min", np.fmin)])
@pytest.mark.parametrize(("how", "size"), [("compiled", 20_000), ("interpreted", 1000)])
def test_arithmetic_is_numpys_on_any_bit_pattern(dtype, packed, op, ufunc, how, size, run_as):
    """Subnormals, ties, overflow and wrapping are all among these."""
    run_as(how)
    unsigned = np.uint32 if dtype.endswith("32") else np.uint16
    rng = np.random.default_rng(8)
    bits = rng.integers(np.iinfo(unsigned).max, size=(2, size), dtype=unsigned, endpoint=True)
    bits[1, ::2] = bits[0, ::2] ^ (bits[1, ::2] & 0x83FF)  # close in size, so that sums round
    bits[~np.isfinite(as_floats(bits, dtype))] = 0
    with np.errstate(over="ignore"):
        expected = ufunc(*as_floats(bits, dtype))
    if dtype == "bf16":  # NumPy has none: round the float32 to its upper half, ties to even
        wide = expected.view(np.uint32)
        expected = as_floats((wide + 0x7FFF + (wide >> 16 & 1)) >> 16, dtype)

    vector = Vector(bits.shape[1], dtype, packed)
    memory = (bits if packed else bits.astype(np.uint32)).view(np.int32)
    program = program_of(message(Grid(2, 1), 1, 0, vector.words, ADD), WSE2)
    run_program(program, WSE2, memory, vector, op)
    got = memory[0].view(unsigned) if packed else memory[0].astype(unsigned)
    np.testing.assert_array_equal(as_floats(got, dtype), expected)


def is_right(plan, before=None, after=None):
    """Run a plan, with changes to its memory that NumPy does not see."""
    vector, contract = plan.request.vector, plan.contract()
    memory = data.random_memory(plan.grid.size, vector, "sum", 0)
    expected = data.expected_values(memory, contract, vector, "sum")
    if before:
        before(memory)
    run = run_program(waferfold.check(plan).program, plan.machine, memory, vector)
    if after:
        after(memory)
    return data.compare(memory, contract, vector, expected, run.rounded).correct


@pytest.mark.parametrize(("dtype", "packed"), FORMS)
def test_the_comparison_sees_a_corrupted_word_and_a_lost_contribution(dtype, packed):
    plan = waferfold.plan("reduce", (4, 3), 16, dtype=dtype, packed=packed)

    def corrupt(memory):
        memory[0, -1] ^= {"f32": 1 << 30, "f16": 1 << 14, "bf16": 1 << 14}.get(dtype, 1)

    assert is_right(plan)
    assert not is_right(plan, after=corrupt)
    assert not is_right(plan, before=lambda memory: memory[7].fill(0))


def test_the_comparison_looks_at_every_pe_of_a_broadcast():
    plan = waferfold.plan("broadcast", (4, 3), 16)
    assert is_right(plan)
    assert not is_right(plan, after=lambda memory: memory[-1, -1:].fill(0))


def test_a_wrong_result_exits_1(cli, monkeypatch):
    right = data.expected_values
    monkeypatch.setattr(data, "expected_values", lambda *given: right(*given) + 1)
    run = cli("plan reduce --grid 4 --length 8 --simulate")
    assert run.status == 1
    assert "WRONG" in run.out
    assert "differs from NumPy" in run.err


def test_link_load_is_the_trees():
    tree = Tree((3, 2), [-1, 0, 0, 0, 0, 4])
    run = waferfold.simulate(waferfold.plan("reduce", (3, 2), 5, tree=tree)).run
    east, west, south, north = run.link_load.tolist()
    assert (west, north) == ([[0, 10, 5], [0, 5, 5]], [[0, 0, 0], [10, 0, 0]])
    assert not np.any([east, south])


def test_a_deadlock_ends_at_once_and_names_who_waits_for_whom():
    """Each of two PEs sends before it receives, which works while the buffers hold the vector."""

    def exchange(words):
        actions = [SEND, RECEIVE, SEND, RECEIVE]
        steps = make_steps([0, 0, 1, 1], action=actions, words=words, sender=[-1, 2, -1, 0])
        steps["channel"] = [0, 1, 1, 0]
        program = program_of(Task(Grid(2, 1), words, steps), WSE2)
        program.steps["after"] = [-1, 0, -1, 2]
        reports, memory = [], np.zeros((2, words), np.int32)
        try:
            run_program(program, WSE2, memory, Vector(words), progress=lambda *r: reports.append(r))
        finally:
            assert not reports  # as there would be, if it idled until a limit

    exchange(2)
    with pytest.raises(CheckError, match=r"^deadlock: .*closes the loop") as caught:
        exchange(100)
    waits = re.findall(r"PE \((\d), 0\) waits to send [^;]* for PE \((\d), 0\)", str(caught.value))
    assert sorted(waits) == [("0", "1"), ("1", "0")]


def test_words_left_in_the_fabric_are_a_failure():
    program = program_of(message(Grid(3, 1), 2, 0, 1), WSE2)
    program.routes["targets"][program.routes["pe"] == 1] |= 1 << RAMP
    with pytest.raises(CheckError, match=r"left in the fabric at PE \(1, 0\)"):
        run_program(program, WSE2, np.zeros((3, 1), np.int32), Vector(1))


def test_memory_that_the_engine_would_misread_is_refused():
    program = program_of(message(Grid(3, 1), 2, 0, 2), WSE2)
    with pytest.raises(waferfold.InputError, match="C-ordered"):
        run_program(program, WSE2, np.zeros((3, 2), np.int32, order="F"), Vector(2))


def test_too_large_a_run_is_refused_before_its_data_is_made(cli):
    roomy = replace(WSE2, memory_bytes=2**32)
    plan = waferfold.plan("reduce", (100, 100), 2**30, machine=roomy, algorithm="chain")
    plan.save("huge.json")
    cli("simulate huge.json").refused("needs about 43,0", "GB of memory", "smaller grid")


def test_progress_rises_towards_the_link_hops(monkeypatch):
    monkeypatch.setattr(simulator, "_VISITS_BETWEEN_REPORTS", 2_000)
    plan, reports = waferfold.plan("reduce", (16, 8), 512, algorithm="optimal"), []
    run = waferfold.simulate(plan, progress=lambda *report: reports.append(report))
    done, totals = zip(*reports, strict=True)
    assert set(totals) == {run.link_hops}
    assert list(done) == sorted(done)
    assert done[0] < done[-1] <= run.link_hops
    assert (run.cycles, run.correct) == (plan.cycles, True)
