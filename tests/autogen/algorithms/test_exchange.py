"""An exchange: any fixed list of moves."""

from collections import Counter

import numpy as np
import pytest
from csl.cases import read
from csl.kernel import UNWRITTEN
from expansion import assert_simulates_as_planned
from move_cases import random_moves
from write_moves import as_csv, move_lists

import waferfold as wf

CHIPS = ("wse2", "wse3")


def moved_by_loops(before, moves, size):
    """Each PE's output, from its input as [y, x, element]. No move names its place."""
    output, free = np.full((*before.shape[:2], size), UNWRITTEN), Counter()
    for move in moves:
        words = before[
            move["from_y"], move["from_x"], move.get("offset", 0) :: move.get("stride", 1)
        ]
        target = move["to_y"], move["to_x"]
        output[target][free[target] :][: words.size] = words
        free[target] += words.size
    return output


@pytest.mark.filterwarnings("ignore:this budget")
@pytest.mark.parametrize(
    "seed", [*range(16), *(pytest.param(n, marks=pytest.mark.slow) for n in range(16, 90))]
)
def test_a_seeded_list_simulates_right_and_its_text_does_what_loops_do(seed):
    rng = np.random.default_rng(seed)
    (width, height), length = rng.integers((2, 1), 7).tolist(), int(rng.choice([1, 5, 30]))
    moves = random_moves(rng, width, height, length, int(rng.choice([1, 6, 25, 70])))
    narrow = {"colors": "0-7", "queues": "2-6"} if seed % 4 == 3 else {}
    emitted = wf.emit(
        "exchange", (width, height), length, moves=moves, machine=CHIPS[seed % 2], **narrow
    )
    assert_simulates_as_planned(emitted.plan)
    kernel = read(emitted, runs=2, seed=seed)
    for before, output in zip(
        kernel.before[:, :, :width], kernel.output[:, :, :width], strict=True
    ):
        assert np.array_equal(output, moved_by_loops(before, moves, output.shape[2]))


@pytest.mark.parametrize("machine", CHIPS)
@pytest.mark.parametrize(("pes", "length"), [(64, 256), (32, 500)])
def test_swaps_at_every_distance_are_near_their_floor(pes, length, machine):
    for name, moves in move_lists(pes).items():
        if name.startswith("xor"):
            plan = wf.plan("exchange", pes, length, moves=moves, machine=machine)
            assert plan.floor_cycles <= plan.cycles <= 1.5 * plan.floor_cycles, name
            assert not plan.not_emitted


@pytest.mark.parametrize("machine", CHIPS)
@pytest.mark.parametrize(("side", "length"), [(64, 4), (64, 256), (21, 1000)])
def test_a_serpentine_is_near_its_floor(side, length, machine):
    moves = move_lists(side)["serpentine-forward.csv"]
    plan = wf.plan("exchange", (side, side), length, moves=moves, machine=machine)
    assert plan.floor_cycles <= plan.cycles <= 1.5 * plan.floor_cycles


def test_slices_land_where_they_are_told_or_in_the_next_free_place():
    moves = [(0, 0, 2, 0, 1, 2, 3), (1, 0, 2, 0, 0, 1, 2, 2), (2, 0, 2, 0, 7)]
    kernel = read(wf.emit("exchange", 3, 8, moves=moves, machine="wse3"))
    first, second, own = kernel.before[0, 0, :3]
    assert kernel.output[0, 0, 2].tolist() == [UNWRITTEN] * 2 + [*second[:2], *first[1:6:2], own[7]]


def test_a_file_a_list_and_a_saved_plan_agree(cli, tmp_path):
    moves = move_lists(4)["serpentine-forward.csv"]
    (tmp_path / "moves.csv").write_text(as_csv(moves))
    assert cli("plan exchange --grid 4x4 --length 9 --moves moves.csv --out p.json").status == 0
    (tmp_path / "moves.csv").unlink()
    saved, plan = wf.load_plan(tmp_path / "p.json"), wf.plan("exchange", "4x4", 9, moves=moves)
    assert (saved.request, saved.cycles) == (plan.request, plan.cycles)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,0,4,0,,", r"line 2: PE \(4, 0\) is outside the 4x2 PEs"),
        (
            "0,0,1,0,3,0\n2,0,1,0,3,2",
            r"line 3: it writes element 2 .* PE \(1, 0\), and so does line 2",
        ),
        ("0,0,1,0,9,", "line 2: its slice runs past the end of the input, which has 8"),
        ("0,0,-1,0,,", "line 2: to_x must be a whole number"),
    ],
)
def test_a_bad_move_gets_one_message(rows, message, tmp_path):
    (path := tmp_path / "moves.csv").write_text(
        f"from_x,from_y,to_x,to_y,length,to_offset\n{rows}\n"
    )
    with pytest.raises(wf.InputError, match=message):
        wf.plan("exchange", "4x2", 8, moves=path)


def test_too_many_moves_are_refused():
    with pytest.raises(wf.InputError, match="past the limit of 100,000"):
        wf.plan("exchange", 2, 1, moves=[(0, 0, 1, 0)] * 100_001)
