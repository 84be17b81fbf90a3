"""Routers as the SDK's documentation describes them, which move one wavelet at a time."""

import random
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

from csl.syntax import require

PORTS = {"WEST": 0x1, "EAST": 0x2, "SOUTH": 0x4, "NORTH": 0x8, "RAMP": 0x10}
WEST, EAST, SOUTH, NORTH, RAMP = PORTS.values()
# For each link, the step to the neighbour, and the port at which a wavelet arrives there.
LINKS = {WEST: (-1, 0, EAST), EAST: (1, 0, WEST), SOUTH: (0, 1, NORTH), NORTH: (0, -1, SOUTH)}
SWITCHING = {"wse2": range(24), "wse3": (*range(10), 12, 13, 16, 17, 20, 21)}
NOP, SWITCH_ADV, SWITCH_RST = range(3)
ROOM = 2  # wavelets that wait in any buffer: the least that a queue has


@dataclass(eq=False)
class Wavelet:
    """32 bits. Data may advance its sender's switch, and a control wavelet has a `command`.

    That goes down a ramp only if it has a control `task` to start there.
    """

    word: int
    advances: bool = False
    command: int | None = None
    task: int | None = None
    moved: int = 0  # how many switches it has given another route, beside its sender's


def fields_of(struct, *allowed):
    require(set(struct) <= set(allowed), f"no such field as {set(struct) - set(allowed)}")
    return struct


def _bits(route):
    """A route or a position, which is given as bits or by directions."""
    if isinstance(route, int):
        return route
    sides = [fields_of(route, "rx", "tx").get(side, ()) for side in ("rx", "tx")]
    rx, tx = (sum(PORTS[p] for p in ((s,) if isinstance(s, str) else s)) for s in sides)
    return rx | tx << 5


class Switch:
    """One colour at one router."""

    def __init__(self, arch, color, config):
        config = fields_of(config, "routes", "switches", "filter")
        own = fields_of(
            config.get("switches", {}),
            *("pos1", "pos2", "pos3", "ring_mode", "pop_mode", "current_switch_pos"),
        )
        require(not own or color in SWITCHING[arch], f"colour {color} cannot switch")
        require("no_pop" in own.get("pop_mode", {"no_pop"}), "this fabric does not pop commands")
        self.routes, self.ring = [_bits(config["routes"])], own.get("ring_mode", False)
        for bits in filter(None, (_bits(own.get(f"pos{n}", 0)) for n in (1, 2, 3))):
            rx, tx, last = bits & 0x1F, bits & 0x3E0, self.routes[-1]
            require(arch == "wse3" or not (rx and tx), "a position changes both sides")
            self.routes.append((rx or last & 0x1F) | (tx or last & 0x3E0))
        require(all((r & 0x1F).bit_count() == 1 and r >> 5 for r in self.routes), "a bad route")
        self.filter = config.get("filter", {})
        self.position, self.count = (
            own.get("current_switch_pos", 0),
            self.filter.get("init_counter"),
        )
        self._at_first = self.position, self.count

    @property
    def route(self):
        return self.routes[self.position]

    @property
    def is_as_it_began(self):
        return (self.position, self.count) == self._at_first

    def keeps(self, wavelet):
        """Whether a wavelet may go down the ramp."""
        if wavelet.command is not None:
            return wavelet.task is not None
        if not self.filter:
            return True
        if "range" in self.filter["kind"]:
            return self.filter["min_idx"] <= wavelet.word >> 16 <= self.filter["max_idx"]
        return self.count <= self.filter["max_counter"]

    def passed(self, wavelet):
        route = self.route
        if self.filter.get("count_data") and wavelet.command is None:
            self.count = 0 if self.count == self.filter["limit1"] else self.count + 1
        if wavelet.command == SWITCH_RST:
            self.position = 0
        elif wavelet.command == SWITCH_ADV or (wavelet.advances and route & RAMP):
            is_last = self.position == len(self.routes) - 1
            self.position = self.position + 1 if not is_last else 0 if self.ring else self.position
        wavelet.moved += self.route != route and not route & RAMP


class Fabric:
    """`buffers[x, y, colour, port]` holds what waits at a port, each with the cycle of its arrival.

    The port None is the PE's input queue. With `timing`, the cycles of a hop and of a ramp, the run
    is timed. Without, nothing takes any time, and PEs and routers stall at random.
    """

    def __init__(self, arch, timing=None, seed=0):
        self.arch, self.switches, self.buffers = arch, {}, defaultdict(deque)
        self.hop, self.ramp = timing or (0, 0)
        self.rng = None if timing else random.Random(seed)
        self.now, self.filters = 0, Counter()
        self.commands, self.words_filtered = [], 0
        self.to_host = set()  # the colours that memcpy takes from a PE
        self._busy = {}  # the switches at which something waits, in a fixed order

    def configure(self, x, y, color, config):
        require((x, y, color) not in self.switches, f"colour {color} is routed twice at {x}, {y}")
        self.switches[x, y, color] = Switch(self.arch, color, config)
        self.filters[x, y] += bool(self.switches[x, y, color].filter)
        require(self.filters[x, y] <= 5, "a router has too few filters")

    def reroute(self, x, y, color, route):
        """Write a switch's first route. Wavelets that wait at its new input can then move."""
        switch = self.switches[x, y, color]
        require(switch.position == 0, "a route is written while its switch has moved")
        is_sent = self.buffers[x, y, color, RAMP]
        require(not is_sent, "a route is written before the PE's own wavelets have left")
        switch.routes[0] = _bits(route)
        self._busy[x, y, color] = None

    def _delay(self, port):
        return self.ramp if port == RAMP else self.ramp + 1 if port is None else self.hop

    def has_room(self, key):
        is_for_host = key[2] in self.to_host
        return is_for_host or len(self.buffers[key]) < ROOM + (
            0 if self.rng else self._delay(key[3])
        )

    def put(self, key, wavelet):
        self.buffers[key].append((self.now + (0 if self.rng else self._delay(key[3])), wavelet))
        if key[3] is not None and key[2] not in self.to_host:
            require(key[:3] in self.switches, "a route leads nowhere")
            self._busy[key[:3]] = None

    def first(self, key):
        """The wavelet that can be taken from a buffer now, or None."""
        waiting = self.buffers[key]
        return waiting[0][1] if waiting and waiting[0][0] <= self.now else None

    def _move(self, x, y, color, used):
        """Pass one wavelet, if all its outputs have room, and none was `used` in this cycle."""
        switch = self.switches[x, y, color]
        route = switch.route
        if not (wavelet := self.first(source := (x, y, color, route & 0x1F))):
            if not self.buffers[source]:  # only a wavelet at this input can move the switch
                del self._busy[x, y, color]
            return bool(self.buffers[source])
        outputs = [(x + e, y + s, color, at) for p, (e, s, at) in LINKS.items() if route >> 5 & p]
        is_kept = switch.keeps(wavelet)
        outputs += [(x, y, color, None)] * bool(route >> 5 & RAMP and is_kept)
        links = {(key[:2], key[3]) for key in outputs}
        if links & used or not all(map(self.has_room, outputs)):
            return False
        used |= links
        for key in outputs:
            self.put(key, wavelet)
        switch.passed(self.buffers[source].popleft()[1])
        self.words_filtered += not is_kept and wavelet.command is None
        del self._busy[x, y, color]
        self._busy[x, y, color] = None  # colours that share a link take turns
        return True

    def run(self, pes):
        """Until nothing has moved for longer than any delay."""
        for pe in pes:
            pe.check_ids()
        quiet = 0
        while quiet < self.hop + self.ramp + 2:
            moved, used, waiting = False, set(), list(self._busy)
            for pe in pes:
                moved |= pe.tick()
            if self.rng:
                self.rng.shuffle(waiting)
            for key in waiting if self.rng else list(self._busy):
                moved |= self._move(*key, used)
            self.now, quiet = self.now + 1, 0 if moved else quiet + 1

    def check_at_rest(self, pes):
        """What must hold if a program is to run again."""
        require(not any(pe.running for pe in pes), "a deadlock")
        require(not any(self.buffers.values()), "wavelets are left in the fabric")
        require(all(s.is_as_it_began for s in self.switches.values()), "a router is not reset")
        # On WSE-2 a command can cost a stalled send a word, which `advance_switch` cannot.
        is_needless = self.arch == "wse2" and not all(each.moved for each in self.commands)
        require(not is_needless, "a command moves only its sender's switch: use advance_switch")
