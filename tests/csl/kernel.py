"""A kernel, written in Python, that imports emitted modules and calls them."""

from dataclasses import dataclass

import numpy as np

from csl.fabric import Fabric
from csl.pe import Pe
from csl.prices import DISPATCH
from csl.syntax import require
from csl.values import Array, Value, from_bits, pointer_to, to_bits

UNWRITTEN = -9


@dataclass
class Kernel:
    """What running the text did. `pes` go by rows, and memory is [call, y, x, element].

    In a timed run, `cycles` is the time from the first call to the last callback.
    """

    fabric: Fabric
    pes: list[Pe]
    before: np.ndarray
    after: np.ndarray
    output: np.ndarray
    cycles: int

    def _prices(self, is_first):
        operations = (each for pe in self.pes for each in pe.operations)
        return [each.price for each in operations if each.is_first == is_first]

    @property
    def launch(self):
        """The most cycles from a call until its first operation can move a word."""
        return max(self._prices(True))

    @property
    def dearest_step(self):
        """The most cycles from the end of an operation to the next one, or to the callback."""
        return max(self._prices(False) + [idle for pe in self.pes for _, idle in pe.endings])


def layout_of(files, fabric, name, params):
    """Import a module's layout. Returns a function that calls it, such as `("holds", x, y)`."""
    pe = Pe(files, fabric)
    values = {key: Value(number, "comptime_int") for key, number in params.items()}
    values |= {
        key: pe.builtins.at_get_local_task_id(values[key]) for key in params if "task" in key
    }
    module = pe.load(f"{name}_layout.csl", **values).data

    def call(function, *numbers):
        with pe.language.at_compile_time(module):
            return pe.language.call(module[function].value, *(Value(n, "i16") for n in numbers))

    return call


class _Caller:
    """One PE's own code. It makes each call straight from the callback of the last."""

    def __init__(self, pe, layouts):
        self.pe, self.modules, self.calls, self.is_waiting = pe, {}, [], False
        for name, layout in layouts.items():
            if layout("holds", *pe.place).data:
                layout("set_routes", *pe.place)
                params, callback = layout("get_params", *pe.place), Value(self._called_back, "fn")
                self.modules[name] = pe.load(
                    f"{name}_pe.csl", params=params, callback=callback
                ).data

    def _called_back(self):
        require(self.is_waiting and not self.pe.running, "the callback must run once, and last")
        self.pe.note_callback()
        self.call_next()

    def call_next(self):
        self.is_waiting = bool(self.calls)
        if self.calls:
            name, arrays, more = self.calls.pop(0)
            module, waiting = self.modules[name], len(self.calls)
            numbers = [*more[:1], *(module[op.upper()].value.data for op in more[1:])]
            self.pe.note_call()
            self.pe.language.call(
                module["run_with" if more else "run"].value,
                *map(pointer_to, arrays),
                *(Value(number, "i16", False) for number in numbers),
            )
            require(self.is_waiting and len(self.calls) == waiting, "a call must return at once")


def run_modules(
    files, arch, size, modules, length, dtype="f32", calls=None, seed=0, output=0, timing=None
):
    """Be a kernel of `size` PEs that imports `modules`, each a name with its layout's params.

    Each PE makes the `calls` that hold it, each on a new buffer of small whole numbers, and with no
    barrier. With an `output` of so many elements, each call also gets a new one of those, full of
    UNWRITTEN. A call is a module's name, or that with the length, and maybe the op, for its
    `run_with`. With `timing` the run is timed, as in `Fabric`.
    """
    fabric, calls = Fabric(arch, timing, seed), calls or list(modules)
    layouts = {name: layout_of(files, fabric, name, params) for name, params in modules.items()}
    shape = len(calls), *size[::-1], length
    before = np.random.default_rng(seed).integers(-3, 250 if output else 6, shape)
    (buffers, outputs), callers = np.empty((2, *shape[:3]), object), []
    for y, x in np.ndindex(size[::-1]):
        callers.append(caller := _Caller(Pe(files, fabric, (x, y)), layouts))
        for call, asked in enumerate(calls):
            name, *more = [asked] if isinstance(asked, str) else asked
            buffers[call, y, x] = buffer = Array(dtype, to_bits(before[call, y, x], dtype).tolist())
            outputs[call, y, x] = result = Array(
                dtype, to_bits([UNWRITTEN] * output, dtype).tolist()
            )
            if name in caller.modules:
                caller.calls.append((name, [buffer, result] if output else [buffer], more))
    pes = [caller.pe for caller in callers]
    # A module may have work to do when the program loads. A kernel need not wait for that.
    if timing or seed % 2:
        fabric.run(pes)
    began = fabric.now
    for caller in callers:
        caller.pe.start_task(Value(caller.call_next, "fn"))
    fabric.run(pes)
    fabric.check_at_rest(pes)
    require(not any(caller.is_waiting for caller in callers), "a callback never ran")
    for operation in (each for pe in pes for each in pe.operations):
        require(operation.options.get("is_async"), "an operation on the fabric holds up its PE")
        extents = {each.extent for each in operation.operands} - {0}
        require(len(extents) == 1, "the extents differ")
    cycles = max(cycle for pe in pes for cycle, _ in pe.endings) - began - DISPATCH
    after, output = (from_bits(each.tolist(), dtype) for each in (buffers, outputs))
    return Kernel(fabric, pes, before, after, output, cycles)
