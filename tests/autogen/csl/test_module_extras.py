"""Products and indices, lists of lengths on sliced plans, and the ways to call a module."""

import re
from dataclasses import replace

import numpy as np
import pytest
from csl.cases import MACHINES, read
from expansion import assert_simulates_as_planned
from move_cases import random_moves

import waferfold as wf

MOVES = random_moves(np.random.default_rng(1), 5, 3, 20, 30)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize(
    ("job", "options"),
    [
        (("allreduce", "4x3", 40), {"op": "prod"}),
        (("reduce", 9, 30), {"op": "sum,prod,max", "dtype": "f16"}),
        (("allreduce", "4x3", 20), {"op": "argmax"}),
        (("reduce", "5x2", 1), {"op": "argmin", "root": (3, 1)}),
        (("reduce", "6x2", [3, 12]), {"op": "argmax", "axis": "x"}),
        (("broadcast", 12, 1), {"root": "any"}),
        (("broadcast", "4x4", 100), {"root": "any", "block": "2x4"}),
        (("broadcast", 12, 8), {"root": "any", "algorithm": "leaders"}),
        (("reduce", 14, 3), {"root": "any", "algorithm": "leaders"}),
        (("exchange", "5x3", 20), {"moves": MOVES}),
        (("exchange", "5x3", 20), {"moves": MOVES, "algorithm": "relays"}),
        (("halo", "3x3"), {"tile": "6x5", "radius": 2, "corners": True}),
        (("allreduce", 4, [64, 200]), {"algorithm": "phases"}),
        (("allreduce", "3x3", [90, 360]), {"algorithm": "phases"}),
        (("reduce", "4x4", [100, 200]), {"algorithm": "split"}),
    ],
    ids=str,
)
def test_the_text_is_right_and_takes_no_longer_than_is_printed(job, options, machine, run_example):
    emitted = wf.emit(*job, machine=machine, **options)
    assert_simulates_as_planned(emitted.plan)
    runtime = run_example(emitted)
    cycles = max(cycles for name, cycles in runtime.launches if name != "run_timed")
    assert 0.45 * emitted.plan.cycles <= cycles <= 1.05 * emitted.plan.cycles
    assert (
        max(pe.meter.bytes for pe in runtime.pes.values()) <= emitted.resources["code_bytes"] + 2000
    )


@pytest.mark.parametrize("algorithm", ["phases", "split"])
def test_a_sliced_plan_serves_every_length_up_to_its_longest(algorithm):
    emitted = wf.emit(
        "allreduce", "3x3", [45, 90], algorithm=algorithm, machine="wse3", op="sum,min"
    )
    calls = [(1, "sum"), (7, "min"), (44, "sum"), (61, "min"), (90, "sum")]
    kernel = read(emitted, calls=calls)
    for (length, op), before, after in zip(calls, kernel.before, kernel.after, strict=True):
        assert np.all(after[:, :3, :length] == getattr(np, op)(before[:, :3, :length], axis=(0, 1)))
        assert np.array_equal(after[..., length:], before[..., length:])


@pytest.mark.slow
@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize(("grid", "lengths"), [("64x64", [4096, 8192]), ("24x40", [4000, 7000])])
def test_a_list_of_lengths_keeps_the_fast_algorithms(grid, lengths, machine):
    plan = wf.plan("allreduce", grid, lengths, machine=machine)
    assert not plan.not_emitted
    for each in plan.lengths:
        assert each.cycles <= 1.1 * wf.plan("allreduce", grid, each.length, machine=machine).cycles


def with_example(emitted, *edits):
    text = emitted.files["kernel.csl"]
    for pattern, replacement in edits:
        text, count = re.subn(pattern, replacement, text, count=1)
        assert count, pattern
    return replace(emitted, files=emitted.files | {"kernel.csl": text})


@pytest.mark.parametrize("machine", MACHINES)
def test_a_result_in_a_separate_buffer_leaves_the_input_alone(machine, run_example):
    call = """for (@range(i16, 12)) |at| {
        input[at] = buffer[at]; kept[at] = buffer[at]; buffer[at] = -1.0; }
        collective.run_into(&input, buffer_ptr);"""
    edits = [
        ("fn run_once", "var input = @zeros([12]f32); var kept = @zeros([12]f32); fn run_once"),
        (r"collective.run\(buffer_ptr\);", call),
        (
            r"fn finished\(\) void {",
            r"\g<0> for (@range(i16, 12)) |at| { @assert(input[at] == kept[at]); }",
        ),
    ]
    run_example(with_example(wf.emit("allreduce", "3x2", 12, machine=machine, op="min"), *edits))


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("job", [("allreduce", "4x3", 9), ("reduce", 12, 40), ("broadcast", 5, 3)])
def test_a_blocking_call_is_done_when_it_returns_and_binds_no_task(job, machine, run_example):
    emitted = wf.emit(*job, machine=machine, op="min" if job[1] == 12 else "sum")
    assert emitted.resources["may_block"]
    edits = [(r"\.callback = finished", ".blocking = true")]
    edits += [(r"collective.run\(buffer_ptr\);(?! finished)", r"\g<0> finished();")] * 2
    runtime = run_example(with_example(emitted, *edits))
    bound = {number for pe in runtime.pes.values() for _, number in pe.tasks}
    assert not bound & set(emitted.resources["task_ids"])


def test_a_plan_whose_pes_send_while_they_receive_cannot_block():
    assert not wf.emit("allreduce", 6, 60, algorithm="ring").resources["may_block"]


@pytest.mark.parametrize(
    ("grid", "length", "options"),
    [("4x3", 29, {}), ("5x3", 7, {"block": "2x2"}), ("3x2", 23, {"dtype": "f16", "axis": "x"})],
)
def test_each_pe_knows_its_piece(grid, length, options, run_example):
    emitted = wf.emit("all-gather", grid, length, **options)
    wipe = f"""for (@range(i16, {length})) |at| {{
        if (at < collective.piece_offset()
            or at >= collective.piece_offset() + collective.piece_length()) {{
          buffer[at] = 0.0; }} else {{ counted[0] += 1; }} }} \\g<0>"""
    edits = [
        ("fn run_once", "var counted = @zeros([1]i16); fn run_once"),
        (r"collective.run\(buffer_ptr\);", wipe),
        (r"@export_symbol\(run_once\);", r'\g<0> @export_symbol(counted_ptr, "counted");'),
        ("fn run_once", "var counted_ptr: [*]i16 = &counted; fn run_once"),
    ]
    runtime = run_example(with_example(emitted, *edits))
    counted = sum(pe.exports["counted"].data.array[0] for pe in runtime.pes.values())
    groups = {"both": 6 if "block" in options else 1, "x": 2}[options.get("axis", "both")]
    assert counted == 2 * groups * length  # the script makes the call twice
