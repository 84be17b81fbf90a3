"""The static checker: it moves no data, and takes seconds for a whole wafer.

Contributions are followed as fingerprints. Each starts as a random 40-bit number above a count of
one, and adding them adds both. So a wrong count is always caught, and a wrong set with the right
count escapes with a chance of 2^-40.
"""

import numpy as np
from numpy.typing import NDArray

from waferfold.autogen.collectives import Contract
from waferfold.autogen.ir.schedule import ACTION_NAMES, ADDS, RECEIVES, SEND, SENDS, Schedule
from waferfold.support.arrays import Bools, Ints
from waferfold.support.errors import CheckError, InputError
from waferfold.support.jit import kernel
from waferfold.support.report import counted

MAX_CELLS = 200_000_000

_COUNT_BITS = 24
Prints = NDArray[np.uint64]


def check_schedule(schedule: Schedule, contract: Contract) -> None:
    """Raise CheckError unless no wait is cyclic and every contribution arrives exactly once."""
    _check_steps(schedule)
    order, _ = schedule.transfers
    steps, size = schedule.steps, schedule.grid.size
    # Words between two neighbouring edges always travel together, so one cell stands for them.
    ends = steps["offset"] + steps["words"]
    slices = [steps["offset"], ends, contract.before.ravel(), contract.after.ravel()]
    edges = np.unique(np.concatenate(slices))
    first, last = np.searchsorted(edges, steps["offset"]), np.searchsorted(edges, ends)
    moved = int(np.sum(last - first))
    if max(size * edges.size, moved) > MAX_CELLS:
        raise InputError(
            f"checking this plan means following {max(size * edges.size, moved):,} slices, past "
            f"the limit of {MAX_CELLS:,}. Try a smaller grid."
        )

    def held(slices: Ints) -> Bools:
        return (slices[:, :1] <= edges[:-1]) & (edges[:-1] < slices[:, 1:])

    before, after = held(contract.before), held(contract.after)
    state = np.random.default_rng(0).integers(2**64, size=(size, edges.size - 1), dtype=np.uint64)
    state <<= np.uint64(_COUNT_BITS)
    state[contract.groups] += before
    expected = state[contract.groups].sum(axis=1, where=before, keepdims=True)

    pe, action, senders = (steps[name].astype(np.int64) for name in ("pe", "action", "sender"))
    follow = _follow.sized(4 * moved)
    early = follow(order, pe, action, senders, schedule.waits, first, last, state)
    if early >= 0:
        raise CheckError(f"{schedule.name(early)} does not wait for the words that it sends.")
    wrong = (state[contract.groups] != expected) & after
    if wrong.any():
        group, member, cell = np.unravel_index(np.argmax(wrong), wrong.shape)
        holder = contract.groups[group, member]
        got, due = (
            int(p) % 2**_COUNT_BITS for p in (state[holder, cell], expected[group, 0, cell])
        )
        what = (
            f"{counted(got, 'contribution')}, not {due:,}" if got != due else "wrong contributions"
        )
        raise CheckError(
            f"PE {schedule.grid.point(holder)} ends with {what} in word {edges[cell]}."
        )


def _check_steps(schedule: Schedule) -> None:
    steps = schedule.steps
    pe, action, senders, after = (steps[name] for name in ("pe", "action", "sender", "after"))

    def refuse(broken: Bools, problem: str) -> None:
        if broken.any():
            raise CheckError(f"step {np.argmax(broken)} {problem}.")

    refuse((pe < 0) | (pe >= schedule.grid.size), "is on a PE off the grid")
    refuse(~np.isin(action, list(ACTION_NAMES)), "has no known action")
    outside = (steps["offset"] < 0) | (steps["offset"] + steps["words"] > schedule.words)
    refuse(outside | (steps["words"] < 1), "names a slice that is empty or outside the vector")
    refuse((senders >= steps.size) | (after >= steps.size), "names a step that does not exist")
    refuse((after >= 0) & (pe[np.maximum(after, 0)] != pe), "waits for a step of another PE")
    receives, source = (action & RECEIVES) > 0, steps[np.maximum(senders, 0)]
    refuse(~receives & (senders >= 0), "names a sender, but does not receive")
    sent = (senders >= 0) & ((source["action"] & SENDS) > 0)
    refuse(receives & ~sent, "receives a stream that no step sends")
    same = (source["offset"] == steps["offset"]) & (source["words"] == steps["words"])
    refuse(receives & ~same, "receives another slice than was sent")
    taken = np.bincount(senders[receives], minlength=steps.size) > 0
    refuse(((action & SENDS) > 0) & ~taken, "sends a stream that no step receives")


@kernel
def _follow(
    order: Ints,
    pe: Ints,
    action: Ints,
    senders: Ints,
    waits: Ints,
    first: Ints,
    last: Ints,
    state: Prints,
) -> int:
    """Run the steps on fingerprints. Returns a send that could overtake a write, or -1."""
    stream_at = np.cumsum((last - first) * (action & SENDS)) - last
    streams = np.empty(np.sum((last - first) * (action & SENDS)), np.uint64)
    written = np.full(state.shape, -1, np.int32)
    behind = np.full(order.size, -1)  # the PE's latest receive that is sure to have ended
    for step in order:
        for awaited in waits[step]:
            if awaited >= 0:
                ended = awaited if action[awaited] & RECEIVES else behind[awaited]
                behind[step] = max(behind[step], ended)
        own, cells = state[pe[step]], slice(first[step], last[step])
        if action[step] == SEND and written[pe[step], cells].max() > behind[step]:
            return int(step)
        value = own[cells]
        if action[step] & RECEIVES:
            at = stream_at[senders[step]]
            arrived = streams[at + first[step] : at + last[step]]
            value = value + arrived if action[step] & ADDS else arrived
        if action[step] & SENDS:
            streams[stream_at[step] + first[step] : stream_at[step] + last[step]] = value
        else:
            own[cells] = value
            written[pe[step], cells] = step
    return -1
