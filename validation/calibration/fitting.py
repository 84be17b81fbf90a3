"""Fitting a wafer to timings: its whole constants, the time of a word, and what is simulated."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from waferfold.perfmodel.machine.wafer import LEAST_WORD_CYCLES, MOST_WORD_CYCLES, Wafer
from waferfold.support.arrays import Floats, rms
from waferfold.validation.calibration.planes import Progress, Times
from waferfold.validation.calibration.timings import (
    Timing,
    modelled_cycles,
    printed_cycles,
    relative_errors,
)
from waferfold.validation.calibration.wafers import CONSTANTS, Fit, clearly_better, whole_fit

WORD = "word_cycles"

_MOST_REFITS = 3
_ROWS_FOR_A_GUESS = 200

# Given the timings to aim at and a value for `word_cycles`, fits the whole constants.
_FitAt = Callable[[Sequence[Timing], float], Fit]


def fit_machine(
    timings: Sequence[Timing],
    base: Wafer,
    keys: Sequence[str] | None = None,
    progress: Progress | None = None,
) -> Fit:
    """Fit those constants in `keys` that the timings determine.

    With no keys, fit the gap and launch, and the others too if that fits clearly better.
    """
    times_at = cache(lambda word: Times(timings, replace(base, word_cycles=word), progress))
    printed_on = cache(lambda machine: printed_cycles(timings, machine))

    def fit_at(aims: Sequence[Timing], word: float) -> Fit:
        return whole_fit(aims, replace(base, word_cycles=word), keys, times_at(word))

    def fitted(aims: Sequence[Timing]) -> Fit:
        fit = _with_word(aims, base.word_cycles, keys, fit_at)
        return replace(fit, errors=relative_errors(timings, printed_on(fit.machine)))

    fit = fitted(timings)
    for _ in range(_MOST_REFITS):
        # The fit works on the model. Where a plan is simulated, it must aim off by the difference.
        modelled, printed = modelled_cycles(timings, fit.machine), printed_on(fit.machine)
        if np.all(np.abs(printed - modelled) < 1):
            break
        scales = zip(timings, modelled / printed, strict=True)
        better = fitted([replace(timing, cycles=timing.cycles * by) for timing, by in scales])
        if better.rms >= fit.rms:
            break
        fit = better
    return fit


def _with_word(
    timings: Sequence[Timing], word: float, keys: Sequence[str] | None, fit_at: _FitAt
) -> Fit:
    """Fit the whole constants at the base's `word`, and then at each better guess for it."""
    fit = first = fit_at(timings, word)
    if (keys and WORD not in keys) or not (keys or fit.errors.any()):
        return fit
    for _ in range(_MOST_REFITS):
        if (guess := _next_word(timings, fit.machine, keys or CONSTANTS)) is None:
            why = "these timings cannot tell it from the others. Time several lengths"
            return replace(first, undetermined=first.undetermined | {WORD: why}) if keys else first
        word, least = guess
        if word == fit.machine.word_cycles or (keys is None and least > first.rms / 2):
            break
        if (better := fit_at(timings, word)).rms >= fit.rms:
            break
        fit = better
    fit = replace(fit, fitted=(*fit.fitted, WORD))
    return fit if keys or clearly_better(fit, first) else first


def _next_word(
    timings: Sequence[Timing], machine: Wafer, keys: Sequence[str]
) -> tuple[float, float] | None:
    """Return the `word_cycles` that would fit best if times were linear, and the error it leaves.

    Return None if the other `keys` can make up for any change in it.
    """
    timings = timings[:: len(timings) // _ROWS_FOR_A_GUESS + 1]
    measured = np.array([timing.cycles for timing in timings])
    here = modelled_cycles(timings, machine)

    def slope(key: str) -> Floats:
        # The step is long, since a stream's time is rounded to whole cycles.
        moved: dict[str, Any] = {key: getattr(machine, key) + 1}
        return np.asarray((modelled_cycles(timings, replace(machine, **moved)) - here) / measured)

    both = np.column_stack([slope(WORD), here / measured - 1])
    others = np.column_stack([0 * here, *(slope(key) for key in keys if key != WORD)])
    own, errors = (both - others @ np.linalg.lstsq(others, both)[0]).T
    if rms(own) < 1e-3 * rms(both[:, 0]):
        return None
    change = -float(own @ errors / (own @ own))
    word = float(np.clip(machine.word_cycles + change, LEAST_WORD_CYCLES, MOST_WORD_CYCLES))
    return round(word, 3), rms(errors + change * own)
