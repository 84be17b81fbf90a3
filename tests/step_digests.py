"""A digest of a plan's steps that does not depend on the order in which they are listed.

`python tests/step_digests.py PLAN...` prints the digests of some saved plans. A stored digest is
made by a release that is trusted, with its `src` on PYTHONPATH, so this uses little of waferfold.
"""

import hashlib
import json
import sys
from collections import Counter
from pathlib import Path

import waferfold as wf

SENDS, RECEIVES = 1, 2
PORTS = (RECEIVES, SENDS)
OWN = ("action", "buffer", "offset", "stride", "words", "by_columns", "fifo", "skip", "period")


def canonical_steps(steps):
    """Return a sorted row for each step. A step is named by its PE and its turn on each port.

    Its waits are given as the last turn on each port that must have ended, whether it waits for
    that step itself or through others. So a wait that was already implied changes nothing.
    """
    rows = [dict(zip(steps.dtype.names, row, strict=True)) for row in steps.tolist()]
    turns, at_turn = Counter(), {}
    for row in rows:
        places = [(row["pe"], port) for port in PORTS if row["action"] & port]
        turns.update(places)
        row["turns"] = [turns[row["pe"], port] if row["action"] & port else 0 for port in PORTS]
        row["waits"] = [at_turn[place] for place in places if place in at_turn]
        row["waits"] += [rows[row["after"]]] if row["after"] >= 0 else []
        at_turn |= dict.fromkeys(places, row)

    def name(index):
        return [rows[index]["pe"], *rows[index]["turns"]] if index >= 0 else []

    def ended(row):
        if "ended" not in row:
            earlier = [each for other in row["waits"] for each in (other["turns"], ended(other))]
            row["ended"] = [max(each) for each in zip([0, 0], *earlier, strict=True)]
        return row["ended"]

    return sorted(
        [
            name(index),
            [row[column] for column in OWN],
            [row["channel"], row["column_first"]] if row["action"] & SENDS else [],
            name(row["sender"]),
            name(row["joins"]),
            ended(row),
        ]
        for index, row in enumerate(rows)
    )


def unordered_digest(steps):
    return hashlib.sha256(json.dumps(canonical_steps(steps)).encode()).hexdigest()[:16]


if __name__ == "__main__":
    plans = {Path(path).name: wf.load_plan(path) for path in sys.argv[1:]}
    print(json.dumps({k: unordered_digest(p.schedule().steps) for k, p in plans.items()}, indent=2))
