"""Streams whose ends do not match, and how to cut their steps into *segments* that do.

A word's *place* is where it would be if all streams were laid end to end. A step that fills a FIFO
counts as a stream, which the step that drains it takes.
"""

from dataclasses import dataclass

import numpy as np

from waferfold.autogen.ir.steps import DRAINS, GIVES, TAKES, Steps, check_size
from waferfold.support.arrays import Bools, Ints, spread
from waferfold.support.errors import CheckError


@dataclass(frozen=True, eq=False)
class Cut:
    """How a task's steps were cut into segments.

    origin:      for each segment, the step that it was cut from
    whole_words: the words of each step before it was cut
    waits:       for each segment, one or two others that must go first, or -1. Such a one fills
                 the FIFO, makes room in it, or is ahead in the stream
    """

    origin: Ints
    whole_words: Ints
    waits: Ints


def heads(steps: Steps) -> Ints:
    """For each send, the first send of its stream."""
    return np.where(steps["joins"] < 0, np.arange(steps.size), steps["joins"])


def stream_heads(steps: Steps) -> Ints:
    """For each send or receive, the first send of its stream. No step may do both."""
    return np.where(steps["sender"] < 0, heads(steps), steps["sender"])


def stream_words(steps: Steps) -> Ints:
    """For each step that opens a stream, the words of that stream; else 0."""
    given = steps["words"] * (steps["action"] & GIVES > 0)
    return np.bincount(heads(steps), given, steps.size).astype(np.int64)


def places(steps: Steps) -> Ints:
    """For each step that gives words, the place of its first word."""
    givers, place = _givers(steps), np.zeros(steps.size, np.int64)
    words = steps["words"][givers].astype(np.int64)
    place[givers] = np.cumsum(words) - words
    return place


def run_counts(steps: Steps) -> Ints:
    """For each receive, how many runs of words it takes: one, unless it has a period."""
    left = stream_words(steps)[steps["sender"]] - steps["skip"]
    return np.where(steps["period"] > 0, -(-left // steps["period"].clip(1)), 1).clip(1)


def runs_taken(steps: Steps, receivers: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the step, place and length of each run of words that the `receivers` take."""
    first = places(steps)[steps["sender"][receivers]] + steps["skip"][receivers]
    words = steps["words"][receivers].astype(np.int64)
    if not steps["period"].any():
        return receivers, first, words
    counts = run_counts(steps)[receivers]
    check_size(int(counts.sum()))
    which, nth = spread(counts)
    taker = receivers[which]
    return taker, first[which] + nth * steps["period"][taker], (words // counts)[which]


def overlaps(steps: Steps, receivers: Ints) -> tuple[Ints, Ints]:
    """Pair each of the `receivers` with each send that it takes words of: (sends, receives)."""
    givers, place = _givers(steps), places(steps)
    takers, begins, words = runs_taken(steps, receivers)
    first = np.searchsorted(place[givers], begins, "right") - 1
    which, nth = spread(np.searchsorted(place[givers], begins + words) - first)
    return givers[first[which] + nth], takers[which]


def cut_to_match(steps: Steps, addresses: Ints, transfer: Ints) -> tuple[Steps, Cut]:
    """Cut each step at every address where some step of its transfer begins or ends.

    That suffices where each word lands at the address that it left. A transfer that moves its words
    must match already, and is left whole.
    """
    is_whole = _moves_and_matches(steps, addresses, transfer)
    if np.any((np.abs(steps["stride"]) != 1) & (steps["words"] > 1) & ~is_whole):
        raise CheckError("where steps take windows of streams, every stride must be 1 or -1.")
    words, is_reversed = steps["words"].astype(np.int64), (steps["stride"] < 0) & ~is_whole
    addresses = addresses * ~is_whole
    low = (transfer << 32) + addresses - is_reversed * (words - 1)
    edges = np.unique(np.append(low, low + words))
    first, stop = np.searchsorted(edges, low), np.searchsorted(edges, low + words)
    check_size(int(np.sum(stop - first)))
    origin, nth = spread(stop - first)
    edge = np.where(is_reversed[origin], stop[origin] - 1 - nth, first[origin] + nth)
    segments, ends = steps[origin], np.cumsum(stop - first)
    segments["words"], segments["joins"], segments["skip"] = edges[edge + 1] - edges[edge], -1, 0
    # A segment and its sender are taken whole, so reversed ones may both run in rising order.
    segments["offset"] += edges[edge] - (transfer << 32)[origin] - addresses[origin]
    segments["stride"][~is_whole[origin]] = 1
    segments["after"] = np.where(segments["after"] < 0, -1, ends[segments["after"]] - 1)

    before = np.cumsum(segments["words"], dtype=np.int64) - segments["words"]
    within, place = before - (np.cumsum(words) - words)[origin], places(steps)
    gives, takes = (
        np.flatnonzero(segments["action"] & GIVES),
        np.flatnonzero(segments["sender"] >= 0),
    )
    given = (place[origin] + within)[gives]
    wanted = ((place[steps["sender"]] + steps["skip"])[origin] + within)[takes]
    by_place = np.argsort(given)
    found = by_place[np.searchsorted(given[by_place], wanted, "right") - 1]
    senders, backwards = gives[found], is_reversed[origin] & (segments["words"] > 1)
    moved = (given[found] != wanted) | (edge[senders] != edge[takes])
    moved |= backwards[senders] != backwards[takes]
    if moved.any():
        raise CheckError(
            f"step {origin[takes][moved][0]} puts words where they were not sent from."
        )
    segments["sender"][takes] = senders
    # A send that joins a stream waits for the words ahead of it, even if those go to other PEs.
    in_stream, ahead = gives[by_place], np.full(origin.size, -1)
    joins = (steps["joins"][origin] >= 0) & (within == 0)
    ahead[in_stream[1:]] = np.where(joins[in_stream[1:]], in_stream[:-1], -1)
    return segments, Cut(origin, words, np.column_stack([_fifo_waits(segments, origin), ahead]))


def cut_by_places(steps: Steps) -> tuple[Steps, Cut]:
    """Cut each stream wherever a send or a run of a receive begins or ends.

    Words may then land anywhere, but no step may both take and give them.
    """
    if np.any((steps["action"] & TAKES > 0) & (steps["action"] & GIVES > 0)):
        raise CheckError("where windows move words, no step may pass its words on.")
    givers, whole_words = _givers(steps), steps["words"].astype(np.int64)
    sent = givers, places(steps)[givers], whole_words[givers]
    taken = runs_taken(steps, np.flatnonzero(steps["action"] & TAKES))
    step, begins, words = (np.append(*both) for both in zip(sent, taken, strict=True))
    in_order, edges = np.argsort(step, kind="stable"), np.unique(np.append(begins, begins + words))
    first = np.searchsorted(edges, begins[in_order])
    counts = np.searchsorted(edges, (begins + words)[in_order]) - first
    check_size(int(counts.sum()))
    run, nth = spread(counts)
    origin, edge = step[in_order][run], first[run] + nth

    segments, sizes = steps[origin], np.diff(edges)[edge]
    within = np.cumsum(sizes) - sizes - (np.cumsum(whole_words) - whole_words)[origin]
    segments["words"], segments["joins"], segments["skip"], segments["period"] = sizes, -1, 0, 0
    segments["offset"] += within * segments["stride"]
    segments["after"] = np.where(
        segments["after"] < 0, -1, np.searchsorted(origin, segments["after"], "right") - 1
    )
    # Where a segment and all its receivers run backwards, they may all run forwards instead.
    turns = (np.bincount(edge, segments["stride"] != -1) == 0)[edge]
    segments["offset"][turns] -= sizes[turns] - 1
    segments["stride"][turns] = 1

    gives, sender_of = segments["action"] & GIVES > 0, np.zeros(edges.size, np.int64)
    sender_of[edge[gives]] = np.flatnonzero(gives)
    segments["sender"] = np.where(gives, -1, sender_of[edge])
    # A receiver that is not ready holds up the whole stream behind its words.
    is_first = (steps["joins"][origin] < 0) & (within == 0)
    return segments, Cut(origin, whole_words, np.where(gives & ~is_first, sender_of[edge - 1], -1))


def _moves_and_matches(steps: Steps, addresses: Ints, transfer: Ints) -> Bools:
    """For each step, whether its transfer has no window or FIFO, and moves or strides its words."""
    source = np.where(steps["sender"] < 0, np.arange(steps.size), steps["sender"])
    differs = (steps["words"] != steps["words"][source]) | (steps["action"] & DRAINS > 0)
    differs |= (steps["joins"] >= 0) | (steps["skip"] != 0) | (steps["period"] != 0)
    moves = (addresses != addresses[source]) | (steps["stride"] != np.sign(steps["stride"][source]))
    moves |= np.abs(steps["stride"]) != 1
    is_whole = (np.bincount(transfer, moves) > 0) & (np.bincount(transfer, differs) == 0)
    return np.asarray(is_whole[transfer])


def _givers(steps: Steps) -> Ints:
    """The steps that give words, stream after stream."""
    givers = np.flatnonzero(steps["action"] & GIVES)
    return givers[np.argsort(heads(steps)[givers], kind="stable")]


def _fifo_waits(segments: Steps, origin: Ints) -> Ints:
    """Return the segment that each segment must wait for because of a FIFO, or -1.

    A segment is put in the FIFO only once there is room for all of it, and is drained only once it
    is all there. A real FIFO is less strict, so it cannot deadlock where this one does not.
    """
    waits = np.where(segments["action"] & DRAINS, segments["sender"], -1).astype(np.int64)
    drains = np.flatnonzero(waits >= 0)
    drains = drains[np.argsort(segments["pe"][drains], kind="stable")]
    fills = segments[waits[drains]]
    if np.any(too_long := fills["words"] > fills["fifo"]):
        raise CheckError(f"step {origin[waits[drains]][too_long][0]} has too short a FIFO.")
    so_far = np.cumsum(fills["words"], dtype=np.int64)
    # Find the drain that makes room for each segment. If that drain is another PE's, there is room
    # from the start.
    frees = np.searchsorted(so_far, so_far - fills["fifo"])
    is_needed = (so_far > fills["fifo"]) & (fills["pe"][frees] == fills["pe"])
    waits[waits[drains]] = np.where(is_needed, drains[frees], -1)
    return waits
