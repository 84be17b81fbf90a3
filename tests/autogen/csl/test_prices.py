"""The emitted text, priced: it must meet the gap and the launch that the model charges for it."""

from functools import cache

import pytest
from csl.cases import MACHINES, priced_case, read
from expansion import FULL_DUPLEX

import waferfold as wf
from waferfold.autogen.ir.threads import CODE_BYTES_IN_RESERVE

pytestmark = pytest.mark.filterwarnings("ignore:this budget")

GAP, LAUNCH, DESCRIPTOR = 39, 45, 28
SEEDS = [*range(40), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(40, 200))]


@cache
def priced(seed):
    """An emission, and a timed run of its text for each of its lengths."""
    job, options, calls = priced_case(seed)
    emitted = wf.emit(*job, **options)
    return emitted, [read(emitted, calls=call, timed=True) for call in calls]


def timed(*job, files=None, **options):
    emitted = wf.emit(*job, **options)
    return emitted, read(emitted, timed=True, files=files and files(emitted.files))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_step_meets_the_gap_and_every_call_the_launch(seed):
    emitted, runs = priced(seed)
    # An all-to-all's steps can follow each other too closely to hide the making of a descriptor.
    gap = GAP + DESCRIPTOR * (emitted.plan.collective == "all-to-all")
    assert max(run.dearest_step for run in runs) <= gap
    assert max(run.launch for run in runs) <= LAUNCH
    assert max(pe.meter.bytes for run in runs for pe in run.pes) <= emitted.resources["code_bytes"]


@pytest.mark.parametrize("machine", MACHINES)
def test_the_machines_charge_what_the_code_is_priced_at(machine):
    built_in = wf.load_machine(machine)
    assert (built_in.gap_cycles, built_in.descriptor_cycles) == (GAP, DESCRIPTOR)
    # The launch is all that a run takes beside its words' travel: to the first, and from the last.
    emitted, run = timed("broadcast", 2, "1,8", machine=machine)
    travel = emitted.plan.cycles - built_in.launch_cycles
    assert run.cycles - travel <= built_in.launch_cycles == LAUNCH


@pytest.mark.parametrize(
    ("job", "options"),
    [
        (("halo", "6x6", 16), {}),
        (("reduce", 64, 1), {}),
        (("reduce", 40, 300), {}),
        (("allreduce", "8x8", 64), {}),
        (("broadcast", "9x4", 100), {}),
        (("shift", "7x3", 40), {"offset": (2, 1), "wrap": True}),
        (("all-to-all", "4x4", 64), {}),
        (("reduce-scatter", 16, 1024), {}),
        pytest.param(("reduce", 512, 1), {}, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("machine", MACHINES)
def test_the_text_takes_no_longer_than_the_time_that_is_printed(job, options, machine):
    emitted, run = timed(*job, machine=machine, **options)
    assert 0.6 * emitted.plan.cycles <= run.cycles <= emitted.plan.cycles


def hop_by_hop(s):
    for pe in reversed(s.pes[1:]):
        for chunk in s.chunks(14):
            s.send(pe, pe - 1, chunk, add=True)


def chain_in_chunks(s):
    for chunk in s.chunks(14):
        s.chain(reversed(s.pes), chunk, add=True)


@pytest.mark.parametrize("words", [1, 3, 10, 30, 100])
@pytest.mark.parametrize(
    ("collective", "pes", "slices", "algorithm"),
    [
        ("allreduce", 9, 9, "ring"),
        ("reduce", 4, 14, hop_by_hop),
        ("reduce", 4, 14, chain_in_chunks),
    ],
)
def test_steps_too_short_to_hide_their_making_are_charged(
    collective, pes, slices, algorithm, words
):
    # The interpreter prices the code, and its PEs send and receive at once.
    emitted, run = timed(collective, pes, slices * words, algorithm=algorithm, machine=FULL_DUPLEX)
    assert 0.6 * emitted.plan.cycles <= run.cycles <= 1.05 * emitted.plan.cycles
    assert wf.simulate(emitted.plan).cycles == emitted.plan.cycles


@pytest.mark.parametrize(("machine", "halo_step"), [("wse2", 80), ("wse3", 71)])
def test_the_prices_are_no_lower_than_what_lean_code_was_measured_at(machine, halo_step):
    """From the vendor's simulator, in github.com/ozzyozbourne/cerebrus: a chain's launch of 17 to
    20, a step of two sends and two receives, and 5 or 9 idle cycles between a receive and a send.
    """
    assert timed("reduce", 8, 32, algorithm="chain", machine=machine)[1].launch >= 20
    assert timed("halo", 5, 1, machine=machine)[1].cycles >= halo_step
    relay = timed("allreduce", 2, 32, algorithm="chain", machine=machine)[1].pes[0]
    assert relay.operations[1].price >= 9


@pytest.mark.parametrize(
    "waste",
    [
        "slice = @set_dsd_length(at(slice, call_input, turns - 1), @as(u16, 4 * turns));",
        "turns = turns / turns;",
    ],
)
def test_work_between_two_operations_breaks_the_budget(waste):
    def wasteful(files):
        text = files["reduce_pe.csl"].replace("  next();", f"  {waste}\n  next();")
        return {"reduce_pe.csl": text + "var turns: i16 = 1;\n"}

    assert timed("reduce", 12, 4, algorithm="tree")[1].dearest_step <= GAP
    assert timed("reduce", 12, 4, algorithm="tree", files=wasteful)[1].dearest_step > GAP


def test_repeated_steps_are_a_loop_over_registers_that_were_loaded_once():
    (few, _), (many, run) = (timed("reduce", pes, 4, algorithm="star") for pes in (8, 60))
    assert few.resources["code_bytes"] == many.resources["code_bytes"]
    assert "combine_again(" in many.files["reduce_pe.csl"]
    assert len(run.pes[0].operations) == 59


@pytest.mark.parametrize(
    ("job", "options"),
    [
        (("allreduce", 24, 100), {"algorithm": "ring"}),
        (("all-to-all", 22, 44), {"algorithm": "block-ring"}),
        (("scatter", 90, 200), {"algorithm": "star"}),
    ],
)
def test_many_steps_on_other_slices_are_a_loop_that_fits_what_is_reserved(job, options):
    emitted, run = timed(*job, **options)
    assert "turn_1 += 1;" in emitted.files[f"{job[0].replace('-', '_')}_pe.csl"]
    counted = max(pe.meter.bytes for pe in run.pes)
    assert counted <= emitted.resources["code_bytes"] <= CODE_BYTES_IN_RESERVE
    assert run.dearest_step <= GAP + DESCRIPTOR * (job[0] == "all-to-all")
