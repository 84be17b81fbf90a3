"""Descriptors, and the vector operations on them. An array holds each element as its bits."""

from collections import deque
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
from csl_fabric import RAMP, ROOM, Wavelet
from csl_syntax import require

HALVES = ("f16", "bf16")
# Each builtin's element types, and what it makes of its sources.
OPERATIONS = {
    "mov32": (("f32", "i32", "u32"), None),
    "fmovs": (("f32",), None),
    "mov16": ((*HALVES, "i16"), None),
    "fadds": (("f32",), np.add),
    "faddh": (HALVES, np.add),
    "add16": (("i16",), np.add),
    "fmaxs": (("f32",), np.maximum),
    "fmaxh": (HALVES, np.maximum),
    "fnegs": (("f32",), np.negative),
    "fnegh": (HALVES, np.negative),
}
_TYPES = {"f32": np.float32, "i32": np.int32, "f16": np.float16, "i16": np.int16}


def to_bits(values, dtype):
    if dtype == "bf16":
        return to_bits(values, "f32") >> 16
    values = np.asarray(values).astype(_TYPES[dtype])
    return values.view(f"u{values.itemsize}")


def from_bits(bits, dtype):
    if dtype == "bf16":
        return from_bits(np.asarray(bits, np.uint32) << 16, "f32")
    return np.asarray(bits, f"u{np.dtype(_TYPES[dtype]).itemsize}").view(_TYPES[dtype])


def changed(dsd, **fields):
    return SimpleNamespace(**vars(dsd) | fields)


@dataclass
class Fifo:
    buffer: list
    held: deque = field(default_factory=deque)
    kind: str = "fifo"


class Operation:
    """One operation of a PE, which moves a wavelet's worth of elements at each `step`."""

    def __init__(self, pe, builtin, operands):
        self.pe, self.builtin, self.done = pe, builtin, 0
        self.result, *self.sources = operands
        dtypes, self.function = OPERATIONS[builtin]
        arity = self.function.nin if self.function else 1
        require(len(self.sources) == arity, f"@{builtin} has the wrong operands")
        require(arity == 1 or self.sources[0].kind == "mem1d_dsd", "a first source must be memory")
        extents = {each.v_extent for each in operands if each.kind != "fifo"}
        require(len(extents) == 1, "the extents differ")
        (self.length,) = extents
        require(0 < self.length < 0x7FFF, f"an extent of {self.length}")
        self.memory = [each for each in operands if each.kind.startswith("mem")]
        for dsd in self.memory:
            self.dtype = dsd.v_base_address.dtype
            require(self.dtype in dtypes, f"@{builtin} is used on {self.dtype}")
        ends = [each for each in operands if each.kind.startswith("fab")]
        self.queues = [getattr(d, "v_output_queue", None) or d.v_input_queue for d in ends]
        self.colors = {id(d): pe.color_of(q, d) for d, q in zip(ends, self.queues, strict=True)}
        widths = {self._values_a_wavelet(dsd, dtypes[0] in (*HALVES, "i16")) for dsd in ends}
        require(len(widths) <= 1, "its two ends pack differently")
        self.width = widths.pop() if widths else 1
        self.inputs = [self._buffer(each) for each in ends if each.kind == "fabin_dsd"]

    @property
    def microthread(self):
        return self.queues[0][1]  # its output's, if it has one

    def _values_a_wavelet(self, dsd, is_16_bit):
        if not is_16_bit:
            return 1
        require(hasattr(dsd, "v_simd_mode"), "a 16-bit descriptor must state its mode")
        modes = {"wse2": {"v_simd_32": 2}, "wse3": {"v_simd_max": 2, "v_simd_off": 1}}
        (mode,) = vars(dsd.v_simd_mode)
        require(mode in modes[self.pe.arch], f"{self.pe.arch} has no {mode}")
        return modes[self.pe.arch][mode]

    def _buffer(self, dsd):
        port = RAMP if dsd.kind == "fabout_dsd" else None
        return self.pe.fabric.buffers[*self.pe.place, self.colors[id(dsd)], port]

    def _is_ready(self, dsd, count):
        match dsd.kind:
            case "fabin_dsd":
                return bool(self._buffer(dsd))
            case "fabout_dsd":
                return len(self._buffer(dsd)) < ROOM
            case "fifo" if dsd is self.result:
                return len(dsd.held) + count <= len(dsd.buffer)
            case "fifo":
                return len(dsd.held) >= count
        return True

    def _places(self, dsd, count):
        if dsd.kind == "mem4d_dsd":
            return [dsd.offset + at for at in dsd.pattern[self.done : self.done + count]]
        return [dsd.offset + dsd.stride * at for at in range(self.done, self.done + count)]

    def _read(self, dsd, count):
        if dsd.kind == "fabin_dsd":
            values = self._buffer(dsd).popleft().values
            require(len(values) == count, "a wavelet holds another number of values")
            return values
        if dsd.kind == "fifo":
            return [dsd.held.popleft() for _ in range(count)]
        return [dsd.v_base_address[at] for at in self._places(dsd, count)]

    def _write(self, dsd, values):
        if dsd.kind == "fifo":
            dsd.held.extend(values)
        elif dsd.kind.startswith("mem"):
            for at, value in zip(self._places(dsd, len(values)), values, strict=True):
                dsd.v_base_address[at] = value
        elif getattr(dsd, "v_control", False):
            self._buffer(dsd).append(Wavelet(command=values[0]))
        else:
            is_last = self.done + len(values) == self.length
            advances = is_last and getattr(dsd, "v_advance_switch", False)
            self._buffer(dsd).append(Wavelet(tuple(values), advances))

    def step(self):
        if not all(self.inputs):  # by far the commonest reason to wait, and quick to see
            return False
        count = min(self.width, self.length - self.done)
        if not all(self._is_ready(dsd, count) for dsd in (self.result, *self.sources)):
            return False
        values, *more = (self._read(dsd, count) for dsd in self.sources)
        if self.function:
            decoded = (from_bits(each, self.dtype) for each in (values, *more))
            values = to_bits(self.function(*decoded), self.dtype).tolist()
        self._write(self.result, values)
        self.done += count
        return True
