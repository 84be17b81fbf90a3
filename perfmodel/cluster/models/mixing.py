"""What a layer's attention, or the block that stands in its place, stores and computes."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Self


@dataclass(frozen=True, kw_only=True)
class Mixing:
    """The parts of a layer that mix tokens. Every field adds up over parts and over layers.

    blocks:         how many blocks, each with its own norm and residual connection
    weights, edges: the weights of the matrices, and their rows plus columns
    small:          the biases, inner norms, convolutions and other small parameters
    kept:           the values that one token keeps between the matrices for the backward pass
    heads:          the heads that score a token against earlier tokens
    full_width:     the width of such heads that see every earlier token. A head's width is half
                    its multiply-adds for a pair of tokens: the mean of its key's and its value's
    window_width:   the width of those that see only a window's worth
    state_products: one token's multiply-adds in convolutions and on a recurrent state, forward
    """

    blocks: int = 0
    weights: int = 0
    edges: int = 0
    small: int = 0
    kept: int = 0
    heads: int = 0
    full_width: int = 0
    window_width: int = 0
    state_products: int = 0

    def __add__(self, other: Self) -> Self:
        names = (field.name for field in fields(self))
        return type(self)(**{name: getattr(self, name) + getattr(other, name) for name in names})


def total(parts: Iterable[Mixing]) -> Mixing:
    return sum(parts, Mixing())


def matrices(rows: int, *columns: int, bias: bool = False) -> Mixing:
    """Matrices that read `rows` values, and whose outputs are kept. A size of 0 means no matrix."""
    return total(
        Mixing(weights=rows * size, edges=rows + size, small=bias * size, kept=size)
        for size in columns
        if size
    )


def output(width: int, hidden: int, bias: bool = False) -> Mixing:
    """The matrix that leads back to the layer's width. Its input is kept."""
    return Mixing(weights=width * hidden, edges=width + hidden, small=bias * hidden, kept=width)
