"""CSL's builtins. A method `at_x` is `@x`, and takes and returns values."""

from collections import deque
from dataclasses import replace
from functools import partial

import numpy as np

from csl import prices
from csl.fabric import RAMP, fields_of
from csl.language import Module
from csl.libraries import library
from csl.operations import OPERATIONS, Descriptor, Operation
from csl.syntax import require
from csl.values import (
    FLOATS,
    INTEGERS,
    Array,
    Pointer,
    Value,
    array_of,
    bits_in,
    coerced,
    from_bits,
    plain,
    shape_of,
    to_bits,
)

_FABRIC_FIELDS = {
    "fabin_dsd": ("input_queue", "fabric_color", "simd_mode"),
    "fabout_dsd": ("output_queue", "fabric_color", "simd_mode", "control", "advance_switch"),
}
_ASYNC_FIELDS = ("is_async", "activate", "unblock", "ut_id")


class Builtins:
    def __init__(self, pe):
        self.pe, self.meter, self._queue_handlers = pe, pe.meter, {}

    def __getattr__(self, name):
        if name.removeprefix("at_") not in OPERATIONS:
            raise AttributeError(name)
        return partial(self._operate, name.removeprefix("at_"))

    def _charge(self, price):
        if not self.pe.language.is_comptime:
            self.meter.charge(price)

    def _only_at_compile_time(self):
        require(self.pe.language.is_comptime, "this builtin works only at compile time")

    # The language

    def at_import_module(self, file, params=None):
        params = params.data if params else {}
        if file.data.startswith("<"):
            return library(file.data, params, self.pe)
        require(file.data in self.pe.files, f"there is no {file.data}")
        return Value(Module(self.pe.language, self.pe.files[file.data], params).compile(), "module")

    def at_as(self, kind, value):
        number = float(value.data) if kind.data in FLOATS else int(value.data)
        require(kind.data in FLOATS or number in INTEGERS[kind.data], f"{number} is no {kind.data}")
        return Value(number, kind.data, value.known)

    def at_bitcast(self, kind, value):
        require(bits_in(kind.data) == bits_in(value.type), "a bitcast changes the size")
        number = from_bits(to_bits(value.data, value.type), kind.data).item()
        return Value(number, kind.data, value.known)

    def at_ptrcast(self, kind, pointer):
        require(not self.pe.language.is_comptime, "@ptrcast does not work at compile time")
        require(kind.data == f"[*]{pointer.data.array.dtype}", "a pointer changes its elements")
        return Value(pointer.data, kind.data, False)

    def at_get_int(self, value):
        return Value(value.data, "comptime_int")

    def at_type_of(self, value):
        return Value(value.type, "type")

    def at_is_arch(self, arch):
        return Value(arch.data == self.pe.arch, "bool")

    def at_comptime_assert(self, holds, message=None):
        require(holds.known, "a compile-time assertion is not known")
        require(holds.data, f"a compile-time assertion failed: {message.data if message else ''}")

    def at_assert(self, holds):
        self._charge(prices.JUMP)
        when = "a compile-time" if self.pe.language.is_comptime else "an"
        require(holds.data, f"{when} assertion failed")

    def at_zeros(self, kind):
        length, dtype = shape_of(kind.data)
        require(dtype in (*INTEGERS, *FLOATS), f"@zeros takes only numbers, and not {dtype}")
        return Value(Array(dtype, [0] * length), kind.data)

    def at_constants(self, kind, value):
        length, dtype = shape_of(kind.data)
        return array_of(dtype, [value] * length)

    def at_range(self, kind, *ends):
        return Value(range(*(coerced(each, kind.data).data for each in ends)), kind.data)

    def at_map(self, function, dsd):
        for index in range(dsd.data.extent):
            array = dsd.data.array
            element = Value(array.number(dsd.data.place(index)), array.dtype, False)
            self.pe.language.call(function, element)

    # The layout

    def at_set_rectangle(self, width, height):
        self.pe.tiles = dict.fromkeys((x, y) for y in range(height.data) for x in range(width.data))

    def at_set_tile_code(self, x, y, file, params):
        require((x.data, y.data) in self.pe.tiles, "a PE lies outside the rectangle")
        self.pe.tiles[x.data, y.data] = file, params

    def at_set_color_config(self, x, y, color, config):
        self.pe.fabric.configure(x.data, y.data, coerced(color, "color").data, plain(config))

    def at_set_local_color_config(self, color, config):
        self.pe.fabric.configure(*self.pe.place, color.data, plain(config))

    def at_export_name(self, name, *_):
        self.pe.exports[name.data] = None

    def at_export_symbol(self, value, name=None):
        self.pe.exports[name.data if name else value.data.name] = value

    # Ids. memcpy has those that are refused.

    def at_get_color(self, number):
        require(0 <= coerced(number, "u16").data < 21, f"colour {number.data} is not free")
        return Value(number.data, "color", number.known)

    def _queue(self, side, number, free):
        require(number.known and number.data in free, f"{side} queue {number.data} is not free")
        return Value((side, number.data), f"{side}_queue")

    def at_get_input_queue(self, number):
        return self._queue("input", number, range(1 if self.pe.arch == "wse2" else 2, 8))

    def at_get_output_queue(self, number):
        return self._queue("output", number, range(1, 6 if self.pe.arch == "wse2" else 8))

    def at_get_ut_id(self, number):
        require(self.pe.arch == "wse3", "only WSE-3 names its microthreads")
        return Value(number.data, "ut_id")

    def at_get_local_task_id(self, number):
        is_free = 8 <= number.data <= 20 or number.data in (25, 26)
        require(is_free, f"local task {number.data} is not free")
        return Value(number.data, "local_task_id")

    def at_get_data_task_id(self, source):
        number = coerced(source, "input_queue" if self.pe.arch == "wse3" else "color").data
        return Value(number[1] if self.pe.arch == "wse3" else number, "data_task_id")

    def at_get_control_task_id(self, number):
        return Value(number.data, "control_task_id")

    # Queues and tasks

    def at_initialize_queue(self, queue, config):
        self._only_at_compile_time()
        (side, number), color = queue.data, plain(config).get("color")
        bound = self.pe.queues[side]
        require(number not in bound, f"{side} queue {number} is set up twice")
        require(color is None or color not in bound.values(), f"colour {color} has two queues")
        is_free = (side, self.pe.arch) == ("output", "wse2")
        require((color is None) == is_free, "all queues but WSE-2's outputs have a colour")
        bound[number] = color

    def at_set_empty_queue_handler(self, handler, queue):
        self._queue_handlers[queue.data] = handler

    def at_queue_flush(self, queue):
        buffer = *self.pe.place, self.pe.queues["output"][queue.data[1]], RAMP
        self.pe.flushes.append((buffer, self._queue_handlers[queue.data]))

    def _bind(self, kind, task, number):
        self._only_at_compile_time()
        key = kind, coerced(number, kind).data
        require(key not in self.pe.tasks, f"task ID {number.data} bound to more than one task")
        self.pe.tasks[key] = coerced(task, "task")

    def at_bind_local_task(self, task, number):
        self._bind("local_task_id", task, number)

    def at_bind_data_task(self, task, number):
        self._bind("data_task_id", task, number)

    def at_bind_control_task(self, task, number):
        self._bind("control_task_id", task, number)

    def _task(self, value):
        """The key of a task, which is named by its id or by itself, or by its colour or queue."""
        if value.type == "task":
            return next(key for key, task in self.pe.tasks.items() if task.data == value.data)
        if value.type in ("color", "input_queue"):
            value = self.at_get_data_task_id(value)
        require(value.type.endswith("_task_id"), f"a {value.type} names no task")
        return value.type, value.data

    def _signal(self, action, task):
        self._charge(prices.WORD)
        self.pe.later(partial(action, self._task(task)))

    def at_activate(self, task):
        self._signal(self.pe.activate, task)

    def at_block(self, task):
        self._signal(self.pe.blocked.add, task)

    def at_unblock(self, task):
        self._signal(self.pe.blocked.discard, task)

    # Descriptors

    def _edited(self, dsd, *given, **changes):
        """A changed copy of a descriptor, which is free only if the compiler knows it."""
        known = all(each.known for each in given)
        require(known or not self.pe.language.is_comptime, "a descriptor is not known")
        edits = frozenset() if known else dsd.edits | {self.meter.edit()}
        return Value(replace(dsd, **changes, edits=edits), dsd.kind, known)

    def at_get_dsd(self, kind, config):
        kind, fields = kind.data, dict(config.data)
        if "tensor_access" in fields:
            base, sizes, place = fields.pop("tensor_access").data
            require(not fields and (len(sizes) == 1 or kind == "mem4d_dsd"), "a bad tensor access")
            places = [base.array.checked(place(*counts)) for counts in np.ndindex(*sizes)]
            pattern, stride = tuple(at - places[0] for at in places), place(*[1] * len(sizes))
            dsd = Descriptor(kind, len(places), base.array, places[0], stride - places[0], pattern)
            return Value(dsd, kind)
        extent = coerced(fields.pop("extent"), "u16").data
        if kind in _FABRIC_FIELDS:
            fields_of(fields, *_FABRIC_FIELDS[kind])
            require(all(each.known for each in fields.values()), "a queue must be known")
            fabric = plain(Value(fields, "struct"))
            return self._edited(Descriptor(kind, extent, fabric=fabric), config)
        base = fields_of(fields, "base_address", "stride")["base_address"].data
        require(kind == "mem1d_dsd" and isinstance(base, Pointer), "a bad base address")
        stride = coerced(fields["stride"], "i8").data if "stride" in fields else 1
        return self._edited(Descriptor(kind, extent, base.array, base.offset, stride), config)

    def at_set_dsd_length(self, dsd, length):
        require(dsd.type != "mem4d_dsd", "the extents of a mem4d_dsd are fixed")
        return self._edited(dsd.data, dsd, length, extent=coerced(length, "u16").data)

    def at_set_dsd_base_addr(self, dsd, base):
        require("[" in base.type, f"a {base.type} is no array, and points to none")
        at = base.data if isinstance(base.data, Pointer) else Pointer(base.data)
        return self._edited(dsd.data, dsd, base, array=at.array, offset=at.offset)

    def at_set_dsd_stride(self, dsd, stride):
        return self._edited(dsd.data, dsd, stride, stride=coerced(stride, "i8").data)

    def at_increment_dsd_offset(self, dsd, offset, dtype):
        require(dtype.data == dsd.data.array.dtype, "an offset counts elements of another type")
        moved = dsd.data.offset + coerced(offset, "i16").data
        return self._edited(dsd.data, dsd, offset, offset=moved)

    def at_allocate_fifo(self, buffer, config=None):
        self._only_at_compile_time()
        own = plain(config) if config else {}
        if own:
            require(set(own) == {"dest", "src", "xdsr"}, "a FIFO has all three registers or none")
            require(own["dest"][1] == own["src"][1], "a FIFO's two registers have other numbers")
            self.pe.fifo_registers += own.values()
        self.meter.hold(3 * prices.DESCRIPTOR_BYTES, id(buffer.data))
        return Value(Descriptor("fifo", 0, buffer.data, fabric=own, held=deque()), "fifo")

    # Registers and operations

    def at_get_xdsr(self, number):
        return self.at_get_dsr(Value("xdsr", "type"), number)

    def at_get_dsr(self, file, number):
        self._only_at_compile_time()
        self.pe.claims[file.data, number.data] += 1
        return Value((file.data, number.data), file.data)

    def _options(self, config, *allowed):
        fields = fields_of(config.data if config else {}, *allowed)
        require(config is None or config.known, "an operation's options are not known")
        require(not {"activate", "unblock"} <= set(fields), "it both activates and unblocks")
        signals = {name: self._task(fields[name]) for name in {"activate", "unblock"} & set(fields)}
        return {name: value.data for name, value in fields.items()} | signals

    def at_load_to_dsr(self, register, dsd, config=None):
        dsr = register.data
        # Code that follows a blocking operation runs, on a chip, only once that has ended.
        busy = (each for each in self.pe.running if each.options.get("is_async"))
        require(all(dsr not in each.registers for each in busy), f"{dsr} is in use")
        require(dsr not in self.pe.fifo_registers, f"{dsr} is a FIFO's")
        require(dsd.type != "mem4d_dsd", "a mem4d_dsd needs an XDSR too")
        require(dsd.type != ("fabin_dsd" if dsr[0] == "dsr_dest" else "fabout_dsd"), "a wrong DSR")
        allowed = ("save_address",) if dsd.type == "mem1d_dsd" else _ASYNC_FIELDS
        self.meter.load(dsd, "register")
        self.pe.dsrs[dsr] = dsd.data, self._options(config, *allowed)

    def _operate(self, builtin, *operands):
        config = operands[-1] if operands[-1].type == "struct" else None
        operands, options = (
            operands[: -1 if config else None],
            self._options(config, *_ASYNC_FIELDS),
        )
        registers = [each.data if each.type.startswith("dsr_") else None for each in operands]
        self._check_registers(registers, operands[0].data)
        if not any(each.type.startswith("fab") for each in operands):
            options = {}  # then only what was loaded with a register counts
        descriptors = []
        for at, (operand, register) in enumerate(zip(operands, registers, strict=True)):
            if register:
                require(register in self.pe.dsrs, f"{register} is not loaded")
                dsd, own = self.pe.dsrs[register]
                require(not (set(own) & set(options)) - {"is_async"}, "an option is given twice")
                options |= {name: own[name] for name in set(own) & set(_ASYNC_FIELDS)}
                if own.get("save_address"):
                    self.pe.dsrs[register] = dsd.moved_on(), own
            elif isinstance(dsd := operand.data, Descriptor):
                if dsd.kind != "fifo":
                    self.meter.load(operand, at)
            else:
                dtype = OPERATIONS[builtin][0][0]
                dsd = Descriptor("scalar", offset=to_bits(operand.data, dtype).item())
                self.meter.charge(prices.WORD, bits_in(dtype) // 16)
            descriptors.append(dsd)
        is_async = config is not None and "is_async" in config.data
        require(not is_async or options.get("is_async"), "async belongs on a register's load too")
        operation = Operation(self.pe, builtin, descriptors, options, set(filter(None, registers)))
        price = prices.SEND if operation.result.kind == "fabout_dsd" else prices.RECEIVE
        self.meter.start(price if options.get("is_async") else prices.BLOCKING, descriptors)
        self.pe.issue(operation)

    def _check_registers(self, registers, result):
        files = ["dsr_dest", "dsr_src0", "dsr_src1"] if registers[2:] else ["dsr_dest", "dsr_src1"]
        for register, file in zip(registers, files, strict=False):
            require(not register or register[0] == file, f"{register} is used as a {file}")
        if self.pe.arch == "wse2" and registers[2:] and registers[1]:
            dest = registers[0] or result.fabric.get("dest")  # a FIFO has a register of its own
            is_same = dest and dest[1] == registers[1][1]
            require(is_same, "on WSE-2, dest and src0 must have the same number")
