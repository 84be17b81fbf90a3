"""Seeded requests for all-to-all, shift and halo, and their results by plain loops."""

import random

import numpy as np

MOVES = ("all-to-all", "shift", "halo")


def move_case(seed, longest=13):
    """A collective, a grid and a length; and options. The collectives and chips take turns."""
    rng, collective = random.Random(seed), MOVES[seed % 3]
    side = [n for n in (2, 3, 4, 5, 7) if n <= longest // 2 + 1]
    line = rng.choice([n for n in (2, 3, 5, 7, 8, 11, 13, 19, 29, 37) if n <= longest])
    width, height = rng.choice([(line, 1), (1, line), *[(rng.choice(side), rng.choice(side))] * 2])
    dtype, axis = (
        rng.choice(["f32", "i32", "f16", "bf16", "i16"]),
        rng.choice(["both"] * 4 + ["x", "y"]),
    )
    options = {"machine": ("wse2", "wse3")[seed // 3 % 2], "dtype": dtype, "axis": axis}
    options["packed"] = "16" in dtype and (options["machine"] == "wse2" or rng.random() < 0.5)
    length = rng.choice([1, 2, 3, 7]) * (1 + options["packed"])
    if collective == "all-to-all":
        length *= {"x": width, "y": height, "both": width * height}[axis]
        options["algorithm"] = rng.choice(["best", "best", "swaps", "in-turn", "block-ring"])
    elif collective == "halo":
        options["radius"] = rng.choice([1, 1, 2, 3])
    else:
        east, south = (rng.randint(1 - pes, pes - 1) for pes in (width, height))
        options["offset"], options["wrap"] = (
            (east * (axis != "y"), south * (axis != "x")),
            rng.random() < 0.6,
        )
        options["folded"] = options["wrap"] and rng.random() < 0.4
    return (collective, (width, height), length), options


def moved(
    collective, data, unwritten, axis="both", offset=None, wrap=False, folded=False, radius=1, **_
):
    """Each PE's output, as [y, x, element], from its input."""
    height, width, length = data.shape

    def group(x, y):
        ys, xs = [y] if axis == "x" else range(height), [x] if axis == "y" else range(width)
        return [(i, j) for j in ys for i in xs]

    def vector(x, y):
        return data[y, x] if 0 <= x < width and 0 <= y < height else np.full(length, unwritten)

    def behind(at, hops, pes):
        order = [*range(0, pes, 2), *reversed(range(1, pes, 2))] if folded else [*range(pes)]
        return order[(order.index(at) - hops) % pes] if wrap else at - hops

    def output(x, y):
        members = group(x, y)
        if collective == "all-to-all":
            return [np.split(vector(*pe), len(members))[members.index((x, y))] for pe in members]
        if collective == "shift":
            return [vector(behind(x, offset[0], width), behind(y, offset[1], height))]
        in_columns = members[0][1] != members[-1][1]
        in_rows = members[0][0] != members[-1][0] or not in_columns
        away = [n for n in range(-radius, radius + 1) if n]
        near = [(y + n, x) for n in away if in_columns] + [(y, x + n) for n in away if in_rows]
        return [vector(*(i, j) if (i, j) in members else (-1, -1)) for j, i in sorted(near)]

    return np.array([[np.concatenate(output(x, y)) for x in range(width)] for y in range(height)])


def random_moves(rng, width, height, length, count):
    """Moves between any two PEs, of which some take a slice."""
    moves = []
    for _ in range(count):
        ends = rng.choice(width * height, 2, replace=False)
        (y0, y1), (x0, x1) = np.divmod(ends, width)
        move = {"from_x": x0, "from_y": y0, "to_x": x1, "to_y": y1}
        if rng.random() < 0.5:
            move |= {"offset": rng.integers(length), "stride": rng.integers(1, 4)}
        moves.append({key: int(value) for key, value in move.items()})
    return moves
