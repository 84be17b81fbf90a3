"""The result of a *study*, which compares a model with one set of published measurements."""

from __future__ import annotations

import csv
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from waferfold.support.arrays import rms
from waferfold.support.report import Block, Facts, Report, Reportable, Table, quantity
from waferfold.support.tables import Row

DATA = Path(__file__).parents[1] / "data"
SAME_ROWS = (
    "The form of the model was chosen on these same rows, which the left-out errors do not "
    "account for."
)

Kind = Literal["fitted", "held-out", "unfitted"]

_HEADINGS: dict[Kind, str] = {
    "fitted": "Error on the measurements that the constants were fitted to:",
    "held-out": "Error on measurements left out of the fit:",
    "unfitted": "Error of a model with no fitted constant:",
}


@dataclass(frozen=True)
class ErrorSummary:
    """The sizes of the relative errors on some rows. `bound` is the stated limit of the worst."""

    label: str
    kind: Kind
    rows: int
    rms: float
    worst: float
    mean: float
    median: float
    bound: float | None = None
    note: str = ""
    mean_bound: float | None = None
    median_bound: float | None = None

    @classmethod
    def of(
        cls,
        label: str,
        kind: Kind,
        errors: ArrayLike,
        bound: float | None = None,
        note: str = "",
        *,
        mean_bound: float | None = None,
        median_bound: float | None = None,
    ) -> ErrorSummary:
        sizes = np.abs(np.asarray(errors, np.float64))
        figures = rms(sizes), float(sizes.max()), float(sizes.mean()), float(np.median(sizes))
        return cls(label, kind, sizes.size, *figures, bound, note, mean_bound, median_bound)

    @property
    def passed(self) -> bool:
        return all(limit is None or value <= limit for _, value, limit in self._figures())

    def __str__(self) -> str:
        parts = []
        for name, value, limit in self._figures():
            verdict = (
                ""
                if limit is None
                else f" ({'within' if value <= limit else 'PAST'} the bound of {limit:.0%})"
            )
            parts.append(f"{name} {value:.2%}{verdict}")
        text = f"{', '.join(parts)}, on {quantity(self.rows, 'row')}"
        return f"{text}; {self.note}" if self.note else text

    def _figures(self) -> list[tuple[str, float, float | None]]:
        middle = ("mean", self.mean, self.mean_bound), ("median", self.median, self.median_bound)
        return [("worst", self.worst, self.bound), *middle]


@dataclass(frozen=True)
class Coverage:
    """How many of some runs a claim holds for. `least` is the smallest share that passes."""

    label: str
    held: int
    rows: int
    least: float

    @classmethod
    def of(cls, label: str, held: Sequence[bool], least: float) -> Coverage:
        return cls(label, sum(held), len(held), least)

    @property
    def passed(self) -> bool:
        return self.held >= self.least * self.rows

    def __str__(self) -> str:
        verdict = "at least" if self.passed else "BELOW"
        return f"{self.held:,} of {self.rows:,} ({verdict} the stated {self.least:.0%})"


@dataclass(frozen=True, repr=False, eq=False)
class Study(Reportable):
    """A study's measurements, the model's errors on them, and its caveats.

    `table` is for people, and `rows` holds the same for programs. Both say of each number whether
    it is measured, modelled or simulated.
    """

    title: str
    credit: str
    caveats: Sequence[str]
    table: Table
    rows: Sequence[Mapping[str, Any]]
    errors: Sequence[ErrorSummary]
    coverage: Sequence[Coverage] = ()

    @property
    def claims(self) -> list[ErrorSummary | Coverage]:
        return [*self.errors, *self.coverage]

    @property
    def passed(self) -> bool:
        return all(claim.passed for claim in self.claims)

    def report(self) -> Report:
        about = [("credit", self.credit), *(("caveat", caveat) for caveat in self.caveats)]
        blocks: list[Block] = [Facts(about), self.table]
        for kind, heading in _HEADINGS.items():
            if found := [(one.label, str(one)) for one in self.errors if one.kind == kind]:
                blocks += [heading, Facts(found)]
        if self.coverage:
            blocks.append(Facts([(one.label, str(one)) for one in self.coverage]))
        return Report(self.title, blocks)

    def to_dict(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "credit": self.credit,
            "caveats": list(self.caveats),
            "passed": self.passed,
            "errors": [asdict(one) | {"passed": one.passed} for one in self.errors],
            "coverage": [asdict(one) | {"passed": one.passed} for one in self.coverage],
            "rows": [dict(row) for row in self.rows],
        }


def published(file: str) -> list[Row]:
    """Read a file of measurements that ships with waferfold."""
    lines = csv.DictReader((DATA / file).read_text(encoding="utf-8").splitlines())
    return [Row(file, lines.line_num, cells, ".") for cells in lines]
