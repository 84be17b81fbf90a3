"""Write the lists of moves that n-body.toml and bitonic-sort.toml read, into `moves/`."""

from itertools import pairwise
from pathlib import Path


def move_lists(side):
    """Return each file's moves by its name, for a grid with `side` PEs in a row."""
    path = [(x if y % 2 == 0 else side - 1 - x, y) for y in range(side) for x in range(side)]
    lists = {
        "serpentine-forward.csv": [(*here, *there) for here, there in pairwise(path)],
        "serpentine-backward.csv": [(*there, *here) for here, there in pairwise(path)],
    }
    for distance in (2**bit for bit in range(side.bit_length() - 1)):
        lists[f"xor-{distance}.csv"] = [(x, 0, x ^ distance, 0) for x in range(side)]
    return lists


def as_csv(moves):
    return "from_x,from_y,to_x,to_y\n" + "".join(",".join(map(str, move)) + "\n" for move in moves)


if __name__ == "__main__":
    for name, moves in move_lists(64).items():
        (Path(__file__).parent / "moves" / name).write_text(as_csv(moves))
