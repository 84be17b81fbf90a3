"""Descriptors, and the vector operations on them."""

from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from csl.fabric import RAMP, Wavelet
from csl.prices import COMPLETION
from csl.syntax import require
from csl.values import Array, bits_in, from_bits, to_bits

ENDLESS = 0x7FFF
HALVES = ("f16", "bf16")
# Each builtin's element types, how many sources it has, and what it makes of them.
OPERATIONS = {
    "mov32": (("u32", "i32", "f32"), 1, None),
    "fmovs": (("f32",), 1, None),
    "mov16": (("i16", "u16", *HALVES), 1, None),
    "fadds": (("f32",), 2, np.add),
    "faddh": (HALVES, 2, np.add),
    "add16": (("i16",), 2, np.add),
    "fmuls": (("f32",), 2, np.multiply),
    "fmulh": (HALVES, 2, np.multiply),
    "fmaxs": (("f32",), 2, np.maximum),
    "fmaxh": (HALVES, 2, np.maximum),
    "fnegs": (("f32",), 1, np.negative),
    "fnegh": (HALVES, 1, np.negative),
    "fmacs": (("f32",), 3, lambda total, factor, other: total + factor * other),
}
_MODES = {"wse2": {"simd_32": 2}, "wse3": {"simd_max": 2, "simd_off": 1}}


@dataclass(frozen=True)
class Descriptor:
    """An operand. Its `kind` is its type in CSL, or "fifo", or "scalar".

    In memory, element i lies at `offset + i * stride`, or at `offset + pattern[i]`.
    `edits` has a token for each change that was made to it at run time.
    """

    kind: str
    extent: int = 0
    array: Array | None = field(default=None, repr=False, compare=False)
    offset: int = 0
    stride: int = 1
    pattern: tuple = ()
    fabric: dict = field(default_factory=dict)  # the other fields of one on the fabric
    held: deque | None = None  # what is in a FIFO
    edits: frozenset = frozenset()

    def place(self, index):
        away = self.pattern[index] if self.kind == "mem4d_dsd" else index * self.stride
        return self.array.checked(self.offset + away)

    def moved_on(self):
        return replace(self, offset=self.offset + self.extent * self.stride)


class Operation:
    """One operation of a PE, which moves a wavelet's worth of elements at each `step`.

    `options` are those of the call and of its registers together. `price` is that of the code
    between the end of what it waited for and its first word. If it `is_first`, that is the launch.
    """

    def __init__(self, pe, builtin, operands, options, registers):
        self.pe, self.options, self.registers, self.done = pe, options, registers, 0
        self.result, *self.sources = self.operands = operands
        dtypes, arity, self.function = OPERATIONS[builtin]
        require(len(self.sources) == arity, f"@{builtin} has the wrong operands")
        require(arity == 1 or self.sources[0].kind != "fifo", "a FIFO is the first of two sources")
        # The first source that has a length gives it, and otherwise the destination does.
        self.length = next((each.extent for each in (*self.sources, self.result) if each.extent), 0)
        require(0 < self.length <= ENDLESS, f"an extent of {self.length}")
        self.dtype = dtypes[0]
        for each in operands:
            if each.array is not None:
                self.dtype = each.array.dtype
                require(self.dtype in dtypes, f"@{builtin} is used on {self.dtype}")
        ends = [each for each in operands if each.kind.startswith("fab")]
        self.queues = [d.fabric.get("output_queue") or d.fabric["input_queue"] for d in ends]
        self._buffers = {id(d): self._buffer(d, q) for d, q in zip(ends, self.queues, strict=True)}
        self.inputs = [self._buffers[id(each)] for each in ends if each.kind == "fabin_dsd"]
        require(len(self.inputs) < 2 or pe.arch == "wse2", "an operation has two fabric inputs")
        self.width = min(map(self._values_a_wavelet, ends), default=1)
        self.is_command = self.result.fabric.get("control", False)
        self.completion = COMPLETION[self.result.kind == "fabout_dsd"]
        self.has_begun, self.ended, self.price, self.is_first = False, None, None, None

    @property
    def microthread(self):
        return self.options.get("ut_id", self.queues[0][1])  # its output's, if it has one

    def _values_a_wavelet(self, dsd):
        if bits_in(self.dtype) == 32:
            return 1
        if dsd.fabric.get("is_memcpys"):  # which takes one element in each wavelet
            return 1
        modes = _MODES[self.pe.arch]
        (mode,) = dsd.fabric.get("simd_mode", list(modes)[:1])
        require(mode in modes, f"{self.pe.arch} has no {mode}")
        return modes[mode]

    def _buffer(self, dsd, queue):
        color = self.pe.color_of(queue, dsd)
        return *self.pe.place, color, RAMP if dsd.kind == "fabout_dsd" else None

    def _is_ready(self, dsd, count):
        match dsd.kind:
            case "fabout_dsd":
                return self.pe.fabric.has_room(self._buffers[id(dsd)])
            case "fifo" if dsd is self.result:
                return len(dsd.held) + count <= len(dsd.array)
            case "fifo":
                return len(dsd.held) >= count
        return True

    def _read(self, dsd, count):
        match dsd.kind:
            case "fabin_dsd":
                word = self.pe.fabric.buffers[self._buffers[id(dsd)]].popleft()[1].word
                return [word] if bits_in(self.dtype) == 32 else [word & 0xFFFF, word >> 16][:count]
            case "fifo":
                return [dsd.held.popleft() for _ in range(count)]
            case "scalar":
                return [dsd.offset] * count
        return [dsd.array[dsd.place(at)] for at in range(self.done, self.done + count)]

    def _write(self, dsd, values):
        if dsd.kind == "fifo":
            dsd.held.extend(values)
        elif dsd.kind.startswith("mem"):
            for at, value in enumerate(values, self.done):
                dsd.array[dsd.place(at)] = value
        elif self.is_command:
            self.pe.fabric.commands.append(wavelet := decoded_command(values[0]))
            self.pe.fabric.put(self._buffers[id(dsd)], wavelet)
        else:
            word = sum(value << 16 * half for half, value in enumerate(values))
            advances = self.done + len(values) == self.length and dsd.fabric.get("advance_switch")
            self.pe.fabric.put(self._buffers[id(dsd)], Wavelet(word, advances))

    def run_through(self):
        while self.done < self.length:
            self.step()

    def step(self):
        if not all(map(self.pe.fabric.first, self.inputs)):
            return False
        count = min(self.width, self.length - self.done)
        if not all(self._is_ready(dsd, count) for dsd in self.operands):
            return False
        values, *more = (self._read(dsd, count) for dsd in self.sources)
        if self.function:
            decoded = (from_bits(each, self.dtype) for each in (values, *more))
            values = to_bits(self.function(*decoded), self.dtype).tolist()
        self._write(self.result, values)
        self.done += count
        return True


def encoded_command(command, task=None, data=0):
    """A control wavelet's word. The layout of its bits is this interpreter's own."""
    return command << 24 | (0 if task is None else task + 1) << 16 | data


def decoded_command(word):
    task = word >> 16 & 0xFF
    return Wavelet(word & 0xFFFF, command=word >> 24, task=task - 1 if task else None)
