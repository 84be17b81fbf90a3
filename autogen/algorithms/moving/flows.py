"""The time of streams that overlap freely, as those of a checkerboard do.

A PE of a checkerboard sends along one line and hears another. So no line can be timed by itself,
as in `timing.py`, and a stream may meet any other. Here all are followed in order of time.

A stream *flows* at one word a beat, or at 1/n of that while n flowing streams use one of its
*parts*: a link or, without full duplex, a PE. Its pace changes only when it or another reaches a
*mark*: a place among its words (see `ir/windows.py`) at which something happens.
"""

import heapq
from typing import NamedTuple

import numpy as np

from waferfold.autogen.analysis.pace import Pace, pace_of
from waferfold.autogen.ir.steps import RECEIVES, SEND, SENDS, Steps, previous_on_port
from waferfold.autogen.ir.windows import places, run_counts, runs_taken, stream_heads, stream_words
from waferfold.perfmodel.machine.grid import Grid
from waferfold.perfmodel.model.costs import Costs
from waferfold.support.arrays import Floats, Ints, spread
from waferfold.support.jit import kernel

# What happens at a mark, in the order that holds at one place. A use of a part ends, a step ends,
# the stream waits for a step's PE, or a use begins.
_LEAVES, _ENDS, _WAITS, _TAKES = range(4)
_LINKS = 4  # that leave a router
_PASSES_A_MARK = 8  # its work, in passes through a simple loop


class _Streams(NamedTuple):
    """The marks of all the streams, and their *uses* of parts. Both are sorted by stream.

    A `first` says where each stream's or part's entries begin, and has one more for the end.

    item:     the step or the use that a mark is about
    away:     the beats from when a word would leave the first send to when the mark's step has it
    users:    the uses, sorted by part
    previous: for each step, the two that its PE must end first, or -1
    """

    first_mark: Ints
    place: Ints
    event: Ints
    item: Ints
    away: Floats
    first_use: Ints
    stream: Ints
    part: Ints
    first_user: Ints
    users: Ints
    previous: Ints
    words: Ints


def flow_times(grid: Grid, steps: Steps, costs: Costs, ready: Floats) -> tuple[Floats, Floats]:
    """Time some runs, as `Task.timing` does."""
    pace, free, ends = pace_of(costs, 1), ready.copy(), np.zeros(len(ready))
    streams = _streams(grid, steps, pace)
    for run, own in enumerate(ready):
        starts = own[steps["pe"]] / pace.word
        ended = _follow.sized(_PASSES_A_MARK * streams.place.size)(streams, starts, pace.gap)
        np.maximum.at(free[run], steps["pe"], pace.word * (ended + pace.gap))
        ends[run] = pace.word * ended.max()
    return free, ends


def stream_ends(grid: Grid, steps: Steps) -> tuple[Ints, Ints, Ints]:
    """For each stream: its first send, and the PEs where its path begins and ends."""
    head = stream_heads(steps)
    own, pes = np.unique(head), steps["pe"].astype(np.int64)
    last = np.zeros(steps.size, np.int64)
    last[head[steps["action"] == SEND]] = pes[steps["action"] == SEND]
    order = np.lexsort((grid.hops(last[head], pes), steps["action"] != SEND, head))
    return own, last[own], pes[order][np.searchsorted(head[order], own, "right") - 1]


def _streams(grid: Grid, steps: Steps, pace: Pace) -> _Streams:
    pes, words = steps["pe"].astype(np.int64), steps["words"].astype(np.int64)
    sends, every = steps["action"] == SEND, np.arange(steps.size)
    own, begins, ends = stream_ends(grid, steps)
    head, place = stream_heads(steps), places(steps)
    stream, runs = np.searchsorted(own, head), np.where(sends, 1, run_counts(steps))
    # Each step's first place, the words that it moves at a stretch, and the place after its last.
    first, run = np.where(sends, place, place[head] + steps["skip"]), words // runs
    stop = first + (runs - 1) * steps["period"] + run
    hops = grid.hops(begins[stream], pes)
    away = pace.hop * (hops - hops[head]) + pace.through * ~sends

    # A PE that is not ready stalls a stream only at the first word that its queue has no room for.
    whole, rest = np.divmod(int(pace.ramp) + pace.input_queue, run)
    overflow = np.minimum(first + whole * np.maximum(steps["period"], run) + rest, stop - 1)
    marks = [
        (stream, np.where(sends, first, overflow), _WAITS, every, away - (pace.ramp + 1) * ~sends),
        (stream, stop, _ENDS, every, away - pace.output_queue * sends),
    ]

    # Each sender lies behind the last, so a link is in use from the first turn that crosses it.
    user, nth, part = _links(grid, begins, ends)
    turns = every[sends][np.lexsort((-every[sends], hops[sends], stream[sends]))]
    at = np.searchsorted((stream * grid.size + hops)[turns], user * grid.size + nth, "right") - 1
    spells = [(np.arange(user.size), first[turns[at]], (place + stream_words(steps))[own][user])]
    if not pace.full_duplex:  # each step then uses its PE, for as long as its words go by
        receive, begun, length = runs_taken(steps, every[~sends])
        spells.append((user.size + every[sends], first[sends], stop[sends]))
        spells.append((user.size + receive, begun, begun + length))
        user, part = np.append(user, stream), np.append(part, _LINKS * grid.size + pes)
    by_stream = np.argsort(user, kind="stable")
    renumbered = np.argsort(by_stream)
    for use, since, until in spells:
        marks.append((user[use], since, _TAKES, renumbered[use], np.zeros(1)))
        marks.append((user[use], until, _LEAVES, renumbered[use], np.zeros(1)))
    user, part = user[by_stream], part[by_stream]

    columns = zip(*(np.broadcast_arrays(*each) for each in marks), strict=True)
    owner, place, event, item, away = map(np.concatenate, columns)
    order, users = np.lexsort((event, place, owner)), np.argsort(part, kind="stable")
    on_port = np.maximum(previous_on_port(steps, SENDS), previous_on_port(steps, RECEIVES))
    return _Streams(
        first_mark=np.searchsorted(owner[order], np.arange(own.size + 1)),
        place=place[order],
        event=event[order],
        item=item[order],
        away=away[order],
        first_use=np.searchsorted(user, np.arange(own.size + 1)),
        stream=user,
        part=part,
        first_user=np.searchsorted(part[users], np.arange(part.max() + 2)),
        users=users,
        previous=np.column_stack([steps["after"], on_port]),
        words=words,
    )


def _links(grid: Grid, begins: Ints, ends: Ints) -> tuple[Ints, Ints, Ints]:
    """For each link of some paths: the path, the hops before it, and the link's number."""
    which, nth = spread(grid.hops(begins, ends))
    south, east = np.subtract(np.divmod(ends, grid.width), np.divmod(begins, grid.width))
    along = np.minimum(nth, np.abs(east)[which])  # a path takes the row, and then the column
    east, south = np.sign(east)[which], np.sign(south)[which]
    left = begins[which] + east * along + south * grid.width * (nth - along)
    in_row = left % grid.width != ends[which] % grid.width
    return which, nth, _LINKS * left + np.where(in_row, east > 0, 2 + (south > 0))


@kernel
def _follow(streams: _Streams, starts: Floats, gap: float) -> Floats:
    """Return when each step ends, if it begins no sooner than its entry in `starts`."""
    first_mark, place, event, item, away, first_use, stream, part, first_user, users, _, _ = streams
    count, began, ended = first_mark.size - 1, starts.copy(), np.full(starts.size, np.inf)
    # A stream takes `pace` beats a word, or 0 if it is stalled. It is at its next mark when `due`.
    mark, pace, due = first_mark[:-1].copy(), np.zeros(count, np.int64), np.zeros(count)
    is_held, is_counted = np.zeros(part.size, np.bool_), np.zeros(part.size, np.bool_)
    load = np.zeros(first_user.size, np.int64)
    waiter, next_waiter = np.full(starts.size, -1), np.full(count, -1)  # a list for each step
    heap = [(0.0, own) for own in range(count)]
    while heap:
        now, own = heapq.heappop(heap)
        if now != due[own]:  # its pace has changed since
            continue

        # Pass the marks at this place, up to one at which it has to wait.
        here, due[own], pace[own] = place[mark[own]], np.inf, 0
        for at in range(mark[own], first_mark[own + 1]):
            which = item[at]
            if place[at] > here:
                pace[own] = 1
                due[own] = now + place[at] - here
                break
            if event[at] == _ENDS:
                ended[which] = max(now + away[at], began[which] + streams.words[which])
                woken = waiter[which]
                while woken >= 0:
                    due[woken] = now
                    heapq.heappush(heap, (now, woken))
                    woken = next_waiter[woken]
            elif event[at] == _WAITS:
                awaited = -1
                for before in streams.previous[which]:
                    if before >= 0 and ended[before] == np.inf:
                        awaited = before
                    elif before >= 0:
                        began[which] = max(began[which], ended[before] + gap)
                if awaited >= 0:
                    next_waiter[own], waiter[awaited] = waiter[awaited], own
                    break
                if began[which] - away[at] > now:
                    due[own] = began[which] - away[at]
                    break
            else:
                is_held[which] = event[at] == _TAKES
            mark[own] += 1

        # Share out each part whose load has changed.
        touched = {own}
        for use in range(first_use[own], first_use[own + 1]):
            if is_counted[use] != (is_held[use] and pace[own] > 0):
                is_counted[use] = not is_counted[use]
                load[part[use]] += 1 if is_counted[use] else -1
                for user in users[first_user[part[use]] : first_user[part[use] + 1]]:
                    if is_counted[user]:
                        touched.add(stream[user])
        for other in touched:
            beats = min(pace[other], 1)
            for use in range(first_use[other], first_use[other + 1]):
                beats = max(beats, load[part[use]] * is_counted[use])
            is_changed = beats != pace[other]
            if is_changed:
                due[other], pace[other] = now + (due[other] - now) * beats / pace[other], beats
            if (is_changed or other == own) and due[other] < np.inf:
                heapq.heappush(heap, (due[other], other))
    return ended
