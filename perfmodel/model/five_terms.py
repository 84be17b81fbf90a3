"""The five terms of the model of Luczynski et al., as they are counted on an algorithm."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FiveTerms:
    """The five terms counted on an algorithm, and the cycles that the model gives for them."""

    depth: int = 0
    distance: int = 0
    energy: int = 0
    contention: int = 0
    links: int = 0
    cycles: float = 0
