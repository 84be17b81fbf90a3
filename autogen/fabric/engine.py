"""The simulator's inner loop: one cycle of one tile (a router and its PE) at a time.

Words wait in *lanes*: a ring of slots for each colour at each port, which holds the words in flight
on the link or ramp too. A *switch* is one colour at one router, with its current route. What a tile
does in a cycle depends only on the state at the start of that cycle, so the order of tiles does not
matter. A tile is visited only while it has work, so time follows the words moved.

A slot may bear a *mark*, which is a stream's ending: on its last word, to advance the sender's
switch, or as a control wavelet in a slot of its own.

On most machines a port or a link moves a word a cycle. On a *paced* one it has a *clock*, which
says when it has done with its last word. If a word takes less than a cycle, the cycles here are
*ticks*, of which the machine's cycle has several.

Nothing travels more than a tile a cycle. So the grid is cut in *bands* of at least a row, and one
sweep runs several cycles, each a band behind the last, while those bands are still in the cache.

All records lie in one unsigned array, `cells`, and point to each other by offset, with 0 for none.
The constants below name their fields. The loop reaches every array through a `pointer`, because
numba's counting of references to arrays would make it 25 times slower. A small run is interpreted,
and there a value must fit the array that it is stored in.

numba notices a change only in a kernel's own file. So the whole loop is in this one, and a change
to the fields must come with one to mesh.py.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from waferfold.autogen.ir.program import ADVANCE_OWN, RAMP, RESET_ALL
from waferfold.autogen.ir.steps import ADDS, GIVES, KEEPS, RECEIVES, RELAY, SEND, SENDS, TAKES
from waferfold.support.arrays import Floats, Ints
from waferfold.support.jit import inline, kernel, lowest_bit, pointer, prefetch

Cells = NDArray[np.uint32]

# The fields of a lane. HEAD and TAIL are the next slots to take and to fill, PUT counts the words
# put so far, and NEEDED_BY is the step that they are for. AWAITED_BY is the switch that found it
# empty, and went IDLE. A lane's ring starts with just the slots that full speed needs, which keeps
# it in the cache, and takes in up to SPARE more when it backs up.
NEEDED_BY, PRODUCER, CONSUMER, SPARE, HEAD, TAIL, PUT, LATENCY, AWAITED_BY, LANE_SIZE = range(10)
# A slot. STAMP is when its word arrives or, with the bit EMPTY, when it may be filled again.
WORD, STAMP, NEXT_SLOT, MARKED_AT, SLOT_SIZE = range(5)
EMPTY = 2**31
# A marked slot arrives at MARKED_AT. Its STAMP is MARKED plus its mark, which is past any cycle. So
# it never takes the fast path through a router, and an unmarked word pays for no test.
MARKED = EMPTY - 8
# A switch is a copy of its current ROUTE, which is 0 if it never moves. LEFT is the words until a
# counted route ends. TO lists lanes, and ends in a 0. A route that is ALONE has no filter, and one
# output, which no other colour uses. WANTS is the ports that the word at hand needs.
ROUTE, FILTER, PORTS, WANTS, SERVED_AT, IDLE, FROM, LEFT, ALONE, TO = range(10)
SWITCH_SIZE = TO + 6
# The rest of a route is needed only when its switch moves.
NEXT_ROUTE, FIRST_ROUTE, ROUTE_SIZE = range(SWITCH_SIZE, SWITCH_SIZE + 3)
# A counter filter.
COUNT, PERIOD, KEPT, FILTER_SIZE = range(4)
# A step. BEGAN and ENDED are cycles, and 0 until it begins or ends. THROUGH counts its input lane's
# words up to the step's own last word.
ACTION, IN, OUT, AT, STOP, BEGAN, ENDED, AFTER = range(8)
NEXT_IN, NEXT_OUT, RANK, THROUGH, NEXT_ON_LANE, STRIDE, ENDING = range(8, 15)
# PACE says which of the state's `paces` a step's words take. In a kernel, a step may wait a DELAY
# beyond the gap, and counts towards a JOIN. That is a record like a step's, which has ENDED once
# all the PE's steps of one stage have: THROUGH counts those that are left.
PACE, DELAY, JOIN, STEP_SIZE = range(15, 19)
# The action of a step that has only its control wavelet left to send.
COMMANDS = 64
# A tile: its switches, the step at each port of its PE, and when the ports are free. Calls that run
# at once are on different *strands*, and each further strand has such a record for each tile.
FIRST_SWITCH, END_SWITCH, IN_STEP, OUT_STEP, IN_FREE, OUT_FREE, TILE_SIZE = range(7)
# `cells` begins with a lane that never holds a word, for a finished switch, and then the tiles.
TILES = LANE_SIZE + SLOT_SIZE
# The counters. NOW starts at 1, so that a cycle is never 0. FREE_SLOT is the next spare slot.
NOW, TIMERS_DONE, TIMERS_SET, STEPS_LEFT, STARTED, HOPS, FREE_SLOT = range(7)
# A tile's clocks: one for each link, then the PE's ports, and whether it last moved a word inward.
IN_CLOCK, OUT_CLOCK, RECEIVED_LAST, CLOCKS = range(RAMP, RAMP + 4)
ROUNDING = 1e-6  # a clock is a sum of many fractions
LAST_CYCLE = 2**31 - 2**22
SWEEP_CYCLES = 8
AHEAD = 4 * SWEEP_CYCLES  # the cycles that `awake` holds

F32, I32, F16, BF16, I16 = range(5)
SUM, MAX, MIN, PROD = range(4)


class State(NamedTuple):
    """The simulator's state: the records in `cells`, the `counters`, and what is listed below.

    ranks:   the rank of the word in each slot, if links `favour_earlier` streams
    memory:  [tile, address], with `words` addresses
    homes:   the word of memory that each address means, for those that lie past its end
    halves:  the value of each 16-bit pattern
    rounded: [address, half], the summed sizes of the results that were rounded
    timers:  pairs of a cycle too far off for `awake`, and a tile to wake then. EMPTY ends them
    starts:  the same for the start of each router and each late PE
    awake:   [cycle % AHEAD, entry], a bit for each of an entry's 32 tiles
    bands:   the last cycle at which a band has a tile awake. It has 1 << `band_shift` entries
    ready:   room to list one tile's switches
    clocks:  [tile, clock], if the machine is paced
    paces:   the ticks that a step may take for each word
    word_ticks: the time of a word that is only moved
    longest_word: the most by which a step can outlast the tick of its last word; 0 if not paced
    patience: how long before a step may begin its tile stays awake for it
    """

    cells: Cells
    ranks: Cells
    memory: Cells
    homes: Ints
    halves: Floats
    rounded: Floats
    timers: Cells
    starts: Ints
    awake: Ints
    bands: Ints
    ready: Ints
    counters: Ints
    clocks: Floats
    paces: Floats
    favour_earlier: bool
    words: int
    entries: int
    band_shift: int
    dtype: int
    op: int
    gap: int
    ticks: int
    word_ticks: float
    full_duplex: bool
    longest_word: int
    patience: int
    tiles: int
    strands: int


@inline
def _with_pointers(s: State) -> State:
    records = pointer(s.cells), pointer(s.ranks)
    data = pointer(s.memory), pointer(s.homes), pointer(s.halves), pointer(s.rounded)
    wakes = pointer(s.timers), pointer(s.starts), pointer(s.awake), pointer(s.bands)
    scalars: Any = s[14:]
    rest = pointer(s.ready), pointer(s.counters), pointer(s.clocks), pointer(s.paces)
    return State(*records, *data, *wakes, *rest, *scalars)


@inline
def _pick(a: Any, b: Any, op: int) -> Any:
    if op == PROD:
        return a * b
    return a + b if op == SUM else b if (b > a if op == MAX else b < a) else a


@inline
def _narrow(value: float, dtype: int) -> int:
    """The bits of the nearest f16 or bf16, ties to even."""
    bits = int(np.float32(value).view(np.int32))
    sign, size = bits >> 16 & 0x8000, bits & 0x7FFFFFFF
    if dtype == BF16:
        return sign | (size + 0x7FFF + (size >> 16 & 1)) >> 16
    if size < 113 << 23:  # subnormal
        return sign | int(np.rint(abs(value) * 2.0**24))
    return sign | min((size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13, 0x7C00)


@inline
def _combine(state: State, a: int, b: int, word: int) -> int:
    """Combine two words. A result that had to be rounded adds its size to `rounded`."""
    dtype, op, halves, rounded = state.dtype, state.op, state.halves, state.rounded
    if dtype == F32:
        x, y = np.uint32(a).view(np.float32), np.uint32(b).view(np.float32)
        result = _pick(x, y, op)
        if op == SUM:  # taking the larger term from a sum is exact, so this finds any rounding
            rounded[2 * word] += float(abs(result) * ((result - x != y) | (result - y != x)))
        return int(np.float32(result).view(np.uint32))
    if dtype == I32:
        return int(_pick((a ^ 2**31) - 2**31, (b ^ 2**31) - 2**31, op)) & 0xFFFFFFFF
    both = 0
    for half in range(2):
        exact = _pick(halves[a >> 16 * half & 0xFFFF], halves[b >> 16 * half & 0xFFFF], op)
        bits = int(exact) & 0xFFFF if dtype == I16 else _narrow(exact, dtype)
        if dtype != I16 and halves[bits] != exact:
            rounded[2 * word + half] += abs(exact)
        both |= bits << 16 * half
    return both


@inline
def _wake(state: State, cycle: int, entry: int, tiles: int) -> None:
    at = (cycle & AHEAD - 1) * state.entries + entry
    if not state.awake[at]:
        band = entry >> state.band_shift
        state.bands[band] = max(state.bands[band], cycle)
    state.awake[at] |= tiles


@inline
def _wake_tile(state: State, cycle: int, tile: int) -> None:
    _wake(state, cycle, tile >> 5, 1 << (tile & 31))


@inline
def _has_room(state: State, lane: int, tail: int, now: int) -> bool:
    """Whether a word can go in the lane's `tail`. If need be, the ring grows by a spare slot."""
    cells = state.cells
    if cells[tail + STAMP] ^ EMPTY <= now:
        return True
    if not cells[lane + SPARE]:
        return False
    spare = state.counters[FREE_SLOT]
    state.counters[FREE_SLOT] += SLOT_SIZE
    cells[lane + SPARE] -= 1
    for field in range(SLOT_SIZE):
        cells[spare + field] = cells[tail + field]
    if state.favour_earlier:
        state.ranks[spare + WORD] = state.ranks[tail + WORD]
    if cells[tail + STAMP] < EMPTY:
        cells[lane + HEAD] = spare
    cells[tail + STAMP], cells[tail + NEXT_SLOT] = EMPTY, spare
    return True


@inline
def _take(cells: Cells, lane: int, head: int, now: int) -> Any:
    cells[lane + HEAD], cells[head + STAMP] = cells[head + NEXT_SLOT], EMPTY + now + 1
    return cells[head + WORD]


@inline
def _put(state: State, lane: int, tail: int, now: int, word: int) -> None:
    """Fill the lane's `tail`, and wake a switch that waits for it."""
    cells = state.cells
    cells[tail + WORD], cells[tail + STAMP] = word, now + cells[lane + LATENCY]
    cells[lane + TAIL] = cells[tail + NEXT_SLOT]
    cells[lane + PUT] += 1
    if cells[lane + AWAITED_BY]:
        cells[cells[lane + AWAITED_BY] + IDLE] = 0
        cells[lane + AWAITED_BY] = 0
        _wake_tile(state, now + 1, cells[lane + CONSUMER])


@inline
def _arbitrate(state: State, count: int) -> int:
    """Keep in `ready` the switches that get their ports, and return how many.

    The ramp goes to the colour that the PE needs first. A link goes to the colour served longest
    ago, or with `favour_earlier` to the stream that is consumed first.
    """
    cells, ready, on_ramp, soonest = state.cells, state.ready, 0, 2**62
    for at in range(count):
        switch = ready[at]
        if cells[switch + WANTS] >> RAMP:
            lane = cells[switch + TO]
            step = cells[lane + NEEDED_BY]
            while step and cells[step + THROUGH] <= cells[lane + PUT]:
                step = cells[step + NEXT_ON_LANE]
            cells[lane + NEEDED_BY] = step
            if (step or 2**32) < soonest:
                on_ramp, soonest = switch, step or 2**32
    granted = busy = 0
    while True:
        winner, lowest = -1, 2**62
        for at in range(granted, count):
            switch, ports = ready[at], cells[ready[at] + WANTS]
            if not ports & busy and (not ports >> RAMP or switch == on_ramp):
                head = cells[cells[switch + FROM] + HEAD]
                key = (
                    state.ranks[head + WORD] if state.favour_earlier else cells[switch + SERVED_AT]
                )
                if key < lowest:
                    winner, lowest = at, key
        if winner < 0:
            return granted
        busy |= cells[ready[winner] + WANTS]
        ready[granted], ready[winner] = ready[winner], ready[granted]
        granted += 1


@inline
def _run_router(state: State, at: int, now: int) -> bool:
    """Pass a word on each colour whose outputs all have room. Return whether more is to do."""
    cells, count, busy = state.cells, 0, False
    for switch in range(cells[at + FIRST_SWITCH], cells[at + END_SWITCH], SWITCH_SIZE):
        if cells[switch + IDLE]:
            continue
        source = cells[switch + FROM]
        head = cells[source + HEAD]
        arrives = cells[head + STAMP]
        if arrives >= EMPTY:
            cells[source + AWAITED_BY], cells[switch + IDLE] = switch, 1
        elif arrives > now and (arrives < MARKED or cells[head + MARKED_AT] > now):
            busy = True
        elif arrives < MARKED and cells[switch + ALONE]:
            lane = cells[switch + TO]
            tail = cells[lane + TAIL]
            if _has_room(state, lane, tail, now):
                _copy_word(state, head, lane, tail, now)
                _release_word(state, switch, source, head, now)
                busy = True
        elif _all_have_room(state, _first_output(cells, switch, arrives), now):
            state.ready[count] = switch
            count += 1
    if count:
        _serve_ready(state, (at - TILES) // TILE_SIZE * CLOCKS, count, now)
    return busy or count > 0


@inline
def _all_have_room(state: State, to: int, now: int) -> bool:
    """Whether every lane that is listed from `to` on can take a word."""
    cells = state.cells
    while cells[to] and _has_room(state, cells[to], cells[cells[to] + TAIL], now):
        to += 1
    return not cells[to]


@inline
def _first_output(cells: Cells, switch: int, stamp: int) -> int:
    """Set the switch's WANTS for this word, and return where in TO the word's outputs begin.

    A ramp comes first in TO. It takes no control wavelet, and no word that a filter rejects.
    """
    counter = cells[switch + FILTER]
    if not counter and stamp < MARKED:
        return switch + TO
    ports = cells[switch + WANTS] = cells[switch + PORTS]
    rejects = counter and cells[counter + COUNT] >= cells[counter + KEPT]
    if ports >> RAMP and (rejects or stamp > MARKED + ADVANCE_OWN):
        cells[switch + WANTS] = ports & (1 << RAMP) - 1
        return switch + TO + 1
    return switch + TO


@inline
def _serve_ready(state: State, clocks: int, count: int, now: int) -> None:
    """Pass a word for each of the switches in `ready` that gets its ports.

    Only a link that colours share needs its clock: any other keeps the pace of its PEs.
    """
    cells, ready = state.cells, state.ready
    if state.word_ticks > 1:
        count = _with_free_links(state, clocks, count, now)
    if count > 1 and _ports_conflict(cells, ready, count):
        count = _arbitrate(state, count)
    for at in range(count):
        switch = ready[at]
        source, to = cells[switch + FROM], switch + TO
        head = cells[source + HEAD]
        for link in range(RAMP if state.word_ticks > 1 else 0):
            if cells[switch + WANTS] >> link & 1:
                _run_clock(state, clocks + link, state.word_ticks, now)
        if cells[switch + FILTER] or cells[head + STAMP] > MARKED:
            _pass_filtered_or_marked(state, switch, source, head, now)
            continue
        while cells[to]:
            _copy_word(state, head, cells[to], cells[cells[to] + TAIL], now)
            to += 1
        _release_word(state, switch, source, head, now)
        cells[switch + SERVED_AT] = now


@inline
def _is_busy(state: State, clock: int, now: int) -> bool:
    """Whether a port or a link is taken up with its last word for all of this tick."""
    return bool(state.clocks[clock] > now + 1 - ROUNDING)


@inline
def _run_clock(state: State, clock: int, ticks: float, now: int) -> None:
    state.clocks[clock] = max(state.clocks[clock], now) + ticks


@inline
def _with_free_links(state: State, clocks: int, count: int, now: int) -> int:
    """Keep in `ready` the switches whose links are all free, and return how many."""
    busy = kept = 0
    for link in range(RAMP):
        busy |= int(_is_busy(state, clocks + link, now)) << link
    for at in range(count):
        if not state.cells[state.ready[at] + WANTS] & busy:
            state.ready[kept] = state.ready[at]
            kept += 1
    return kept


@inline
def _ports_conflict(cells: Cells, ready: Ints, count: int) -> bool:
    """Whether two of the switches in `ready` want one port."""
    wanted = contested = 0
    for at in range(count):
        contested |= wanted & cells[ready[at] + WANTS]
        wanted |= cells[ready[at] + WANTS]
    return contested != 0


@inline
def _pass_filtered_or_marked(state: State, switch: int, source: int, head: int, now: int) -> None:
    """Pass a word that meets a filter, or bears a mark."""
    cells = state.cells
    mark, counter = cells[head + STAMP] - MARKED, cells[switch + FILTER]
    to = switch + TO + (cells[switch + WANTS] != cells[switch + PORTS])
    while cells[to]:
        tail = cells[cells[to] + TAIL]
        _copy_word(state, head, cells[to], tail, now)
        if mark > ADVANCE_OWN:
            _mark(cells, cells[to], tail, mark)
            state.counters[HOPS] -= 1
        to += 1
    if counter and mark <= ADVANCE_OWN:
        cells[counter + COUNT] = (cells[counter + COUNT] + 1) % cells[counter + PERIOD]
    _release_word(state, switch, source, head, now)
    cells[switch + SERVED_AT], cells[switch + WANTS] = now, cells[switch + PORTS]
    route = cells[switch + ROUTE]
    if mark > 0 and route:
        following = cells[route + (FIRST_ROUTE if mark == RESET_ALL else NEXT_ROUTE)]
        if following:  # a switch with nowhere to go ignores its command
            _move_switch(cells, switch, following, now)


@inline
def _mark(cells: Cells, lane: int, slot: int, mark: int) -> None:
    """Mark the slot that was just filled. A control wavelet is not counted among the words."""
    cells[slot + MARKED_AT], cells[slot + STAMP] = cells[slot + STAMP], MARKED + mark
    if mark > ADVANCE_OWN:
        cells[lane + PUT] -= 1


@inline
def _move_switch(cells: Cells, switch: int, route: int, now: int) -> None:
    """Make `route` the switch's current route. If it is 0, the switch passes nothing more."""
    for field in range(SWITCH_SIZE):
        cells[switch + field] = cells[route + field] if route else 0
    cells[switch + SERVED_AT] = now


@inline
def _copy_word(state: State, head: int, lane: int, tail: int, now: int) -> None:
    cells = state.cells
    _put(state, lane, tail, now, cells[head + WORD])
    state.counters[HOPS] += cells[lane + PRODUCER] != cells[lane + CONSUMER]
    if state.favour_earlier:
        state.ranks[tail + WORD] = state.ranks[head + WORD]


@inline
def _release_word(state: State, switch: int, source: int, head: int, now: int) -> None:
    """Free the slot of a word that was passed on. A counted route counts it."""
    cells = state.cells
    if head == cells[source + TAIL]:  # it was full, so its producer may be asleep
        _wake_tile(state, now + 1, cells[source + PRODUCER])
    _take(cells, source, head, now)
    if cells[switch + LEFT]:
        cells[switch + LEFT] -= 1
        if not cells[switch + LEFT]:
            _move_switch(cells, switch, cells[cells[switch + ROUTE] + NEXT_ROUTE], now)


@inline
def _first_cycle(cells: Cells, at: int, step: int, gap: int) -> int:
    """Return when a step may begin, or EMPTY if it waits for one that has not ended."""
    action, after, first = cells[step + ACTION], cells[step + AFTER], 0
    if (action & SENDS and cells[at + OUT_STEP] != step) or (after and not cells[after + ENDED]):
        return EMPTY
    if action & RECEIVES:
        first = int(cells[at + IN_FREE])
    if action & SENDS:
        first = max(first, int(cells[at + OUT_FREE]))
    if after:
        first = max(first, int(cells[after + ENDED]) + gap)
    return first + int(cells[step + DELAY])


@inline
def _run_step(state: State, tile: int, at: int, step: int, now: int) -> bool:
    """Move one word of a PE's step, if it can move. Return whether there is more to do."""
    cells = state.cells
    action, place = cells[step + ACTION], cells[step + AT]
    source, sink = cells[step + IN], cells[step + OUT]
    head, tail = cells[source + HEAD], cells[sink + TAIL]
    if action & TAKES and cells[head + STAMP] > now:
        return bool(cells[head + STAMP] < EMPTY)
    if action & GIVES and not _has_room(state, sink, tail, now):
        return False
    if not cells[step + BEGAN]:
        # A timer wakes the tile, but may be early by the time of the last word before the gap.
        first = _first_cycle(cells, at, step, state.gap)
        if now < first:
            return first <= now + state.patience
        cells[step + BEGAN] = now
    clock = tile * CLOCKS + (OUT_CLOCK if state.full_duplex and not action & RECEIVES else IN_CLOCK)
    if state.longest_word:
        # A step that passes words on keeps another strand's sends from the port out.
        holds_both = state.strands > 1 and state.full_duplex and action & RELAY == RELAY
        out_clock = tile * CLOCKS + OUT_CLOCK
        if _is_busy(state, clock, now) or (holds_both and _is_busy(state, out_clock, now)):
            return True
        _run_clock(state, clock, state.paces[cells[step + PACE]], now)
        if holds_both:
            _run_clock(state, out_clock, state.word_ticks, now)
        state.clocks[tile * CLOCKS + RECEIVED_LAST] = action & RECEIVES

    cells[step + AT] = place + cells[step + STRIDE] & 0xFFFFFFFF  # a stride may be negative
    if place >= state.words:
        place = state.homes[np.int64(place)]
    word = state.memory[tile * state.words + place]
    if action & TAKES:
        arrived = _take(cells, source, head, now)
        word = _combine(state, word, arrived, place) if action & ADDS else arrived
    if action & GIVES:
        if state.favour_earlier:
            state.ranks[tail + WORD] = cells[step + RANK]
        _put(state, sink, tail, now, word)
    if action & KEEPS or not action & GIVES:
        state.memory[tile * state.words + place] = word

    if cells[step + AT] == cells[step + STOP]:
        ended = now + 1
        if state.longest_word:  # a step lasts for whole cycles, and the first begins at tick 1
            cycles = int((state.clocks[clock] - 1 - ROUNDING) / state.ticks) + 1
            ended = cycles * state.ticks + 1
        _end_step(state, tile, at, step, tail, now, ended)
    return True


@inline
def _end_step(
    state: State, tile: int, at: int, step: int, last_slot: int, now: int, ended: int
) -> None:
    """Free the step's ports once the gap is over. A control wavelet leaves in its last cycle."""
    cells, free = state.cells, ended + state.gap
    action, ending = cells[step + ACTION], cells[step + ENDING]
    cells[step + ENDED] = ended
    if action & RECEIVES:
        cells[at + IN_STEP], cells[at + IN_FREE] = cells[step + NEXT_IN], free
    if ending == ADVANCE_OWN:
        _mark(cells, cells[step + OUT], last_slot, ending)
    if ending > ADVANCE_OWN:
        cells[step + ACTION], cells[at + OUT_FREE] = COMMANDS, max(free - 1, ended)
        _set_timer(state, tile, now + max(state.gap, 1))
    else:
        _retire(state, step, ended)
        if action & SENDS:
            cells[at + OUT_STEP], cells[at + OUT_FREE] = cells[step + NEXT_OUT], free
    _set_timer(state, tile, now + 1 + state.gap)


@inline
def _retire(state: State, step: int, ended: int) -> None:
    """Count a step as done. Until its join has ended, that keeps the latest end in BEGAN."""
    cells, join = state.cells, state.cells[step + JOIN]
    state.counters[STEPS_LEFT] -= 1
    if join:
        cells[join + BEGAN] = max(int(cells[join + BEGAN]), ended)
        cells[join + THROUGH] -= 1
        if not cells[join + THROUGH]:
            cells[join + ENDED] = cells[join + BEGAN]


@inline
def _set_timer(state: State, tile: int, cycle: int) -> None:
    if state.gap < 2 * SWEEP_CYCLES:
        _wake_tile(state, cycle, tile)
    else:
        timer = state.counters[TIMERS_SET]
        state.timers[timer], state.timers[timer + 1] = cycle, tile
        state.counters[TIMERS_SET] += 2


@inline
def _fire_timers(state: State, timers: Any, done: int, now: int) -> Any:
    """Wake the tiles that are soon due, and return the next timer's cycle. `done` is a counter.

    Timers are sorted to within one sweep, so looking two sweeps ahead misses none of this sweep's.
    """
    counters = state.counters
    while timers[counters[done]] < now + 2 * SWEEP_CYCLES:
        _wake_tile(state, timers[counters[done]], timers[counters[done] + 1])
        counters[done] += 2
    return timers[counters[done]]


@inline
def _send_command(state: State, at: int, step: int, now: int) -> bool:
    """Send a step's control wavelet if it can leave. Return whether there is more to do."""
    cells, sink = state.cells, state.cells[step + OUT]
    tail = cells[sink + TAIL]
    if now < cells[at + OUT_FREE]:
        return bool(cells[at + OUT_FREE] - now <= state.longest_word)
    if not _has_room(state, sink, tail, now):
        return False
    if state.favour_earlier:
        state.ranks[tail + WORD] = cells[step + RANK]
    _put(state, sink, tail, now, 0)
    _mark(cells, sink, tail, cells[step + ENDING])
    cells[at + OUT_STEP], cells[at + OUT_FREE] = cells[step + NEXT_OUT], now + 1
    _retire(state, step, max(int(cells[step + ENDED]), now + 1 - state.gap))
    return True


@inline
def _run_strand(state: State, tile: int, at: int, now: int) -> bool:
    """Run a PE's steps. A plain send, or a control wavelet, runs beside the step at the input."""
    cells, busy = state.cells, False
    receiving, sending = cells[at + IN_STEP], cells[at + OUT_STEP]
    is_plain = sending and cells[sending + ACTION] & (SENDS | RECEIVES) == SEND
    first, second = receiving, sending if is_plain else 0
    if not state.full_duplex and state.clocks[tile * CLOCKS + RECEIVED_LAST]:
        first, second = second, first  # the two take turns
    if first:
        busy |= _run_step(state, tile, at, first, now)
    if second:
        busy |= _run_step(state, tile, at, second, now)
    if sending and cells[sending + ACTION] == COMMANDS:
        busy |= _send_command(state, at, sending, now)
    return busy


@inline
def _run_band(state: State, band: int, now: int) -> int:
    """Run one cycle of a band's awake tiles, and return how many there were."""
    due, visits = (now & AHEAD - 1) * state.entries, 0
    # Each strand has the ports first in turn, for as long as a word takes each way.
    first = (now >> 1) % state.strands if state.strands > 1 else 0
    for entry in range(band << state.band_shift, band + 1 << state.band_shift):
        tiles, state.awake[due + entry], busy_tiles = state.awake[due + entry], 0, 0
        while tiles:
            tile = entry << 5 | lowest_bit(tiles)
            busy = _run_router(state, TILES + tile * TILE_SIZE, now)
            for turn in range(state.strands):
                strand = first + turn - state.strands * (first + turn >= state.strands)
                at = TILES + (strand * state.tiles + tile) * TILE_SIZE
                busy |= _run_strand(state, tile, at, now)
            if busy:
                busy_tiles |= tiles & -tiles
            tiles &= tiles - 1
            visits += 1
        if busy_tiles:
            _wake(state, now + 1, entry, busy_tiles)
    return visits


@inline
def _fetch_band(state: State, band: int, now: int) -> None:
    """Start loading the words that a band's PEs reach in this sweep.

    Each PE's words lie on a separate page, so the processor would wait for them one PE at a time.
    """
    cells = state.cells
    for entry in range(band << state.band_shift, band + 1 << state.band_shift):
        tiles = state.awake[(now & AHEAD - 1) * state.entries + entry]
        while tiles:
            tile = entry << 5 | lowest_bit(tiles)
            at = TILES + tile * TILE_SIZE
            for step in (cells[at + IN_STEP], cells[at + OUT_STEP]):
                if step:
                    first = tile * state.words + cells[step + AT]
                    prefetch(state.memory, first)
                    prefetch(state.memory, first + SWEEP_CYCLES - 1)
            tiles &= tiles - 1


@kernel
def advance(arrays: State, visits: int) -> bool:
    """Run whole sweeps until about `visits` tiles were visited. False once nothing can move."""
    state = _with_pointers(arrays)
    bands, count, counters = state.bands, arrays.bands.size, state.counters
    while visits > 0 and counters[NOW] < LAST_CYCLE:
        now = counters[NOW]
        next_timer = _fire_timers(state, state.timers, TIMERS_DONE, now)
        due = min(next_timer, _fire_timers(state, state.starts, STARTED, now))
        horizon = -1
        for front in range(count + SWEEP_CYCLES):
            if front < count and bands[front] >= now:
                horizon = front + 2 * SWEEP_CYCLES
                _fetch_band(state, front, now)
            for lag in range(SWEEP_CYCLES if front <= horizon else 0):
                band = front - lag
                if 0 <= band < count and bands[band] >= now + lag:
                    visits -= _run_band(state, band, now + lag)
        if horizon < 0 and due == EMPTY:
            return False
        counters[NOW] = due - SWEEP_CYCLES if horizon < 0 else now + SWEEP_CYCLES
    return True
