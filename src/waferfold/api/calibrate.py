"""`calibrate`: fit a machine's timing constants to measurements."""

import os
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomli_w

from waferfold.api.plan.facts import slowest_part
from waferfold.api.plan.files import load_plan
from waferfold.autogen.algorithms.recipe import Recipe
from waferfold.autogen.request import Request
from waferfold.perfmodel.machine import Source
from waferfold.perfmodel.machine_files import DEFAULT_WAFER, MachineLike, built_in_names, load_wafer
from waferfold.perfmodel.wafer import Wafer
from waferfold.support.arrays import Floats
from waferfold.support.errors import InputError, choose, quoted
from waferfold.support.files import PathLike
from waferfold.support.outputs import check_output, write_whole
from waferfold.support.report import Facts, Report, Reportable, Table, counted, number, plain
from waferfold.validation.calibration.timings import Timing, modelled_cycles, read_timings
from waferfold.validation.calibration.wafers import CONSTANTS, Fit, fit_machine
from waferfold.validation.studies.study import ErrorSummary

POOR_FIT = 0.05


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Reportable):
    """A machine fitted to timings, what is left over, and what the timings could not settle."""

    base: Wafer
    timings: tuple[Timing, ...]
    fit: Fit
    name: str

    @property
    def fitted(self) -> dict[str, int]:
        return {key: getattr(self.fit.machine, key) for key in self.fit.fitted}

    @property
    def undetermined(self) -> dict[str, str]:
        """Each constant that the timings do not settle, and why."""
        return self.fit.undetermined

    @property
    def machine(self) -> Wafer:
        count = counted(len(self.timings), "timing")
        sources = dict(self.base.sources)
        for key in self.fitted:
            doubt = f"; {self.undetermined[key]}" if key in self.undetermined else ""
            note = f"to {count}, with an rms error of {self.fit.rms:.2%}{doubt}"
            sources[key] = Source(
                basis="fitted" if self.fit.rms <= POOR_FIT else "assumed", note=note
            )
        return replace(
            self.fit.machine,
            name=self.name,
            description=f"{self.base.name}, fitted to {count}",
            sources=sources,
        )

    @property
    def advice(self) -> str:
        """What to do about a poor fit. Empty for a good one."""
        least = self.fit.least_rms
        if least is not None and self.fit.rms > max(2 * least, POOR_FIT / 5):
            return (
                f"Other values of the constants that were kept would bring the rms error to "
                f"{least:.2%}, but these timings do not settle which. Add chain and two-phase "
                "runs on several grids, or name the ones to fit, as in --fit ramp,launch."
            )
        if self._error.worst > POOR_FIT:
            return "The fit is poor. Check the rows with large residuals, and the base machine."
        return ""

    def save(self, path: PathLike) -> None:
        """Write the whole machine as TOML, for `--machine`."""
        check_output(path, [".toml"])
        write_whole(path, tomli_w.dumps(self.machine.to_dict()))

    def report(self) -> Report:
        constants = [
            (
                key,
                number(getattr(self.base, key)),
                number(getattr(self.fit.machine, key)),
                self._how(key),
            )
            for key in (*CONSTANTS, "buffer_words")
        ]
        residuals = [
            (
                timing.request.collective,
                timing.algorithm,
                str(timing.request.grid),
                number(timing.request.vector.length),
                number(timing.cycles),
                number(cycles),
                f"{error:+.2%}",
            )
            for timing, cycles, error in self._rows()
        ]
        header = ("collective", "algorithm", "grid", "length", "measured", "modelled", "residual")
        return Report(
            f"calibration of {self.base.name} on {counted(len(self.timings), 'timing')}",
            [
                Table(("constant", "base", "now", "how"), constants, "lrrl"),
                Table(header, residuals, "llrrrrr"),
                Facts([(self._error.label, str(self._error))]),
                self.advice,
            ],
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "base": self.base.name,
            "machine": self.machine.to_dict(),
            "fitted": self.fitted,
            "undetermined": self.undetermined,
            "rms_error": self.fit.rms,
            "worst_error": self._error.worst,
            "advice": self.advice or None,
            "rows": [
                timing.to_dict() | {"modelled_cycles": plain(cycles), "error": error}
                for timing, cycles, error in self._rows()
            ],
        }

    @property
    def _error(self) -> ErrorSummary:
        return ErrorSummary.of("error on the fitted rows", "fitted", self.fit.errors)

    def _rows(self) -> Iterable[tuple[Timing, float, float]]:
        cycles = modelled_cycles(self.timings, self.fit.machine)
        return zip(self.timings, cycles.tolist(), self.fit.errors.tolist(), strict=True)

    def _how(self, key: str) -> str:
        reason = self.undetermined.get(key)
        if key in self.fitted:
            return f"fitted with the others as shown; {reason}" if reason else "fitted"
        return f"kept, not determined: {reason}" if reason else "kept"


def calibrate(
    timings: PathLike,
    *,
    machine: MachineLike = DEFAULT_WAFER,
    fit: str | Iterable[str] | None = None,
    out: PathLike | None = None,
) -> Calibration:
    """Fit `machine` to a CSV file of algorithm, grid, length, group_size and cycles.

    A row may instead name a saved plan in a `plan` column, by a path relative to the file.
    `fit` names some of hop, ramp, gap and launch. By default gap and launch are fitted, and hop and
    ramp too if the timings determine them and clearly call for it. `out` saves the machine,
    under that file's name.
    """
    if not isinstance(timings, str | os.PathLike):
        raise InputError(f"the timings must be the path of a CSV file, not {quoted(timings)}.")
    keys = None if fit is None else _constants(fit)
    if out is not None:
        check_output(out, [".toml"])
    base = load_wafer(machine)
    rows = tuple(read_timings(Path(timings), base, _saved_plan))
    result = Calibration(base, rows, fit_machine(rows, base, keys), _name(base, out))
    if result.fit.rms > POOR_FIT:
        poor = f"the fit is poor, with an rms error of {result.fit.rms:.0%}"
        warnings.warn(f"{poor}, so its constants are marked as assumed.", stacklevel=2)
    if out is not None:
        result.save(out)
    return result


def _name(base: Wafer, out: PathLike | None) -> str:
    """The file's name, unless reports would then pass for those of a built-in machine."""
    name = f"{base.name.removesuffix('-calibrated')[:180]}-calibrated"
    if out is None:
        return name
    stem = Path(out).stem[:200]
    if stem.lower() not in built_in_names():
        return stem
    with suppress(InputError):  # a machine with no wafer
        if load_wafer(stem.lower()).name != base.name:
            message = f"{out} is fitted from {base.name}. For {stem}'s chip, add --machine {stem}."
            warnings.warn(message, stacklevel=3)
    return name


def _saved_plan(path: Path) -> tuple[Request, str, Recipe, Floats | None]:
    plan = load_plan(path)
    slowest = slowest_part(plan)
    return plan.request, plan.algorithm, slowest.recipe, slowest.request.ready


def _constants(fit: str | Iterable[str]) -> list[str]:
    names = fit.replace(",", " ").split() if isinstance(fit, str) else list(fit)
    short = {key: key.removesuffix("_cycles") for key in CONSTANTS}
    if not names:
        raise InputError(f"name a constant to fit: {', '.join(short.values())}.")
    return [f"{choose('constant to fit', name, short.values(), short)}_cycles" for name in names]
