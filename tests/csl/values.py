"""Values and their types. A type is its name in CSL, such as "i16" or "[*]f32"."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from csl.syntax import require

INTEGERS = {f"i{bits}": range(-(2 ** (bits - 1)), 2 ** (bits - 1)) for bits in (8, 16, 32)}
INTEGERS |= {f"u{bits}": range(2**bits) for bits in (16, 32)}
FLOATS = ("f16", "bf16", "f32")
_STORED_AS = {"f32": "f4", "f16": "f2", "i8": "i1", "i16": "i2", "i32": "i4", "u16": "u2"}
_STORED_AS |= {"u32": "u4", "bool": "u2"}


@dataclass(frozen=True, slots=True)
class Value:
    """`known` says that the compiler knows it, so that working it out costs nothing."""

    data: Any
    type: str
    known: bool = True


VOID = Value(None, "void")


def bits_in(kind):
    return 32 if kind.endswith("32") and kind[0] in "iuf" else 16


def to_bits(numbers, dtype):
    if dtype == "bf16":
        return to_bits(numbers, "f32") >> 16
    numbers = np.asarray(numbers).astype(_STORED_AS[dtype])
    return numbers.view(f"u{numbers.itemsize}")


def from_bits(bits, dtype):
    if dtype == "bf16":
        return from_bits(np.asarray(bits, np.uint32) << 16, "f32")
    return np.asarray(bits, f"u{_STORED_AS[dtype][1]}").view(_STORED_AS[dtype])


class Array(list):
    """Holds each element as its bits, so that a move copies it exactly."""

    def __init__(self, dtype, bits):
        super().__init__(bits)
        self.dtype = dtype

    def checked(self, index):
        require(0 <= index < len(self), f"index {index} is outside an array of {len(self)}")
        return index

    def number(self, index):
        bits = self[self.checked(index)]
        return bits if self.dtype[0] == "u" else from_bits(bits, self.dtype).item()

    def store(self, index, number):
        is_plain = self.dtype in INTEGERS and number >= 0
        self[self.checked(index)] = number if is_plain else to_bits(number, self.dtype).item()


def array_of(dtype, values):
    array = Array(dtype, [0] * len(values))
    for index, value in enumerate(values):
        array.store(index, coerced(value, dtype).data)
    return Value(array, f"[{len(array)}]{dtype}")


def shape_of(kind):
    """The length and the element type of an array type."""
    length, dtype = kind[1:].split("]")
    return int(length), dtype


@dataclass(frozen=True, eq=False)
class Pointer:
    array: Array
    offset: int = 0


def pointer_to(array):
    """As a kernel passes a buffer: a pointer that is known only at run time."""
    return Value(Pointer(array), f"[*]{array.dtype}", False)


def widens(source, target):
    """Whether every value of one number type is a value of another."""
    if source in INTEGERS and target in INTEGERS:
        return all(INTEGERS[source][end] in INTEGERS[target] for end in (0, -1))
    if source == "comptime_int":
        return target in (*INTEGERS, *FLOATS, "comptime_float")
    return source in ("comptime_float", "f16", "bf16") and target in (
        FLOATS if source == "comptime_float" else ("f32",)
    )


def coerced(value, kind):
    """The value as another type, where the language does that without a cast."""
    if kind in (value.type, "anytype"):
        return value
    if isinstance(kind, dict):
        require(set(value.data) == set(kind), "a struct's fields are not those of its type")
        fields = {name: coerced(value.data[name], kind[name]) for name in kind}
        return replace(value, data=fields)
    # The vendor's programs give an i16 that is known to a u16, so a known one need only fit.
    is_known_integer = value.known and value.type in INTEGERS and kind in INTEGERS
    if is_known_integer or widens(value.type, kind):
        require(kind not in INTEGERS or value.data in INTEGERS[kind], f"{value.data} is no {kind}")
    else:
        is_array = value.type.startswith("*[") and kind == f"[*]{value.data.array.dtype}"
        is_function = value.type == "fn" and kind == "*fn"
        require(is_array or is_function, f"expected {kind}, and found {value.type}")
    return replace(value, type=kind)


def plain(value):
    """A value as Python data. A struct becomes a dict or a tuple."""
    if isinstance(value.data, dict):
        return {name: plain(field) for name, field in value.data.items()}
    return tuple(map(plain, value.data)) if value.type == "tuple" else value.data
