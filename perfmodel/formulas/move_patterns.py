"""The patterns of all-to-all, shift and halo."""

from sympy import Max, log

from waferfold.perfmodel.formulas.patterns import Pattern
from waferfold.perfmodel.model.expressions import Expr, ExprLike
from waferfold.perfmodel.model.symbols import B, K, P, g, l


def shift_pattern(offset: int) -> Pattern:
    """Return the pattern of a shift along the rows, by at most half a row and without wrapping."""
    return Pattern(
        "shift",
        *(1, offset, B * offset * (P - offset), B, P - 1),
        shape=f"a shift by {offset}, in which every PE sends straight to its target",
        layout="rows",
        collective="shift",
        # The busiest link carries `offset` vectors, and each vector goes `offset` hops.
        exact=K + (B + l if offset == 1 else Max(offset * B + l, B + offset * l, evaluate=False)),
        exact_in_turns=Max(offset * B + l + K, 2 * B, evaluate=False) if offset == 1 else None,
    )


def halo_pattern(radius: int) -> Pattern:
    """Return the pattern of a halo exchange, which holds for lines longer than twice the radius."""
    return Pattern(
        "halo",
        *(radius, radius, B * radius * (2 * P - radius - 1), 2 * radius * B, 2 * (P - 1)),
        shape=f"a halo of radius {radius}, in which neighbours swap vectors",
        layout="all-lines",
        collective="halo",
        exact=2 * radius * (B + l + K) + (2 * radius - 1) * g,
        exact_in_turns=2 * radius * (B + Max(B, l + K, evaluate=False)) + (2 * radius - 1) * g,
    )


def _all_to_all(
    name: str, shape: str, terms: tuple[ExprLike, ...], exact: Expr, both: Expr
) -> Pattern:
    """`both` is about how long a PE would send and receive at once, and so hold up its streams."""
    links = 2 * (P - 1)
    depth, distance, energy, contention = terms
    return Pattern(
        name,
        *(depth, distance, energy, contention, links),
        shape=f"an all-to-all {shape}",
        layout="all-lines",
        collective="all-to-all",
        exact=exact,
        exact_in_turns=exact + both,
    )


MOVE_PATTERNS = {
    pattern.name: pattern
    for pattern in (
        _all_to_all(
            "all-to-all",
            "in which the halves swap, and each half then does the same",
            (1, P - 1, B * P * (P - 1) / 2, B),
            B * (P**2 + 2) / (3 * P) + l * (P - 1) + K + (K + g) * log(P, 2),
            B,
        ),
        _all_to_all(
            "in-turn",
            "in which each PE multicasts in turn, eastward and then westward",
            (1, P - 1, B * P * (P - 1), 2 * B),
            2 * (B * (P - 1) + l + K) + g,
            2 * B * (P - 1) / P,
        ),
        _all_to_all(
            "block-ring",
            "by a ring that passes blocks on",
            (P, 2 * (P - 1), B * (P**2 - 1), B * (P + 1) / 2),
            B * (P + 1) / 2 + P * (2 * g + K) + 2 * l * (P - 1),
            B * (P + 1) / 2,
        ),
        shift_pattern(1),
        halo_pattern(1),
    )
}
