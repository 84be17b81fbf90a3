"""`calibrate`: fit a machine's timing constants to measurements."""

import os
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomli_w

from waferfold.api.calibrate.rows import read_timings
from waferfold.perfmodel.machine.base import Source
from waferfold.perfmodel.machine.files import DEFAULT_WAFER, MachineLike, built_in_names, load_wafer
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.errors import InputError, choose, quoted
from waferfold.support.files import PathLike
from waferfold.support.outputs import check_output, write_whole
from waferfold.support.report import Facts, Report, Reportable, Table, number, plain, quantity
from waferfold.validation.calibration.fitting import WORD, fit_machine
from waferfold.validation.calibration.planes import Progress
from waferfold.validation.calibration.timings import Timing
from waferfold.validation.calibration.wafers import CONSTANTS, Fit
from waferfold.validation.studies.study import ErrorSummary

POOR_FIT = 0.05
MOST_SHOWN = 50
_READING_PERCENT = 40  # about this per cent of the time goes on reading the table


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Reportable):
    r"""A machine fitted to timings, with the residuals and what the timings left undetermined.

    Attributes
    ----------
    base
        The wafer that the fit started from.
    timings
        The measurements, one for each row of the file.
    fit
        The fit's details. `fit.errors` has each row's relative error, and `fit.rms` their root mean
        square.
    name
        The name of the fitted machine.

    Examples
    --------
    >>> import waferfold as wf
    >>> from pathlib import Path
    >>> _ = Path("timings.csv").write_text("algorithm,grid,length,cycles\nchain,16,8,198\n")
    >>> wf.calibrate("timings.csv", fit="launch").machine.name
    'wse2-calibrated'
    """

    base: Wafer
    timings: tuple[Timing, ...]
    fit: Fit
    name: str

    @property
    def fitted(self) -> dict[str, float]:
        """The value in cycles of each constant that was fitted, by its key."""
        return {key: getattr(self.fit.machine, key) for key in self.fit.fitted}

    @property
    def undetermined(self) -> dict[str, str]:
        """Each constant that the timings do not settle, and why."""
        return self.fit.undetermined

    @property
    def machine(self) -> Wafer:
        """The fitted wafer, with a source for each fitted constant."""
        count = quantity(len(self.timings), "timing")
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
            timed_on=None,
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
        """Write the whole fitted machine to a file, which `--machine` and `load_machine` take.

        Parameters
        ----------
        path
            The `.toml` file to write.
        """
        check_output(path, [".toml"])
        write_whole(path, tomli_w.dumps(self.machine.to_dict()))

    def report(self) -> Report:
        """Return the constants and the residuals, as a report for people."""
        constants = [
            (
                key,
                f"{getattr(self.base, key):,.7g}",
                f"{getattr(self.fit.machine, key):,.7g}",
                self._how(key),
            )
            for key in (*CONSTANTS, WORD, "buffer_words")
        ]
        shown, heading = list(self._rows()), ""
        if len(shown) > MOST_SHOWN:
            shown = sorted(shown, key=lambda row: -abs(row[2]))[:MOST_SHOWN]
            heading = f"The {MOST_SHOWN} rows that fit worst. The JSON has them all."
        residuals = [
            (
                timing.request.collective,
                timing.algorithm,
                _where(timing),
                number(timing.request.vector.length),
                number(timing.cycles),
                number(cycles),
                f"{error:+.2%}",
            )
            for timing, cycles, error in shown
        ]
        header = ("collective", "algorithm", "grid", "length", "measured", "modelled", "residual")
        return Report(
            f"calibration of {self.base.name} on {quantity(len(self.timings), 'timing')}",
            [
                Table(("constant", "base", "now", "how"), constants, "lrrl"),
                heading,
                Table(header, residuals, "llrrrrr"),
                Facts([(self._error.label, str(self._error))]),
                self.advice,
            ],
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the result as `--format json` prints it."""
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
        cycles = ((self.fit.errors + 1) * [timing.cycles for timing in self.timings]).round()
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
    progress: Progress | None = None,
) -> Calibration:
    r"""Fit a wafer's timing constants to measured cycles.

    Parameters
    ----------
    timings
        A CSV file with the columns `algorithm`, `grid`, `length` and `cycles`. Further columns give
        the collective and the options of `plan`, such as `root` and `axis`. A row may instead name
        a saved plan in a `plan` column, by a path relative to the file.
    machine
        The wafer to start from: a built-in name, a file or a `Wafer`.
    fit
        Some of `"hop"`, `"ramp"`, `"gap"`, `"launch"` and `"word"`. By default gap and launch are
        fitted, and the others too if the timings determine them and they clearly improve the fit.
    out
        A `.toml` file to save the fitted machine in. The machine takes the file's name.
    progress
        Called with the work done, and an estimate of the total.

    Returns
    -------
    Calibration
        The fitted machine, and how well it matches each timing.

    Examples
    --------
    >>> import waferfold as wf
    >>> from pathlib import Path
    >>> _ = Path("timings.csv").write_text("algorithm,grid,length,cycles\nchain,16,8,198\n")
    >>> wf.calibrate("timings.csv", fit="launch").fitted
    {'launch_cycles': 100}
    """
    if not isinstance(timings, str | os.PathLike):
        raise InputError(f"the timings must be the path of a CSV file, not {quoted(timings)}.")
    keys = None if fit is None else _constants(fit)
    if out is not None:
        check_output(out, [".toml"])
    base = load_wafer(machine)
    rows = tuple(read_timings(Path(timings), base, _share_of(progress, 0, _READING_PERCENT)))
    found = fit_machine(rows, base, keys, _share_of(progress, _READING_PERCENT, 100))
    result = Calibration(base, rows, found, _name(base, out))
    if result.fit.rms > POOR_FIT:
        poor = f"the fit is poor, with an rms error of {result.fit.rms:.0%}"
        warnings.warn(f"{poor}, so its constants are marked as assumed.", stacklevel=2)
    if out is not None:
        result.save(out)
    return result


def _share_of(progress: Progress | None, first: int, last: int) -> Progress | None:
    """Return a callback that reports one part of the work as `first` to `last` per cent of all."""
    if progress is None:
        return None
    return lambda done, total: progress(first + (last - first) * done // total, 100)


def _name(base: Wafer, out: PathLike | None) -> str:
    """Name the fitted machine after its file, unless a built-in machine has that name."""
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


def _where(timing: Timing) -> str:
    """The grid, with the lines or blocks and the root if they are not the usual ones."""
    request, (x, y) = timing.request, timing.recipe.root
    parts = [str(request.grid)]
    if request.axis != "both":
        parts.append(f"axis {request.axis}")
    if request.block is not None:
        parts.append(f"in {request.block}")
    if request.root not in (None, (0, 0)):
        parts.append(f"root {x},{y}")
    return " ".join(parts)


def _constants(fit: str | Iterable[str]) -> list[str]:
    names = fit.replace(",", " ").split() if isinstance(fit, str) else list(fit)
    short = {key: key.removesuffix("_cycles") for key in (*CONSTANTS, WORD)}
    if not names:
        raise InputError(f"name a constant to fit: {', '.join(short.values())}.")
    return [f"{choose('constant to fit', name, short.values(), short)}_cycles" for name in names]
