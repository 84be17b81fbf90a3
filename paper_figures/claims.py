"""The claims of Luczynski et al. (HPDC 2024), each beside the value that waferfold computes."""

from dataclasses import dataclass, replace

import numpy as np

from waferfold.paper_figures import costing
from waferfold.paper_figures.costing import FEW_LENGTHS, LENGTHS, SIDES, five_term
from waferfold.perfmodel.formulas.patterns import Pattern
from waferfold.perfmodel.machine.grid import Grid
from waferfold.validation.studies.wafer_studies import studied_wafer

_SQUARE = Grid(512, 512)
_MEASURED = (
    "The paper's is reported, second-hand, to be on {grid} PEs of a real CS-2, at a length that is "
    "not known. Ours is on that grid of wse2, with the gap and launch of an author's own kernels, "
    "from a corner: {name} at length {length:,}, the largest gain of any of the paper's "
    "algorithms. By length, the gain is {gains}."
)


@dataclass(frozen=True)
class Claim:
    """`paper` is published, and `ours` modelled. They agree if ours rounds to the paper's."""

    claim: str
    paper: float
    ours: float
    note: str = ""

    @property
    def agrees(self) -> bool:
        return round(self.ours, len(str(self.paper).partition(".")[2])) == self.paper


def claims() -> tuple[Claim, ...]:
    return (
        _over_bound("autogen", 1.4),
        replace(_over_bound("two-phase", 2.4), note=_two_phase_note()),
        _over_bound("chain", 5.9),
        _over_chain("reduce", 3.27),
        _over_chain("allreduce", 2.56),
    )


def _over_bound(pattern: str, paper: float) -> Claim:
    ratios = five_term(pattern) / five_term("lower-bound")
    y, x = np.unravel_index(np.argmax(ratios), ratios.shape)
    note = f"The worst is on {SIDES[x]} PEs at length {LENGTHS[y]:,}."
    return Claim(f"{pattern} over the lower bound, at worst", paper, float(ratios.max()), note)


def _two_phase_note() -> str:
    rounder = Pattern("rounder", "2*S - 1", "P", "B*(2*P - 2*S)", "2*B", "P")
    worst = np.max(five_term(rounder) / five_term("lower-bound"))
    return (
        f"With P in place of P - 1 and one more level of depth, ours is {worst:.2f}. "
        "That may be the paper's formula."
    )


def _over_chain(collective: str, paper: float) -> Claim:
    gains, machine, among = [], studied_wafer("wse2"), (*costing.PAPERS_PATTERNS, "autogen")
    for length in FEW_LENGTHS:
        times = costing.times(collective, _SQUARE, length, among, machine)
        gains.append(max((times["chain"] / cycles, name, length) for name, cycles in times.items()))
    gain, name, length = max(gains)
    by_length = ", ".join(f"{each:.2f} at {at:,}" for each, _, at in gains)
    note = _MEASURED.format(grid=_SQUARE, name=name, length=length, gains=by_length)
    return Claim(f"{collective} over the chain, at best", paper, gain, note)
