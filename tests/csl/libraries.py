"""The parts of the SDK's libraries that our programs, and the official ones that we run, call."""

from functools import partial

from csl import prices
from csl.fabric import NOP, PORTS, SWITCH_ADV, SWITCH_RST
from csl.operations import Descriptor, encoded_command
from csl.syntax import require
from csl.values import Value, plain

_READING_THE_CLOCK = prices.Price(10, 3)


def _members(**members):
    def value(member):
        if isinstance(member, Value):
            return member
        return Value(member, "fn" if callable(member) else "comptime_int")

    return Value({name: value(member) for name, member in members.items()}, "struct")


def library(name, params, pe):
    require(name in _LIBRARIES, f"the interpreter does not know {name}")
    return _LIBRARIES[name](pe, params)


def _directions(pe, params):
    bits = {f"RX_{name}": bit for name, bit in PORTS.items()}
    bits |= {f"TX_{name}": bit << 5 for name, bit in PORTS.items()}
    return _members(**{name: Value(bit, "u16") for name, bit in bits.items()})


def _control(pe, params):
    def single(command, is_hidden, task, data):
        require(is_hidden.data or task.type == "control_task_id", "a PE has no task for a command")
        word = encoded_command(command.data, None if is_hidden.data else task.data, data.data)
        return Value(word, "u32", pe.language.is_comptime)

    return _members(
        opcode=_members(SWITCH_ADV=SWITCH_ADV, SWITCH_RST=SWITCH_RST),
        encode_single_payload=single,
        encode_control_task_payload=lambda task: Value(encoded_command(NOP, task.data), "u32"),
    )


def _layout(pe, params):
    def coordinate(axis):
        require(not pe.language.is_comptime, "a PE's place is not known at compile time")
        return Value(pe.place[axis], "u16", False)

    return _members(get_x_coord=lambda: coordinate(0), get_y_coord=lambda: coordinate(1))


def _time(pe, params):
    def stamp(words):
        pe.meter.charge(_READING_THE_CLOCK)
        words.data.array[:] = [pe.time >> shift & 0xFFFF for shift in (0, 16, 32)]

    return _members(
        tsc_size_words=3, get_timestamp=stamp, enable_tsc=lambda: None, disable_tsc=lambda: None
    )


def _memcpy_params(pe, params):
    streams = {name: value for name, value in params.items() if name.startswith("MEMCPY")}
    pe.fabric.to_host |= {value.data for name, value in streams.items() if "D2H" in name}
    return _members(get_params=lambda x: Value(streams, "struct"))


def _memcpy(pe, streams):
    def unblock():
        pe.unblocked += 1
        pe.note_callback()

    def to_host(color, extent, queue):
        fabric = {"output_queue": queue.data, "is_memcpys": True}
        named = {"fabric_color": color.data} if pe.arch == "wse2" else {}
        dsd = Descriptor("fabout_dsd", extent.data, fabric=fabric | named)
        return Value(dsd, dsd.kind)

    return _members(**streams, unblock_cmd_stream=unblock, get_streaming_fabout_dsd=to_host)


def _tile_config(pe, params):
    def rebind(side):
        return lambda queue, color, *_: pe.queues[side].update({queue.data: color.data})

    def reset_routes(color, routes):
        require(routes.known, "new routes must be known at compile time")
        pe.meter.charge(prices.REROUTE)
        pe.later(partial(pe.fabric.reroute, *pe.place, color.data, plain(routes)))

    return _members(
        color_config=_members(reset_routes=reset_routes),
        input_queue_config=_members(encode_input_queue=rebind("input")),
        output_queue_config=_members(encode_output_queue=rebind("output")),
        queue_flush=_members(exit=lambda queue: None),
    )


_LIBRARIES = {
    "<directions>": _directions,
    "<control>": _control,
    "<layout>": _layout,
    "<time>": _time,
    "<memcpy/get_params>": _memcpy_params,
    "<memcpy/memcpy>": _memcpy,
    "<tile_config>": _tile_config,
}
