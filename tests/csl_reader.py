"""Reads emitted CSL back by running it. It shares no code with the product."""

import random
from dataclasses import dataclass, field
from types import SimpleNamespace

import csl_fabric
import numpy as np
from csl_fabric import Fabric
from csl_operations import OPERATIONS, Fifo, Operation, changed, from_bits, to_bits
from csl_syntax import INTEGERS, require, translated


class Array(list):
    def __init__(self, size, dtype, items):
        require(size == len(items), f"an array of {size} has {len(items)} items")
        require(dtype not in INTEGERS or all(v in INTEGERS[dtype] for v in items), "an overflow")
        super().__init__(items)
        self.dtype = dtype

    def _checked(self, index):
        is_inside = isinstance(index, slice) or 0 <= index < len(self)
        require(is_inside, f"index {index} is outside an array of {len(self)}")
        return index

    def __getitem__(self, index):
        return super().__getitem__(self._checked(index))

    def __setitem__(self, index, value):
        super().__setitem__(self._checked(index), value)


def _anonymous(*items, **fields):
    return items or SimpleNamespace(**fields)


def _struct(names):
    def make(**fields):
        require(set(fields) == set(names), "a struct's fields are not those of its type")
        return SimpleNamespace(**fields)

    return make


def _library(**members):
    return SimpleNamespace(**{f"v_{name}": member for name, member in members.items()})


def _payload(command, is_hidden, _task, _data):
    require(is_hidden, "a PE would be sent a control wavelet that it has no task for")
    return command


_WORDS = (
    *INTEGERS,
    "f16",
    "bf16",
    "f32",
    "bool",
    "mem1d_dsd",
    "mem4d_dsd",
    "fabin_dsd",
    "fabout_dsd",
)
_GLOBALS = {f"v_{word}": word for word in (*_WORDS, "dsr_dest", "dsr_src0", "dsr_src1")}
_GLOBALS |= {"Array": Array, "anonymous": _anonymous, "struct": _struct}
_PORTS = {name: getattr(csl_fabric, name) for name in ("WEST", "EAST", "SOUTH", "NORTH", "RAMP")}
_FILES = {2: ("dsr_dest", "dsr_src1"), 3: ("dsr_dest", "dsr_src0", "dsr_src1")}
_UNSET = object()
UNWRITTEN = -9


@dataclass
class Pe:
    """Runs files as one PE does, or as the layout. A method `at_x` is the builtin `@x`."""

    files: dict[str, str]
    fabric: Fabric
    place: tuple[int, int] | None = None
    queues: dict = field(default_factory=lambda: {"input": {}, "output": {}})  # id: colour
    tasks: dict = field(default_factory=dict)
    active: set = field(default_factory=set)
    dsrs: dict = field(default_factory=dict)  # (file, id): the descriptor and its options
    running: dict = field(default_factory=dict)  # operation: its DSRs, and the task to activate
    operations: list = field(default_factory=list)
    params: list = field(default_factory=list)

    @property
    def arch(self):
        return self.fabric.arch

    def load(self, file, **params):
        return self.at_import_module(file, _library(**params))

    def step(self, rng):
        """Run one active task, and move each operation in flight along. True if anything did."""
        moved = bool(self.active)
        if self.active:
            task = rng.choice(sorted(self.active))
            self.active.remove(task)
            self.tasks[task]()
        for operation in list(self.running):
            moved |= operation.step()
            if operation.done == operation.length:
                self.at_activate(self.running.pop(operation)[1])
        return moved

    def libraries(self):
        bits = {f"RX_{name}": bit for name, bit in _PORTS.items()}
        opcode = _library(SWITCH_ADV=csl_fabric.SWITCH_ADV, SWITCH_RST=csl_fabric.SWITCH_RST)
        return {
            "<directions>": _library(**bits, **{f"TX_{n}": bit << 5 for n, bit in _PORTS.items()}),
            "<control>": _library(opcode=opcode, encode_single_payload=_payload),
            "<layout>": _library(
                get_x_coord=lambda: self.place[0], get_y_coord=lambda: self.place[1]
            ),
        }

    def color_of(self, queue, dsd):
        side, number = queue
        require(dsd.kind == f"fab{side.removesuffix('put')}_dsd", "a queue is on the wrong side")
        require(number in self.queues[side], f"{side} queue {number} is not set up")
        colors = self.queues[side][number], getattr(dsd, "v_fabric_color", None)
        require(colors.count(None) == 1, "either the queue or the descriptor names the colour")
        return colors[colors[0] is None]

    def at_import_module(self, file, params=None):
        if file.startswith("<"):
            return self.libraries()[file]
        module = SimpleNamespace(**_GLOBALS, pe=self)
        self.params.append(dict(vars(params)) if params else {})
        exec(translated(self.files[file]), vars(module))
        require(not self.params.pop(), f"{file} is given a param that it does not declare")
        return module

    def at_param(self, name, default=_UNSET):
        value = self.params[-1].pop(f"v_{name}", default)
        require(value is not _UNSET, f"the param {name} is not set")
        return value

    def at_as(self, kind, value):
        require(kind not in INTEGERS or value in INTEGERS[kind], f"{value} is no {kind}")
        return value

    def at_is_arch(self, arch):
        return arch == self.arch

    def at_comptime_assert(self, holds):
        require(holds, "a compile-time assertion failed")

    def at_assert(self, holds):
        require(holds, "an assertion failed")

    def at_zeros(self, shape):
        return Array(*shape, [0] * shape[0])

    def at_range(self, kind, end):
        return range(self.at_as(kind, end))

    def at_get_color(self, color):
        require(0 <= color < 21, f"colour {color} is not free")
        return color

    def at_get_input_queue(self, queue):
        require({"wse2": 1, "wse3": 2}[self.arch] <= queue < 8, f"input queue {queue} is not free")
        return "input", queue

    def at_get_output_queue(self, queue):
        require(0 < queue < {"wse2": 6, "wse3": 8}[self.arch], f"output queue {queue} is not free")
        return "output", queue

    def at_set_color_config(self, x, y, color, config):
        self.fabric.configure(x, y, color, config)

    def at_initialize_queue(self, queue, config):
        (side, number), color = queue, getattr(config, "v_color", None)
        bound = self.queues[side]
        require(number not in bound, f"{side} queue {number} is set up twice")
        require(color is None or color not in bound.values(), f"colour {color} has two queues")
        is_free = (side, self.arch) == ("output", "wse2")
        require((color is None) == is_free, "all queues but WSE-2's outputs have a colour")
        bound[number] = color

    def at_get_local_task_id(self, number):
        require(8 <= number <= 26, f"local task {number} is not free")
        return number

    def at_bind_local_task(self, task, number):
        require(number not in self.tasks, f"task id {number} is bound twice")
        self.tasks[number] = task

    def at_activate(self, number):
        require(number not in self.active, "an activation is lost")
        self.active.add(number)

    def at_access(self, names, extents, array, index):
        """A tensor access: the last variable runs fastest."""
        names = names.split(", ")
        places = [eval(index, dict(zip(names, at, strict=True))) for at in np.ndindex(extents)]
        require(min(places) >= 0 and max(places) < len(array), "an access is outside its array")
        pattern = [place - places[0] for place in places]
        return {
            "v_base_address": array,
            "v_extent": len(places),
            "offset": places[0],
            "pattern": pattern,
        }

    def at_get_dsd(self, kind, fields):
        if kind == "mem4d_dsd":
            return SimpleNamespace(kind=kind, **fields.v_tensor_access)
        return SimpleNamespace(kind=kind, offset=0, stride=1, **vars(fields))

    def at_set_dsd_length(self, dsd, length):
        require(dsd.kind != "mem4d_dsd", "the extents of a mem4d_dsd are fixed")
        return changed(dsd, v_extent=length)

    def at_set_dsd_base_addr(self, dsd, buffer):
        return changed(dsd, v_base_address=buffer, offset=0)

    def at_set_dsd_stride(self, dsd, stride):
        return changed(dsd, stride=stride)

    def at_increment_dsd_offset(self, dsd, offset, dtype):
        require(dtype == dsd.v_base_address.dtype, "an offset counts elements of another type")
        return changed(dsd, offset=dsd.offset + offset)

    def at_allocate_fifo(self, buffer, registers):
        self.dsrs |= dict.fromkeys([registers.v_dest, registers.v_src])
        return Fifo(buffer)

    def at_get_xdsr(self, number):
        return number

    def at_get_dsr(self, file, number):
        require(number > 0, "DSR 0 is memcpy's")
        return file, number

    def at_load_to_dsr(self, dsr, dsd, options=None):
        require(all(dsr not in held for held, _ in self.running.values()), f"{dsr} is in use")
        require(dsd.kind != "mem4d_dsd", "a mem4d_dsd needs an XDSR too")
        require(dsd.kind != ("fabin_dsd" if dsr[0] == "dsr_dest" else "fabout_dsd"), "a wrong DSR")
        require((options is None) == (dsd.kind == "mem1d_dsd"), "async belongs on a fabric load")
        self.dsrs[dsr] = dsd, options

    def __getattr__(self, name):
        builtin = name.removeprefix("at_")
        if builtin not in OPERATIONS:
            raise AttributeError(f"the reader does not know @{builtin}")
        return lambda *operands: self._operate(builtin, list(operands))

    def _operate(self, builtin, operands):
        settings = [operands.pop()] if hasattr(operands[-1], "v_is_async") else []
        is_async, dsrs = bool(settings), [each for each in operands if isinstance(each, tuple)]
        for at, file in enumerate(_FILES[len(operands)]):
            if isinstance(operands[at], tuple):
                require(operands[at][0] == file, f"operand {at} of @{builtin} is not a {file}")
                # An operation uses up its descriptors, so each must be loaded afresh.
                require(self.dsrs.get(operands[at]), f"{operands[at]} is not loaded")
                dsr = operands[at]
                (operands[at], options), self.dsrs[dsr] = self.dsrs[dsr], None
                settings.append(options)
        operation = Operation(self, builtin, operands)
        if not is_async:
            require(not operation.queues, "an operation on the fabric would block its PE")
            while operation.done < operation.length:
                operation.step()
            return
        for other in self.running:
            require(other.microthread != operation.microthread, "a microthread is shared")
            require(not set(other.queues) & set(operation.queues), "a queue is shared")
        tasks = [each.v_activate for each in settings if hasattr(each, "v_activate")]
        require(len(tasks) == 1, "an operation must activate one task")
        self.operations.append(operation)
        self.running[operation] = dsrs, tasks[0]


@dataclass
class Kernel:
    """What running the text did. `pes` go by rows, and memory is [call, y, x, element]."""

    fabric: Fabric
    pes: list[Pe]
    before: np.ndarray
    after: np.ndarray
    output: np.ndarray


def run_modules(files, arch, size, modules, length, dtype="f32", calls=None, seed=0, output=0):
    """Be a kernel of `size` PEs that imports `modules`, each a name with its layout's params.

    Each PE makes the `calls` that hold it, each on a new buffer of small whole numbers, and each
    straight from the callback of the last. So there is no barrier. With an `output` of so many
    elements, each call also gets a new one of those, full of UNWRITTEN. A call is a module's name,
    or that with the length, and maybe the op, for its `run_with`.
    """
    fabric, calls, pes = Fabric(arch), calls or list(modules), []
    layouts = {n: Pe(files, fabric).load(f"{n}_layout.csl", **ps) for n, ps in modules.items()}
    shape = len(calls), *size[::-1], length
    before = np.random.default_rng(seed).integers(-3, 250 if output else 6, shape)
    (buffers, outputs), unfinished = np.empty((2, *shape[:3]), object), []
    for y, x in np.ndindex(size[::-1]):
        pe, loaded, todo = Pe(files, fabric, (x, y)), {}, []

        def call_next(pe=pe, loaded=loaded, todo=todo):
            require(todo and not pe.running, "the callback must run once, and last")
            todo.pop(0)
            if todo:
                name, arrays, more = todo[0]
                module = loaded[name]
                ops = [getattr(module, f"v_{op.upper()}") for op in more[1:]]
                (module.v_run_with if more else module.v_run)(*arrays, *more[:1], *ops)

        for name, module in layouts.items():
            if module.v_holds(x, y):
                module.v_set_routes(x, y)
                params = module.v_get_params(x, y)
                loaded[name] = pe.load(f"{name}_pe.csl", params=params, callback=call_next)
        todo.append(None)
        for call, asked in enumerate(calls):
            name, *more = [asked] if isinstance(asked, str) else asked
            buffers[call, y, x] = buffer = pe.at_zeros((length, dtype))
            buffer[:] = to_bits(before[call, y, x], dtype).tolist()
            outputs[call, y, x] = result = pe.at_zeros((output, dtype))
            result[:] = to_bits([UNWRITTEN] * output, dtype).tolist()
            todo += [(name, [buffer, *[result] * bool(output)], more)] * (name in loaded)
        call_next()
        pes.append(pe)
        unfinished.append(todo)
    fabric.run(pes, random.Random(seed))
    require(not any(unfinished), "a callback never ran")
    return Kernel(
        fabric, pes, before, *(from_bits(each.tolist(), dtype) for each in (buffers, outputs))
    )
