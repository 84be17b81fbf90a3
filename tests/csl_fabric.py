"""Routers as the SDK's documentation describes them, which move one wavelet at a time.

It shares no code with the product. It keeps no clock: whatever can move does so in a random order.
"""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass

from csl_syntax import require

WEST, EAST, SOUTH, NORTH, RAMP = 0x1, 0x2, 0x4, 0x8, 0x10
# For each link, the step to the neighbour, and the port at which a wavelet arrives there.
LINKS = {WEST: (-1, 0, EAST), EAST: (1, 0, WEST), SOUTH: (0, 1, NORTH), NORTH: (0, -1, SOUTH)}
SWITCHING = {"wse2": range(24), "wse3": (*range(10), 12, 13, 16, 17, 20, 21)}
SWITCH_ADV, SWITCH_RST = 1, 2
ROOM = 2  # wavelets in any buffer: the least that a queue has


@dataclass(frozen=True)
class Wavelet:
    """Data has `values`, and may advance its sender's switch. A control wavelet has a `command`."""

    values: tuple = ()
    advances: bool = False
    command: int = 0


def _fields(struct, *allowed):
    fields = {name.removeprefix("v_"): value for name, value in vars(struct).items()}
    require(set(fields) <= set(allowed), f"no such field as {set(fields) - set(allowed)}")
    return fields


class Switch:
    """One colour at one router."""

    def __init__(self, arch, color, config):
        config = _fields(config, "routes", "switches", "filter")
        self.routes, self.position, self.ring = [config["routes"]], 0, False
        if "switches" in config:
            require(color in SWITCHING[arch], f"colour {color} cannot switch")
            own = _fields(config["switches"], "pos1", "pos2", "pos3", "ring_mode", "pop_mode")
            require(own["pop_mode"].v_no_pop, "this fabric does not pop commands")
            self.ring = own["ring_mode"]
            for bits in filter(None, (own["pos1"], own["pos2"], own["pos3"])):
                rx, tx, last = bits & 0x1F, bits & 0x3E0, self.routes[-1]
                require(arch == "wse3" or not (rx and tx), "a position changes both sides")
                self.routes.append((rx or last & 0x1F) | (tx or last & 0x3E0))
        require(all((r & 0x1F).bit_count() == 1 and r >> 5 for r in self.routes), "a bad route")
        self.filter = config.get("filter")
        self.count = self.first_count = self.filter.v_init_counter if self.filter else 0
        if self.filter:
            require(self.filter.v_kind.v_counter and self.filter.v_count_data, "an odd filter")

    @property
    def is_as_it_began(self):
        return self.position == 0 and self.count == self.first_count

    def passed(self, wavelet, came_up_the_ramp):
        if self.filter and not wavelet.command:
            self.count = 0 if self.count == self.filter.v_limit1 else self.count + 1
        if wavelet.command == SWITCH_RST:
            self.position = 0
        elif wavelet.command == SWITCH_ADV or (wavelet.advances and came_up_the_ramp):
            is_last = self.position == len(self.routes) - 1
            self.position = self.position + 1 if not is_last else 0 if self.ring else self.position


class Fabric:
    """`buffers[x, y, colour, port]` holds what waits at a port. The port None is the PE's queue."""

    def __init__(self, arch):
        self.arch, self.switches, self.buffers = arch, {}, defaultdict(deque)
        self.filters = Counter()
        self.commands_passed = self.words_filtered = 0

    def configure(self, x, y, color, config):
        require((x, y, color) not in self.switches, f"colour {color} is routed twice at {x}, {y}")
        self.switches[x, y, color] = Switch(self.arch, color, config)
        self.filters[x, y] += bool(self.switches[x, y, color].filter)
        require(self.filters[x, y] <= 5, "a router has too few filters")

    def move(self, x, y, color):
        """Pass one wavelet, if all its outputs have room."""
        switch = self.switches[x, y, color]
        route = switch.routes[switch.position]
        if not (waiting := self.buffers[x, y, color, route & 0x1F]):
            return False
        wavelet, outputs = waiting[0], []
        for port, (east, south, arrives) in LINKS.items():
            if route >> 5 & port:
                require((x + east, y + south, color) in self.switches, "a route leads nowhere")
                outputs.append(self.buffers[x + east, y + south, color, arrives])
        rejected = switch.filter and switch.count > switch.filter.v_max_counter
        if route >> 5 & RAMP and not wavelet.command and not rejected:
            outputs.append(self.buffers[x, y, color, None])
        if any(len(output) >= ROOM for output in outputs):
            return False
        for output in outputs:
            output.append(wavelet)
        switch.passed(waiting.popleft(), route & RAMP)
        self.commands_passed += bool(wavelet.command)
        self.words_filtered += bool(rejected)
        return True

    def run(self, pes, rng):
        """Until nothing can move. Now and then a PE stalls, and others run ahead."""
        stalled = dict.fromkeys(range(len(pes)), 0)
        ports = {
            key: [self.buffers[*key, port] for port in {route & 0x1F for route in switch.routes}]
            for key, switch in self.switches.items()
        }
        while True:
            moved = any(stalled.values())
            waiting = [key for key, inputs in ports.items() if any(inputs)]
            rng.shuffle(waiting)
            for key in waiting:
                moved |= self.move(*key)
            for index, pe in enumerate(pes):
                if stalled[index]:
                    stalled[index] -= 1
                elif pe.step(rng):
                    moved, stalled[index] = True, rng.randrange(40) * (rng.random() < 0.05)
            if not moved:
                break
        require(not any(pe.running for pe in pes), "a deadlock")
        require(not any(self.buffers.values()), "wavelets are left in the fabric")
        require(all(s.is_as_it_began for s in self.switches.values()), "a router is not reset")
