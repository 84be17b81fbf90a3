"""One PE: its tasks, queues and registers, and when each thing that its code does takes effect.

A task's code runs all at once. What it does to the rest of the chip is queued as *effects*, each of
which happens after the cycles that the code before it was priced at.
"""

from collections import Counter, defaultdict, deque

from csl import prices
from csl.builtins import Builtins
from csl.fabric import RAMP
from csl.language import Language
from csl.syntax import require
from csl.values import Value, bits_in, from_bits


class Pe:
    """`place` is None for the layout, which only runs at compile time."""

    def __init__(self, files, fabric, place=None):
        self.files, self.fabric, self.arch, self.place = files, fabric, fabric.arch, place
        self.meter = prices.Meter()
        self.builtins = Builtins(self)
        self.language = Language(self.builtins, self.meter)
        self.queues = {"input": {}, "output": {}}  # id: colour
        # A task is known by its type of id, and its number.
        self.tasks, self.active, self.blocked = {}, set(), set()
        self.dsrs = {}  # (file, id): the descriptor and its options
        self.claims, self.fifo_registers = Counter(), []
        self.flushes = []  # the queues that are watched, each with what to run once it is empty
        self.tiles, self.exports, self.unblocked = {}, {}, 0
        self.operations, self.running = [], []  # all that have been issued, and those not ended
        self.endings = []  # for each callback, its cycle, and the price of the gap before it
        self._effects, self._signals, self._held_by = deque(), [], None
        self._clock = self._charged = self._stalled = 0
        # The meter's reading at the start of the gap that the running code is in.
        self._gap_began, self._is_launching, self._woken_by = 0, False, defaultdict(list)

    def load(self, file, **params):
        return self.builtins.at_import_module(
            Value(file, "comptime_string"), Value(params, "struct")
        )

    @property
    def time(self):
        """The cycle that the code which is running has reached."""
        queued = sum(cycles for cycles, _ in self._effects)
        return self._clock + queued + self.meter.cycles - self._charged

    def later(self, action):
        """Do something once the code so far has had its cycles."""
        if self.language.is_comptime:
            return action()
        self._effects.append((self.meter.cycles - self._charged, action))
        self._charged = self.meter.cycles
        return None

    def start_task(self, function, *arguments, woken_by=()):
        """`woken_by` are the operations whose ends activated or unblocked the task."""
        self._clock, self.meter.fresh_edits = self.fabric.now, set()
        # One gap of the model covers a command too, so it counts from the end of the last data.
        data_ends = [each.ended - (each.price + 1) * each.is_command for each in woken_by]
        woken = max((each.ended + each.completion for each in woken_by), default=0)
        self._gap_began = self.meter.cycles - (woken - max(data_ends, default=0))
        self.meter.cycles += prices.DISPATCH
        self.language.call(function, *arguments)
        self.later(lambda: None)

    def note_call(self):
        """The kernel is about to call a module, so what comes next is a launch."""
        self._gap_began, self._is_launching = self.meter.cycles, True

    def note_callback(self):
        price = self.meter.cycles - self._gap_began
        self.later(lambda: self.endings.append((self.fabric.now, price)))

    # Operations

    def color_of(self, queue, dsd):
        side, number = queue
        require(dsd.kind == f"fab{side.removesuffix('put')}_dsd", "a queue is on the wrong side")
        is_named = (side, self.arch) == ("output", "wse2")
        require(("fabric_color" in dsd.fabric) == is_named, "only WSE-2's outputs name a colour")
        require(is_named or number in self.queues[side], f"{side} queue {number} is not set up")
        return dsd.fabric["fabric_color"] if is_named else self.queues[side][number]

    def issue(self, operation):
        if not operation.queues:  # it works on memory alone, while the code waits
            if all(each.options.get("is_async") for each in self.running):
                operation.run_through()
            else:  # the code has run ahead of a blocking operation
                self.later(operation.run_through)
            self.meter.cycles += operation.length
            self._gap_began = self.meter.cycles
            return
        is_async = operation.options.get("is_async")
        for other in self.running if is_async else ():
            require(other.microthread != operation.microthread, "a microthread is shared")
            require(not set(other.queues) & set(operation.queues), "a queue is shared")
        self.operations.append(operation)
        self.running.append(operation)
        operation.price, operation.is_first = (
            self.meter.cycles - self._gap_began,
            self._is_launching,
        )
        if self._is_launching:  # a second operation of the launch counts as a step after the first
            self._gap_began, self._is_launching = self.meter.cycles, False
        self.later(lambda: self._begin(operation))

    def _begin(self, operation):
        operation.has_begun = True
        if not operation.options.get("is_async"):
            self._held_by = operation

    def _end(self, operation):
        operation.ended = now = self.fabric.now + 1
        self.running.remove(operation)
        if operation is self._held_by:
            self._held_by, self._clock = None, now
        delay = self.fabric.rng.randrange(3) if self.fabric.rng else operation.completion
        for name, signal in (("activate", self.activate), ("unblock", self.blocked.discard)):
            if name in operation.options:
                self._signals.append((now + delay, signal, operation.options[name]))
                self._woken_by[operation.options[name]].append(operation)

    # Tasks

    def activate(self, task):
        require(task not in self.active, "an activation is lost")
        self.active.add(task)

    def check_ids(self):
        """What the compiler, or the chip, asks of all a PE's modules together."""
        for register in self.fifo_registers:
            require(self.claims[register] == 1, f"{register} is a FIFO's, and is claimed again")
        for kind, number in self.tasks if self.arch == "wse2" else ():
            switch = self.fabric.switches.get((*self.place, number))
            arrives = switch and any(route >> 5 & RAMP for route in switch.routes)
            require(kind != "local_task_id" or not arrives, f"colour {number} would start a task")

    def _wavelet_tasks(self):
        """Yield each task that a wavelet can start, with the buffer that holds the wavelet."""
        by_queue = self.queues["input"].items()
        for number, color in by_queue if self.arch == "wse3" else ((c, c) for c in range(24)):
            key, task = (*self.place, color, None), ("data_task_id", number)
            if (wavelet := self.fabric.first(key)) and task not in self.blocked:
                task = task if wavelet.task is None else ("control_task_id", wavelet.task)
                if task in self.tasks and not any(key in each.inputs for each in self.running):
                    yield task, key

    def _start_a_task(self):
        ready = [(task, None) for task in sorted(self.active - self.blocked)]
        if any(kind != "local_task_id" for kind, _ in self.tasks):
            ready += self._wavelet_tasks()
        for key, handler in self.flushes:
            if not self.fabric.buffers[key]:
                self.flushes.remove((key, handler))
                return self.start_task(handler)
        if not ready:
            return None
        task, key = self.fabric.rng.choice(ready) if self.fabric.rng else ready[0]
        require(task in self.tasks, f"task id {task[1]} is activated, and not bound")
        self.active.discard(task)
        function, arguments = self.tasks[task], []
        word = self.fabric.buffers[key].popleft()[1].word if key else None
        for parameter in function.data.node.parts[1].parts:
            kind = parameter.parts[1].words[0]
            number = from_bits(word % 2 ** bits_in(kind), kind).item()
            arguments.append(Value(number, kind, False))
        return self.start_task(function, *arguments, woken_by=self._woken_by.pop(task, ()))

    def tick(self):
        """Do one cycle's work. Returns whether there is more to come that waits only for time."""
        now, rng = self.fabric.now, self.fabric.rng
        if self._stalled:
            self._stalled -= 1
            return True
        for due in [each for each in self._signals if each[0] <= now]:
            self._signals.remove(due)
            _, signal, task = due
            signal(task)
        moved = False
        while not self._held_by:
            if not self._effects:
                self._start_a_task()
            if not self._effects:
                break
            cycles, action = self._effects[0]
            moved = True
            if rng.random() < 0.3 if rng else self._clock + cycles > now:
                break
            self._effects.popleft()
            self._clock += cycles
            action()
        for operation in [each for each in self.running if each.has_begun]:
            moved |= operation.step()
            if operation.done >= operation.length:
                self._end(operation)
        if moved and rng and rng.random() < 0.05:  # now and then, the others run ahead
            self._stalled = rng.randrange(40)
        return moved or bool(self._signals)
