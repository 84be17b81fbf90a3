"""Reads emitted CSL back by running it. It shares no code with the writer, and sees only the text.

The builtins record each PE's routes, queues and operations, which make a program for the simulator.
"""

from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
from csl_syntax import INTEGERS, CslError, require, translated

from waferfold.autogen.ir import program as fabric
from waferfold.autogen.ir import steps as ir_steps
from waferfold.perfmodel.grid import Grid

FOREVER = 2**31 - 1
PORTS = {name.upper(): port for port, name in enumerate(fabric.PORT_NAMES)}
OPERATIONS = {
    "fmovs": ("f32", None),
    "mov16": ("f16", None),
    "fadds": ("f32", "sum"),
    "faddh": ("f16", "sum"),
    "fmaxs": ("f32", "max"),
}


class Array(list):
    def __init__(self, size, dtype, items):
        require(size == len(items), f"an array of {size} has {len(items)} items")
        require(dtype not in INTEGERS or all(v in INTEGERS[dtype] for v in items), "an overflow")
        super().__init__(items)
        self.dtype = dtype

    def __getitem__(self, index):
        require(0 <= index < len(self), f"index {index} is outside an array of {len(self)}")
        return super().__getitem__(index)


def _anonymous(*items, **fields):
    return items or SimpleNamespace(**fields)


def _struct(names):
    def make(**fields):
        require(set(fields) == set(names), "a struct's fields are not those of its type")
        return SimpleNamespace(**fields)

    return make


_WORDS = (*PORTS, *INTEGERS, "f16", "f32", "mem1d_dsd", "fabin_dsd", "fabout_dsd")
_GLOBALS = {f"v_{word}": word for word in _WORDS}
_GLOBALS |= {"Array": Array, "anonymous": _anonymous, "struct": _struct}


@dataclass
class Operation:
    """On `words` of `buffer`. Its source and target are each a queue with its colour, or None."""

    builtin: str
    buffer: Array
    words: int
    source: tuple[int, int] | None
    target: tuple[int, int] | None


@dataclass
class Pe:
    """Runs files as one PE does, or as the layout. A method `at_x` is the builtin `@x`."""

    files: dict[str, str]
    arch: str
    routes: dict = field(default_factory=dict)  # (x, y, colour): (port, bit set of ports)
    queues: dict = field(default_factory=lambda: {"input": {}, "output": {}})  # id: colour
    tasks: dict = field(default_factory=dict)
    active: list = field(default_factory=list)
    operations: list = field(default_factory=list)
    params: list = field(default_factory=list)

    def load(self, file, **params):
        return self.at_import_module(file, _anonymous(**{f"v_{k}": v for k, v in params.items()}))

    def finish(self):
        """Run tasks until none is active. Each operation ends before the task it activates."""
        for _ in range(100):
            if not self.active:
                return
            require(len(self.active) == 1, "two things run at once")
            self.tasks[self.active.pop()]()
        raise CslError("the tasks never end")

    def at_import_module(self, file, params=None):
        module = SimpleNamespace(**_GLOBALS, pe=self)
        self.params.append(dict(vars(params)) if params else {})
        exec(translated(self.files[file]), vars(module))
        require(not self.params.pop(), f"{file} is given a param that it does not declare")
        return module

    def at_param(self, name):
        return self.params[-1].pop(f"v_{name}")

    def at_as(self, kind, value):
        require(kind not in INTEGERS or value in INTEGERS[kind], f"{value} is no {kind}")
        return value

    def at_is_arch(self, arch):
        return arch == self.arch

    def at_zeros(self, shape):
        return Array(*shape, [0] * shape[0])

    def at_get_color(self, color):
        require(0 <= color < 24, f"there is no colour {color}")
        return color

    def at_get_input_queue(self, queue):
        require(0 <= queue < 8, f"there is no input queue {queue}")
        return "input", queue

    def at_get_output_queue(self, queue):
        require(0 <= queue < {"wse2": 6, "wse3": 8}[self.arch], f"no output queue {queue}")
        return "output", queue

    def at_set_color_config(self, x, y, color, config):
        (source,), targets = config.v_routes.v_rx, config.v_routes.v_tx
        require((x, y, color) not in self.routes, f"colour {color} is routed twice at {x}, {y}")
        self.routes[x, y, color] = PORTS[source], sum(1 << PORTS[port] for port in targets)

    def at_initialize_queue(self, queue, config):
        (side, number), color = queue, getattr(config, "v_color", None)
        bound = self.queues[side]
        require(number not in bound, f"{side} queue {number} is set up twice")
        require(color is None or color not in bound.values(), f"colour {color} has two queues")
        is_free = (side, self.arch) == ("output", "wse2")
        require((color is None) == is_free, "all queues but WSE-2's outputs have a colour")
        bound[number] = color

    def at_bind_local_task(self, task, number):
        require(number not in self.tasks, f"task id {number} is bound twice")
        self.tasks[number] = task

    def at_activate(self, number):
        self.active.append(number)

    def at_get_local_task_id(self, number):
        require(8 <= number <= 30, f"there is no local task {number}")
        return number

    def at_range(self, kind, end):
        return range(self.at_as(kind, end))

    def at_set_dsd_length(self, dsd, length):
        return SimpleNamespace(**vars(dsd) | {"v_extent": length})

    def at_get_dsd(self, kind, fields):
        return SimpleNamespace(kind=kind, **vars(fields))

    def at_set_dsd_base_addr(self, dsd, buffer):
        return SimpleNamespace(**vars(dsd) | {"v_base_address": buffer})

    def __getattr__(self, name):
        builtin = name.removeprefix("at_")
        if builtin not in OPERATIONS:
            raise AttributeError(f"the reader does not know @{builtin}")
        return lambda *operands: self._operate(builtin, *operands)

    def _operate(self, builtin, result, *rest):
        *operands, options = rest
        dtype, op = OPERATIONS[builtin]
        dsds = [result, *operands]
        require(len(operands) == (2 if op else 1), f"@{builtin} has the wrong operands")
        require(len({dsd.v_extent for dsd in dsds}) == 1, "the extents differ")
        buffer, *others = [dsd.v_base_address for dsd in dsds if dsd.kind == "mem1d_dsd"]
        require(all(other is buffer for other in others), "an operation has two buffers")
        require(buffer.dtype == dtype, f"@{builtin} is used on {buffer.dtype}")
        require(result.v_extent <= len(buffer), "an operation runs off its buffer")
        shapes = {
            ("fabout_dsd", "mem1d_dsd"),
            ("mem1d_dsd", "fabin_dsd"),
            ("mem1d_dsd", "mem1d_dsd", "fabin_dsd"),
            ("fabout_dsd", "mem1d_dsd", "fabin_dsd"),
        }
        require(tuple(dsd.kind for dsd in dsds) in shapes, f"@{builtin} has the wrong operands")
        source, target = self._end(operands[-1], "input"), self._end(result, "output")
        require(not (source and target and source[0] == target[0]), "a microthread is shared")
        require(options.v_is_async, "an operation that activates a task must be asynchronous")
        self.operations.append(Operation(builtin, buffer, result.v_extent, source, target))
        self.at_activate(options.v_activate)

    def _end(self, dsd, side):
        if dsd.kind == "mem1d_dsd":
            return None
        kind, number = getattr(dsd, f"v_{side}_queue")
        require(kind == side and number in self.queues[side], f"{side} queue {number} is not set")
        colors = self.queues[side][number], getattr(dsd, "v_fabric_color", None)
        require(colors.count(None) == 1, "either the queue or the descriptor names the colour")
        return number, colors[colors[0] is None]


@dataclass
class Kernel:
    """What running the text did. `pes` go by rows, and `buffers` holds a list for each of them."""

    width: int
    height: int
    routes: dict
    pes: list[Pe]
    buffers: list[list[Array]]

    @property
    def op(self):
        ops = {OPERATIONS[each.builtin][1] for pe in self.pes for each in pe.operations} - {None}
        require(len(ops) <= 1, "the operations combine in different ways")
        return ops.pop() if ops else "sum"

    def program(self):
        """A PE's memory is its buffers, end to end."""
        routes = [(y * self.width + x, c, *to, FOREVER) for (x, y, c), to in self.routes.items()]
        steps = []
        for index, (pe, buffers) in enumerate(zip(self.pes, self.buffers, strict=True)):
            starts = np.cumsum([0, *map(len, buffers)])
            offsets = dict(zip(map(id, buffers), starts, strict=False))
            for order, each in enumerate(pe.operations):
                action = ir_steps.SENDS * bool(each.target) | ir_steps.RECEIVES * bool(each.source)
                action |= ir_steps.ADDS * bool(OPERATIONS[each.builtin][1])
                colors = [end[1] if end else -1 for end in (each.source, each.target)]
                after = len(steps) - 1 if order else -1
                require(id(each.buffer) in offsets, "an operation is not on the caller's buffer")
                place = offsets[id(each.buffer)], 1, each.words
                steps.append((index, action, ir_steps.INPUT, *place, after, *colors, 0))
        return fabric.FabricProgram(
            Grid(self.width, self.height),
            ir_steps.Buffers(sum(map(len, self.buffers[0]))),
            np.array(sorted(routes), fabric.ROUTE),
            np.array(steps, fabric.PE_STEP),
        )


def run_modules(files, arch, size, modules, length, dtype="f32", calls=None):
    """Be a kernel of `size` PEs that imports `modules`, each a name: (origin, task id).

    Each PE runs the modules named in `calls` that hold it, in turn and each on a new buffer.
    """
    layout, (width, height) = Pe(files, arch), size
    layouts = {
        name: layout.load(f"{name}_layout.csl", x0=x0, y0=y0, task_id=task_id)
        for name, ((x0, y0), task_id) in modules.items()
    }
    kernel = Kernel(width, height, layout.routes, [], [])
    for y, x in np.ndindex(height, width):
        pe, loaded, called = Pe(files, arch), {}, []
        for name, module in layouts.items():
            if module.v_holds(x, y):
                module.v_set_routes(x, y)
                loaded[name] = pe.load(
                    f"{name}_pe.csl",
                    params=module.v_get_params(x, y),
                    callback=lambda pe=pe, called=called: called.append(len(pe.operations)),
                )
        kernel.pes.append(pe)
        kernel.buffers.append([pe.at_zeros((length, dtype)) for _ in calls or modules])
        for name, buffer in zip(calls or modules, kernel.buffers[-1], strict=True):
            if name in loaded:
                loaded[name].v_run(buffer)
                pe.finish()
                require(called == [len(pe.operations)], "the callback must run once, and last")
                called.clear()
    return kernel
