"""A halo for a tile, against slices of one whole array."""

import random

import numpy as np
import pytest
from csl.cases import read
from expansion import assert_simulates_as_planned

import waferfold as wf


@pytest.mark.parametrize("seed", range(16))
def test_ghost_cells_are_the_neighbours_edges_and_nothing_else_changes(seed):
    rng, corners = random.Random(seed), bool(seed & 2)
    width, height, radius = rng.randint(2, 4), rng.randint(1, 4), rng.randint(1, 3)
    across, down = radius + rng.randrange(4), radius + rng.randrange(4)
    options = {"radius": radius, "corners": corners, "machine": ("wse2", "wse3")[seed % 2]}
    emitted = wf.emit("halo", (width, height), tile=(across, down), **options)
    assert_simulates_as_planned(emitted.plan)

    kernel, shape = read(emitted, seed=seed), (height, width, down + 2 * radius, -1)
    before, after = (each[0, :, :width].reshape(shape) for each in (kernel.before, kernel.after))
    for y, x, row, column in np.ndindex(before.shape):
        (south, own_row), (east, own_column) = (
            divmod(row - radius, down),
            divmod(column - radius, across),
        )
        is_there = 0 <= y + south < height and 0 <= x + east < width
        if is_there and (corners or not (south and east)):
            expected = before[y + south, x + east, radius + own_row, radius + own_column]
            assert after[y, x, row, column] == expected
        elif not (corners and south and east):
            assert after[y, x, row, column] == before[y, x, row, column]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": "2x8", "radius": 3}, "radius"),
        ({"tile": "4x4", "length": 16}, "has 36 elements with its ghost cells"),
        ({"corners": True, "length": 16}, "tile"),
    ],
)
def test_a_tile_that_cannot_be_is_refused(options, message):
    with pytest.raises(wf.InputError, match=message):
        wf.plan("halo", "4x4", **options)


def test_a_sweep_takes_a_tile_and_resumes_only_with_the_same(tmp_path):
    job = {"collective": "halo", "grid": "3x3,4x2", "out": tmp_path / "rows.csv"}
    rows = wf.sweep(**job, tile="4x6", corners=True).rows
    plans = [wf.plan("halo", grid, tile="4x6", corners=True) for grid in ("3x3", "4x2")]
    assert sorted(row.cycles for row in rows) == sorted(plan.cycles for plan in plans)
    assert wf.sweep(**job, tile="4x6", corners=True).resumed == 2
    with pytest.raises(wf.InputError, match="Choose another file"):
        wf.sweep(**job, tile="6x4", corners=True)
