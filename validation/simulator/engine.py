"""The simulator's inner loop: one cycle of one tile (a router and its PE) at a time.

Words wait in *lanes*: a ring of slots for each colour at each port, which holds the words in flight
on the link or ramp too. A *switch* is one colour at one router, with its current route. What a tile
does in a cycle depends only on the state at the start of that cycle, so the order of tiles does not
matter. A tile is visited only while it has work, so time follows the words moved.

A slot may bear a *mark*, which is a stream's ending: on its last word, to advance the sender's
switch, or as a control wavelet in a slot of its own.

Nothing travels more than a tile a cycle. So the grid is cut in *bands* of at least a row, and one
sweep runs several cycles, each a band behind the last, while those bands are still in the cache.

All records lie in one unsigned array, `cells`, and point to each other by offset, with 0 for none.
The constants below name their fields. Compared with a 2D array for each kind, this spares the
compiled loop strides and checks for negative indices, which would take most of its time.

The whole loop is in this one file, because numba notices a change only in a kernel's own file.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from waferfold.autogen.ir.program import ADVANCE_OWN, RAMP, RESET_ALL
from waferfold.autogen.ir.steps import ADDS, GIVES, KEEPS, RECEIVES, SEND, SENDS, TAKES
from waferfold.support.arrays import Floats, Ints
from waferfold.support.jit import bare_kernel, inline, lowest_bit, prefetch

Cells = NDArray[np.uint32]

# The fields of a lane. HEAD and TAIL are the next slots to take and to fill, PUT counts the words
# put so far, and NEEDED_BY is the step that they are for. AWAITED is set once the lane's router has
# found it empty, and so may have gone to sleep. A lane's ring starts with just the slots that full
# speed needs, which keeps it in the cache, and takes in more from the list SPARE when it backs up.
NEEDED_BY, PRODUCER, CONSUMER, SPARE, HEAD, TAIL, PUT, LATENCY, AWAITED, LANE_SIZE = range(10)
# A slot. STAMP is when its word arrives or, with the bit EMPTY, when it may be filled again.
WORD, STAMP, NEXT_SLOT, SLOT_SIZE = range(4)
EMPTY = 2**31
# A marked slot's STAMP is MARKED plus its mark, which is past any cycle. So it never takes the fast
# path through a router, and an unmarked word pays for no test.
MARKED = EMPTY - 8
# A switch begins with a copy of its current route, whose ROUTE points to itself. LEFT is the words
# until a counted route ends. TO lists lanes, and ends in a 0. A route that is ALONE has no filter,
# and one output, which no other colour uses. WANTS is the ports that the word at hand needs.
ROUTE, FILTER, PORTS, WANTS, SERVED_AT, FROM, LEFT, ALONE, TO = range(9)
SWITCH_SIZE = TO + 6
# The rest of a route is needed only when its switch moves.
NEXT_ROUTE, FIRST_ROUTE, ROUTE_SIZE = range(SWITCH_SIZE, SWITCH_SIZE + 3)
# A counter filter.
COUNT, PERIOD, KEPT, FILTER_SIZE = range(4)
# A step. BEGAN and ENDED are cycles, and 0 until it begins or ends. THROUGH counts its input lane's
# words up to the step's own last word.
ACTION, IN, OUT, AT, STOP, BEGAN, ENDED, AFTER = range(8)
NEXT_IN, NEXT_OUT, RANK, THROUGH, NEXT_ON_LANE, STRIDE, ENDING, STEP_SIZE = range(8, 16)
# The action of a step that has only its control wavelet left to send.
COMMANDS = 64
# A tile: its switches, the step at each port of its PE, and when the ports are free.
FIRST_SWITCH, END_SWITCH, IN_STEP, OUT_STEP, IN_FREE, OUT_FREE, TILE_SIZE = range(7)
# `cells` begins with a lane that never holds a word, for a finished switch, and then the tiles.
TILES = LANE_SIZE + SLOT_SIZE
# The clock. It starts at 1, so that a cycle is never 0.
NOW, TIMERS_DONE, TIMERS_SET, STEPS_LEFT, STARTED = range(5)
LAST_CYCLE = 2**31 - 2**22
SWEEP_CYCLES = 8
AHEAD = 4 * SWEEP_CYCLES  # the cycles that `awake` holds

F32, I32, F16, BF16, I16 = range(5)
SUM, MAX, MIN = range(3)


class State(NamedTuple):
    """The simulator's state: the records in `cells`, the `clock`, and the arrays below.

    ranks:  the rank of the word in each slot, if links favour the earlier stream; else empty
    marked_at: for each marked slot, when it arrives
    timers: [n, 2], a cycle too far off for `awake`, and a tile to wake then
    starts: [n, 2], the cycle at which each router and each late PE starts, and its tile, by cycle
    awake:  [cycle % AHEAD, entry], a bit for each of an entry's 64 tiles
    bands:  the last cycle at which a band has a tile awake. An entry's band is entry >> band_shift
    ready:  room to list one tile's switches
    homes:  the word of memory that each address means, for those that lie past its end
    """

    cells: Cells
    ranks: Cells
    marked_at: Cells
    timers: Ints
    starts: Ints
    awake: Ints
    bands: Ints
    band_shift: int
    clock: Ints
    ready: Cells
    homes: Cells


@inline
def _pick(a: Any, b: Any, op: int) -> Any:
    return a + b if op == SUM else max(a, b) if op == MAX else min(a, b)


@inline
def _as_float32(word: int) -> np.float32:
    return np.int32(word).view(np.float32)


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
def _combine(
    a: int, b: int, dtype: int, op: int, halves: Floats, rounded: Floats, word: int
) -> int:
    """Combine two words by `op`. A result that had to be rounded adds its size to `rounded`."""
    if dtype == F32:
        x, y = _as_float32(a), _as_float32(b)
        result = _pick(x, y, op)
        if op == SUM:  # taking the larger term from a sum is exact, so this finds any rounding
            rounded[2 * word] += abs(result) * np.float32((result - x != y) | (result - y != x))
        return int(np.float32(result).view(np.int32))
    if dtype == I32:
        return int(_pick(np.float64(np.int32(a)), np.float64(np.int32(b)), op))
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
    if not state.awake[cycle & AHEAD - 1, entry]:
        band = entry >> state.band_shift
        state.bands[band] = max(state.bands[band], cycle)
    state.awake[cycle & AHEAD - 1, entry] |= tiles


@inline
def _wake_tile(state: State, cycle: int, tile: int) -> None:
    _wake(state, cycle, tile >> 6, 1 << (tile & 63))


@inline
def _has_room(state: State, lane: int, tail: int, now: int) -> bool:
    """Whether a word can go in the lane's `tail`. If need be, the ring grows by a spare slot."""
    cells = state.cells
    if cells[tail + STAMP] ^ EMPTY <= now:
        return True
    spare = cells[lane + SPARE]
    if not spare:
        return False
    cells[lane + SPARE] = cells[spare + NEXT_SLOT]
    for field in range(SLOT_SIZE):
        cells[spare + field] = cells[tail + field]
    if MARKED < cells[tail + STAMP] < EMPTY:
        state.marked_at[spare] = state.marked_at[tail]
    if state.ranks.size:
        state.ranks[spare] = state.ranks[tail]
    if cells[tail + STAMP] < EMPTY:
        cells[lane + HEAD] = spare
    cells[tail + STAMP], cells[tail + NEXT_SLOT] = EMPTY, spare
    return True


@inline
def _take(cells: Cells, lane: int, head: int, now: int) -> int:
    cells[lane + HEAD], cells[head + STAMP] = cells[head + NEXT_SLOT], EMPTY + now + 1
    return int(np.int64(cells[head + WORD]))


@inline
def _put(cells: Cells, lane: int, tail: int, now: int, word: int) -> None:
    cells[tail + WORD], cells[tail + STAMP] = word, now + cells[lane + LATENCY]
    cells[lane + TAIL] = cells[tail + NEXT_SLOT]
    cells[lane + PUT] += 1


@inline
def _arbitrate(cells: Cells, ranks: Cells, ready: Cells, count: int) -> int:
    """Keep in `ready` the switches that get their ports, and return how many.

    The ramp goes to the colour that the PE needs first. A link goes to the colour served longest
    ago, or with `ranks` to the stream that is consumed first.
    """
    on_ramp, soonest = 0, 2**62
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
                key = ranks[head] if ranks.size else cells[switch + SERVED_AT]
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
    switch, end = int(np.int64(cells[at + FIRST_SWITCH])), cells[at + END_SWITCH]
    while switch < end:
        switch &= 0xFFFFFFFF  # tells the compiler that it is not negative
        source = cells[switch + FROM]
        head = cells[source + HEAD]
        arrives = cells[head + STAMP]
        if arrives >= EMPTY:
            cells[source + AWAITED] = 1
        elif arrives > now and (arrives < MARKED or state.marked_at[head] > now):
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
        switch += SWITCH_SIZE
    if count:
        _serve_ready(state, count, now)
    return busy or count > 0


@inline
def _all_have_room(state: State, to: int, now: int) -> bool:
    """Whether every lane that is listed from `to` on can take a word."""
    cells, to = state.cells, to & 0xFFFFFFFF
    while cells[to] and _has_room(state, cells[to], cells[cells[to] + TAIL], now):
        to = to + 1 & 0xFFFFFFFF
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
def _serve_ready(state: State, count: int, now: int) -> None:
    """Pass a word for each of the switches in `ready` that gets its ports."""
    cells, ready = state.cells, state.ready
    if count > 1 and _ports_conflict(cells, ready, count):
        count = _arbitrate(cells, state.ranks, ready, count)
    for at in range(count):
        switch = ready[at]
        source, to = cells[switch + FROM], switch + TO
        head = cells[source + HEAD]
        if cells[switch + FILTER] or cells[head + STAMP] > MARKED:
            _pass_filtered_or_marked(state, switch, source, head, now)
            continue
        while cells[to]:
            _copy_word(state, head, cells[to], cells[cells[to] + TAIL], now)
            to = to + 1 & 0xFFFFFFFF
        _release_word(state, switch, source, head, now)
        cells[switch + SERVED_AT] = now


@inline
def _ports_conflict(cells: Cells, ready: Cells, count: int) -> bool:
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
    mark, counter = int(np.int64(cells[head + STAMP])) - MARKED, cells[switch + FILTER]
    to = switch + TO + (cells[switch + WANTS] != cells[switch + PORTS])
    while cells[to]:
        tail = cells[cells[to] + TAIL]
        _copy_word(state, head, cells[to], tail, now)
        if mark > ADVANCE_OWN:
            _mark(state, cells[to], tail, mark)
        to += 1
    if counter and mark <= ADVANCE_OWN:
        cells[counter + COUNT] = (cells[counter + COUNT] + 1) % cells[counter + PERIOD]
    _release_word(state, switch, source, head, now)
    cells[switch + SERVED_AT], cells[switch + WANTS] = now, cells[switch + PORTS]
    if mark > 0:
        following = cells[
            cells[switch + ROUTE] + (FIRST_ROUTE if mark == RESET_ALL else NEXT_ROUTE)
        ]
        if following:  # a switch with nowhere to go ignores its command
            _move_switch(cells, switch, following, now)


@inline
def _mark(state: State, lane: int, slot: int, mark: int) -> None:
    """Mark the slot that was just filled. A control wavelet is not counted among the words."""
    state.marked_at[slot], state.cells[slot + STAMP] = state.cells[slot + STAMP], MARKED + mark
    if mark > ADVANCE_OWN:
        state.cells[lane + PUT] -= 1


@inline
def _move_switch(cells: Cells, switch: int, route: int, now: int) -> None:
    """Make `route` the switch's current route. If it is 0, the switch passes nothing more."""
    for field in range(SWITCH_SIZE):
        cells[switch + field] = cells[route + field] if route else 0
    cells[switch + SERVED_AT] = now


@inline
def _copy_word(state: State, head: int, lane: int, tail: int, now: int) -> None:
    """Copy the word in the slot `head` to the tail of a lane, and wake a waiting consumer."""
    cells = state.cells
    _put(cells, lane, tail, now, cells[head + WORD])
    if state.ranks.size:
        state.ranks[tail] = state.ranks[head]
    if cells[lane + AWAITED]:
        cells[lane + AWAITED] = 0
        _wake_tile(state, now + 1, cells[lane + CONSUMER])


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
def _may_begin(cells: Cells, at: int, step: int, gap: int, now: int) -> bool:
    action, after = cells[step + ACTION], cells[step + AFTER]
    if action & RECEIVES and now < cells[at + IN_FREE]:
        return False
    if action & SENDS and (cells[at + OUT_STEP] != step or now < cells[at + OUT_FREE]):
        return False
    return bool(not after or 0 < cells[after + ENDED] <= now - gap)


@inline
def _run_step(
    state: State,
    memory: Cells,
    dtype: int,
    op: int,
    halves: Floats,
    rounded: Floats,
    gap: int,
    tile: int,
    step: int,
    now: int,
) -> bool:
    """Move one word of a PE's step, if it can move. Return whether there is more to do."""
    cells, at = state.cells, TILES + tile * TILE_SIZE
    action, place = cells[step + ACTION], cells[step + AT]
    source, sink = cells[step + IN], cells[step + OUT]
    head, tail = cells[source + HEAD], cells[sink + TAIL]
    if action & TAKES and cells[head + STAMP] > now:
        return bool(cells[head + STAMP] < EMPTY)
    if action & GIVES and not _has_room(state, sink, tail, now):
        return False
    if not cells[step + BEGAN]:
        if not _may_begin(cells, at, step, gap, now):
            return False
        cells[step + BEGAN] = now

    cells[step + AT] = place + cells[step + STRIDE]  # it wraps around, so a stride may be negative
    if place >= memory.shape[1]:
        place = state.homes[place]
    word = int(np.int64(memory[tile, place]))
    if action & TAKES:
        arrived = _take(cells, source, head, now)
        word = (
            _combine(word, arrived, dtype, op, halves, rounded, place) if action & ADDS else arrived
        )
    if action & GIVES:
        if state.ranks.size:
            state.ranks[tail] = cells[step + RANK]
        _put(cells, sink, tail, now, word)
    if action & KEEPS or not action & GIVES:
        memory[tile, place] = word

    if cells[step + AT] == cells[step + STOP]:
        _end_step(state, tile, step, tail, gap, now)
    return True


@inline
def _end_step(state: State, tile: int, step: int, last_slot: int, gap: int, now: int) -> None:
    """Free the step's ports once the gap is over. A control wavelet leaves in its last cycle."""
    cells, at, free = state.cells, TILES + tile * TILE_SIZE, now + 1 + gap
    action, ending = cells[step + ACTION], cells[step + ENDING]
    cells[step + ENDED] = now + 1
    if action & RECEIVES:
        cells[at + IN_STEP], cells[at + IN_FREE] = cells[step + NEXT_IN], free
    if ending == ADVANCE_OWN:
        _mark(state, cells[step + OUT], last_slot, ending)
    if ending > ADVANCE_OWN:
        cells[step + ACTION], cells[at + OUT_FREE] = COMMANDS, max(free - 1, now + 1)
        _set_timer(state, tile, max(free - 1, now + 1), gap)
    else:
        state.clock[STEPS_LEFT] -= 1
        if action & SENDS:
            cells[at + OUT_STEP], cells[at + OUT_FREE] = cells[step + NEXT_OUT], free
    _set_timer(state, tile, free, gap)


@inline
def _set_timer(state: State, tile: int, cycle: int, gap: int) -> None:
    if gap < 2 * SWEEP_CYCLES:
        _wake_tile(state, cycle, tile)
    else:
        timer = state.clock[TIMERS_SET]
        state.timers[timer, 0], state.timers[timer, 1] = cycle, tile
        state.clock[TIMERS_SET] += 1


@inline
def _fire_timers(state: State, timers: Ints, done: int, count: int, now: int) -> int:
    """Wake the tiles that are soon due, and return how many of the timers are then done.

    Timers are sorted to within one sweep, so looking two sweeps ahead misses none of this sweep's.
    """
    while done < count and timers[done, 0] < now + 2 * SWEEP_CYCLES:
        _wake_tile(state, timers[done, 0], timers[done, 1])
        done += 1
    return done


@inline
def _send_command(state: State, at: int, step: int, now: int) -> bool:
    """Send a step's control wavelet if it can leave, and return whether it did."""
    cells, sink = state.cells, state.cells[step + OUT]
    tail = cells[sink + TAIL]
    if now < cells[at + OUT_FREE] or not _has_room(state, sink, tail, now):
        return False
    if state.ranks.size:
        state.ranks[tail] = cells[step + RANK]
    _put(cells, sink, tail, now, 0)
    _mark(state, sink, tail, cells[step + ENDING])
    cells[at + OUT_STEP], cells[at + OUT_FREE] = cells[step + NEXT_OUT], now + 1
    state.clock[STEPS_LEFT] -= 1
    return True


@inline
def _run_band(
    state: State,
    memory: Cells,
    dtype: int,
    op: int,
    halves: Floats,
    rounded: Floats,
    gap: int,
    band: int,
    now: int,
) -> int:
    """Run one cycle of a band's awake tiles, and return how many there were."""
    cells, due, visits = state.cells, state.awake[now & AHEAD - 1], 0
    for index in range(band << state.band_shift, band + 1 << state.band_shift):
        entry = index & 0xFFFFFF  # tells the compiler that it is not negative
        tiles, due[entry], busy_tiles = due[entry], 0, 0
        while tiles:
            tile = entry << 6 | lowest_bit(tiles)
            at, how = TILES + tile * TILE_SIZE, (memory, dtype, op, halves, rounded, gap, tile)
            busy = _run_router(state, at, now)
            # A plain send, or a control wavelet, runs beside the step at the input.
            receiving, sending = cells[at + IN_STEP], cells[at + OUT_STEP]
            if receiving:
                busy |= _run_step(state, *how, receiving, now)
            if sending and cells[sending + ACTION] & (SENDS | RECEIVES) == SEND:
                busy |= _run_step(state, *how, sending, now)
            elif sending and cells[sending + ACTION] == COMMANDS:
                busy |= _send_command(state, at, sending, now)
            if busy:
                busy_tiles |= tiles & -tiles
            tiles &= tiles - 1
            visits += 1
        if busy_tiles:
            _wake(state, now + 1, entry, busy_tiles)
    return visits


@inline
def _fetch_band(state: State, memory: Cells, band: int, now: int) -> None:
    """Start loading the words that a band's PEs reach in this sweep.

    Each PE's words lie on a separate page, so the processor would wait for them one PE at a time.
    """
    cells = state.cells
    for entry in range(band << state.band_shift, band + 1 << state.band_shift):
        tiles = state.awake[now & AHEAD - 1, entry]
        while tiles:
            tile = entry << 6 | lowest_bit(tiles)
            at = TILES + tile * TILE_SIZE
            for step in (cells[at + IN_STEP], cells[at + OUT_STEP]):
                if step:
                    first = tile * memory.shape[1] + cells[step + AT]
                    prefetch(memory, first)
                    prefetch(memory, first + SWEEP_CYCLES - 1)
            tiles &= tiles - 1


@bare_kernel
def write_rings(cells: Cells, lanes: Ints, slots: Ints, spares: Ints, spare: int) -> None:
    """Give each lane its ring of empty slots, and its spare ones, which lie from `spare` on."""
    for index in range(lanes.size):
        first = lanes[index] + LANE_SIZE
        last = first + SLOT_SIZE * (slots[index] - 1)
        cells[lanes[index] + HEAD] = cells[lanes[index] + TAIL] = first
        for slot in range(first, last + 1, SLOT_SIZE):
            cells[slot + STAMP], cells[slot + NEXT_SLOT] = EMPTY, slot + SLOT_SIZE
        cells[last + NEXT_SLOT] = first
        for _ in range(spares[index]):
            cells[spare + NEXT_SLOT], cells[lanes[index] + SPARE] = (
                cells[lanes[index] + SPARE],
                spare,
            )
            spare += SLOT_SIZE


@bare_kernel
def advance(
    state: State,
    memory: Cells,
    dtype: int,
    op: int,
    halves: Floats,
    rounded: Floats,
    gap: int,
    visits: int,
) -> bool:
    """Run whole sweeps until about `visits` tiles were visited. False once nothing can move."""
    timers, starts, bands, clock = state.timers, state.starts, state.bands, state.clock
    while visits > 0 and clock[NOW] < LAST_CYCLE:
        now = clock[NOW]
        clock[TIMERS_DONE] = _fire_timers(state, timers, clock[TIMERS_DONE], clock[TIMERS_SET], now)
        clock[STARTED] = _fire_timers(state, starts, clock[STARTED], len(starts), now)
        horizon = -1
        for front in range(bands.size + SWEEP_CYCLES):
            if front < bands.size and bands[front] >= now:
                horizon = front + 2 * SWEEP_CYCLES
                _fetch_band(state, memory, front, now)
            for lag in range(SWEEP_CYCLES if front <= horizon else 0):
                band = front - lag
                if 0 <= band < bands.size and bands[band] >= now + lag:
                    visits -= _run_band(
                        state, memory, dtype, op, halves, rounded, gap, band, now + lag
                    )
        if horizon >= 0:
            clock[NOW] = now + SWEEP_CYCLES
            continue
        due = starts[clock[STARTED], 0] if clock[STARTED] < len(starts) else EMPTY
        if clock[TIMERS_DONE] < clock[TIMERS_SET]:
            due = min(due, timers[clock[TIMERS_DONE], 0])
        if due == EMPTY:
            return False
        clock[NOW] = due - SWEEP_CYCLES
    return True
