"""The data of a run: making it, and comparing the outcome with NumPy's.

Integers must match exactly, with sums wrapping as the hardware's do. A float may be off by the
running error bound: the unit roundoff times the summed sizes of the partial sums that were rounded.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferfold.autogen.fabric.run import Words, half_values
from waferfold.autogen.ir.task import Task
from waferfold.autogen.spec.collectives import Contract
from waferfold.perfmodel.machine.vector import DTYPE_BYTES, Vector
from waferfold.support.arrays import Bools, Floats, Ints

UNIT_ROUNDOFF = {"f32": 2.0**-24, "f16": 2.0**-11, "bf16": 2.0**-8}

_OPS: dict[str, tuple[np.ufunc, float]] = {
    "sum": (np.add, 0),
    "max": (np.maximum, -np.inf),
    "min": (np.minimum, np.inf),
    "prod": (np.multiply, 1),
}
_LARGE_FACTORS = 4  # of a product, which 3 to this power must leave exact in every type
_CHUNK_WORDS = 2**16


@dataclass(frozen=True)
class Comparison:
    """`error` is the largest difference from NumPy, and `bound` the largest that is allowed."""

    correct: bool
    error: float
    bound: float


def decode(words: Words, vector: Vector) -> Floats:
    """Unpack words into elements, along the last axis. A float64 holds any element exactly."""
    if DTYPE_BYTES[vector.dtype] == 4:
        return words.view(np.float32 if vector.dtype == "f32" else np.int32).astype(np.float64)
    halves = words.view(np.uint16) if vector.packed else words & 0xFFFF
    return half_values(vector.dtype)[halves]


def encode(elements: NDArray[Any], vector: Vector) -> Words:
    """The inverse of `decode`, for elements that the vector's type holds exactly."""
    if DTYPE_BYTES[vector.dtype] == 4:
        return elements.astype(np.float32 if vector.dtype == "f32" else np.int32).view(np.int32)
    if vector.dtype == "bf16":
        halves = (elements.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    else:
        halves = elements.astype(np.float16 if vector.dtype == "f16" else np.int16).view(np.uint16)
    return halves.view(np.int32) if vector.packed else halves.astype(np.int32)


def data_bytes(contract: Contract, words: int) -> int:
    """Estimate a run's bytes of data: `words` for each PE, and float64 arrays to check them."""
    results = len(contract.groups) if contract.moves is None else contract.groups.size
    return (4 * contract.groups.size + 48 * results) * words


def random_memory(pes: int, vector: Vector, op: str, seed: int, words: int = 0) -> Words:
    """Return random memory as [PE, address], with the vector's words or `words` if that is more.

    No float is smaller than 1 in size, so that a lost contribution shows. Where a long sum of
    full-precision floats would round by more than 1, the floats are all +1 or -1. So are most of
    the factors of a product, which would otherwise overflow.
    """
    words = max(words, vector.words)
    if op == "prod":
        rng, shape = np.random.default_rng(seed), (pes, words * (1 + vector.packed))
        factors = rng.choice(np.array([-1, 1], np.int8), shape)
        factors[rng.integers(pes, size=(_LARGE_FACTORS, shape[1])), np.arange(shape[1])] *= 3
        return encode(factors, vector)
    bits = np.random.SFC64(seed).random_raw((pes * words + 1) // 2)
    memory: Words = bits.view(np.int32)[: pes * words].reshape(pes, words)
    if vector.dtype in UNIT_ROUNDOFF:
        one, fraction = {"f32": (127 << 23, 23), "f16": (15 << 10, 10), "bf16": (127 << 7, 7)}[
            vector.dtype
        ]
        precise = op != "sum" or pes**1.5 * UNIT_ROUNDOFF[vector.dtype] < 0.1
        sign = 1 << 8 * DTYPE_BYTES[vector.dtype] - 1
        elements: NDArray[Any] = memory.view(np.uint32 if vector.dtype == "f32" else np.uint16)
        elements &= sign | ((1 << fraction) - 1 if precise else 0)
        elements |= one
    if DTYPE_BYTES[vector.dtype] == 2 and not vector.packed:
        memory &= 0xFFFF
    return memory


def expected_values(memory: Words, contract: Contract, vector: Vector, op: str) -> Floats:
    """Compute the right result with NumPy from the memory before the run, as [group, element]."""
    if contract.moves is not None:
        _, _, sources, words = contract.moves.each()
        return decode(np.ascontiguousarray(memory[contract.groups[:, sources], words]), vector)
    combine, identity = _OPS[op]
    expected = np.full((len(contract.groups), vector.words * (1 + vector.packed)), identity, float)
    for values, held in _chunks(memory, contract.groups, contract.before, vector):
        expected = combine(expected, combine.reduce(values, axis=1, where=held, initial=identity))
    if vector.dtype not in UNIT_ROUNDOFF:
        half = 2.0 ** (8 * DTYPE_BYTES[vector.dtype] - 1)
        expected = (expected + half) % (2 * half) - half
    return expected


def rounded_on_the_way(schedule: Task, rounded: Floats) -> Floats:
    """Charge each address with the rounding at every address that its words may have passed.

    `rounded` has, for each address, the summed sizes of the results that a run rounded there.
    """
    if not schedule.moves_words or not rounded.any():
        return rounded
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    steps, ends = schedule.steps, (schedule.steps["sender"][schedule.receivers], schedule.receivers)
    slices = [column[end] for end in ends for column in (schedule.addresses, steps["stride"])]
    joined = set()
    for left, stride, lands, to_stride, words in np.unique(
        np.column_stack([*slices, steps["words"][schedule.receivers]]), axis=0
    ).tolist():
        joined |= {(left + at * stride, lands + at * to_stride) for at in range(words)}
    rows, columns = np.transpose(list(joined))
    graph = coo_array((np.ones(rows.size), (rows, columns)), shape=(len(rounded), len(rounded)))
    labels = connected_components(graph, directed=False)[1]
    return np.column_stack([np.bincount(labels, half)[labels] for half in rounded.T])


def compare(
    memory: Words, contract: Contract, vector: Vector, expected: Floats, rounded: Floats
) -> Comparison:
    """Compare the memory after the run with the expected values."""
    if contract.moves is not None:
        members, words, _, _ = contract.moves.each()
        moved = memory[contract.groups[:, members], contract.result_address(vector.words) + words]
        worst = np.abs(decode(np.ascontiguousarray(moved), vector) - expected).max(initial=0)
        return Comparison(bool(worst == 0), float(worst), 0.0)
    rounded = rounded[: vector.words, : 1 + vector.packed]
    bound = UNIT_ROUNDOFF.get(vector.dtype, 0) * rounded.ravel()
    worst = np.zeros(bound.size)
    for values, held in _chunks(memory, contract.groups, contract.after, vector):
        error = np.abs(values - expected[:, None]).max(axis=(0, 1), where=held, initial=0)
        worst = np.maximum(worst, error)
    return Comparison(bool(np.all(worst <= bound)), float(worst.max()), float(bound.max()))


def _chunks(
    memory: Words, groups: Ints, slices: Ints, vector: Vector
) -> Iterator[tuple[Floats, Bools | bool]]:
    """Yield the elements of a few members of every group at a time, and a mask of those held."""
    holders = np.flatnonzero(slices[:, 1] > slices[:, 0])
    word = np.arange(vector.words).repeat(1 + vector.packed)
    at_once = max(1, _CHUNK_WORDS // (vector.words * len(groups)))
    for first in range(0, holders.size, at_once):
        members = holders[first : first + at_once]
        first_word, end = slices[members, :1], slices[members, 1:]
        whole = np.all(end - first_word == vector.words)  # NumPy is far faster without a mask
        held = True if whole else (first_word <= word) & (word < end)
        yield decode(memory[groups[:, members], : vector.words], vector), held
