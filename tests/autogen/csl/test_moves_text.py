"""The emitted text of all-to-all, shift and halo, run by the reader."""

import numpy as np
import pytest
from csl.cases import read
from csl.kernel import UNWRITTEN
from move_cases import move_case, moved

import waferfold as wf
from waferfold.api.plan.facts import parts_of

pytestmark = pytest.mark.filterwarnings("ignore:this budget")


def assert_moves_right(job, options, runs=2):
    """Run after run with no barrier, in a kernel that has other PEs too."""
    emitted = wf.emit(*job, origin=(1, 2), **options)
    kernel, (width, height) = read(emitted, (1, 2), runs), job[1]
    inside = np.s_[:, 2 : 2 + height, 1 : 1 + width]
    for before, output in zip(kernel.before[inside], kernel.output[inside], strict=True):
        assert np.array_equal(output, moved(job[0], before, UNWRITTEN, **options))
    assert np.array_equal(kernel.after, kernel.before)
    return emitted


@pytest.mark.parametrize("seed", range(60))
def test_the_text_moves_each_word_where_it_belongs(seed):
    job, options = move_case(seed, longest=11 if seed % 3 else 7)
    if job[0] == "halo" and not wf.plan(*job, **options).cycles:
        options["axis"] = "both"  # its lines were of one PE
    assert_moves_right(job, options)


@pytest.mark.parametrize(("grid", "options"), [(1, {}), ("5x1", {"axis": "y"})])
def test_a_halo_with_no_neighbours_is_not_written(grid, options):
    with pytest.raises(wf.NotApplicableError, match="no PE has another to send to"):
        wf.emit("halo", grid, 2, **options)


@pytest.mark.parametrize(
    ("grid", "length", "options"),
    [
        ((11, 1), 220, {"machine": "wse3"}),
        ((7, 2), 112, {"dtype": "f16"}),
        ((5, 3), 30, {"routing": "static"}),
        ((9, 1), 27, {"queues": "2,3", "colors": "4-8"}),
    ],
)
def test_all_to_all_in_more_groups_and_under_budgets(grid, length, options):
    assert_moves_right(("all-to-all", grid, length), options)


@pytest.mark.parametrize(
    ("collective", "grid", "options"),
    [
        ("halo", (11, 10), {}),
        ("halo", (15, 3), {"radius": 2, "routing": "static"}),
        ("shift", (14, 13), {"offset": (1, -1), "wrap": True}),
        ("shift", (31, 2), {"offset": (-30, 0), "wrap": True, "folded": True}),
        ("shift", (37, 2), {"offset": (5, 0), "colors": "0-4"}),
    ],
)
def test_a_grid_that_is_written_from_a_few_kinds_of_pe(collective, grid, options):
    plan = assert_moves_right((collective, grid, 3), options).plan
    assert parts_of(plan)[0].program.examples.size < plan.grid.size


def test_a_wafers_halo_has_no_more_programs_than_a_small_grids():
    small, wafer = (wf.emit("halo", grid, 64, radius=4) for grid in ("20x20", "750x994"))
    assert wafer.resources == small.resources
    assert sum(map(len, wafer.files.values())) < 1_000_000


def test_an_algorithm_of_your_own_writes_to_the_output():
    def by_neighbours(s):
        for pe in reversed(s.pes[:-1]):
            s.send(pe, pe + 1, s.input, s.output)

    assert_moves_right(("shift", (5, 1), 4), {"offset": (1, 0), "algorithm": by_neighbours})
