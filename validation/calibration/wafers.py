"""Fitting a wafer's whole constants to measurements, by least squares on relative error.

Exact timing is piecewise linear in the constants. A constant is *undetermined* if, at the fit, it
can change, alone or with others, and leave every modelled time as it is.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import lsq_linear
from scipy.special import fdtrc

from waferfold.perfmodel.machine.wafer import TIMING_KEYS, Wafer
from waferfold.support.arrays import Floats, rms
from waferfold.validation.calibration.planes import Point, Times
from waferfold.validation.calibration.timings import (
    Timing,
)

HOP, RAMP, GAP, LAUNCH = TIMING_KEYS
BOUNDS = {HOP: (1, 1000), RAMP: (0, 1000), GAP: (0, 10**6), LAUNCH: (0, 10**6)}
CONSTANTS = tuple(BOUNDS)

_STEP = 2.0**-12  # small enough to stay on one linear piece, and exact in binary
_MAX_PIECES = 30
_SAME = 1e-14  # sums of squares closer than this tie

Values = Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Fit:
    """The result of fitting a machine to timings.

    machine:      the base, with the `fitted` constants replaced
    errors:       relative, one a timing, positive where the model is above the measurement
    undetermined: why the timings do not settle a constant. If it is fitted all the same, it is
                  right only if the constants that it is tied to are.
    least_rms:    the error with all four constants free, whether determined or not
    """

    machine: Wafer
    fitted: tuple[str, ...]
    errors: Floats
    undetermined: dict[str, str]
    least_rms: float | None = None

    @property
    def rms(self) -> float:
        return rms(self.errors)


def whole_fit(
    timings: Sequence[Timing], base: Wafer, keys: Sequence[str] | None, times: Times
) -> Fit:
    """Fit whole numbers of cycles to those constants in `keys` that the timings determine.

    With no keys, fit the gap and launch, and the hop and ramp too if that fits clearly better.
    """
    # A gap may hide behind other waits at the base's value, and shows at a large one.
    for gap in (base.gap_cycles, min(round(max(t.cycles for t in timings)), BOUNDS[GAP][1])):
        times.correct_at((base.hop_cycles, base.ramp_cycles, gap))
    while True:
        problem = _Problem(timings, base, times)
        fit = _chosen_fit(problem, keys)
        corrected = [times.correct_at(point) for point in problem.answers]
        if not any(corrected):
            return fit


def _chosen_fit(problem: "_Problem", keys: Sequence[str] | None) -> Fit:
    if keys is not None:
        return problem.fit(keys)
    narrow = problem.fit((GAP, LAUNCH))
    if not narrow.errors.any():
        return narrow
    wide = problem.fit(CONSTANTS)
    least = rms(problem.errors(problem.best_whole(CONSTANTS)))
    if clearly_better(wide, narrow):
        return replace(wide, least_rms=least)
    # A tie may show only at the wide fit's values, and is then the reason for keeping the base's.
    ties = {key: why for key, why in wide.undetermined.items() if key in (HOP, RAMP)}
    return replace(narrow, undetermined=ties | narrow.undetermined, least_rms=least)


def clearly_better(wide: Fit, narrow: Fit) -> bool:
    """Whether the wide fit halves the error, and by more than chance would explain (an F-test)."""
    extra, spare = len(set(wide.fitted) - set(narrow.fitted)), wide.errors.size - len(wide.fitted)
    if not extra or wide.rms > narrow.rms / 2:
        return False
    if not wide.errors.any():
        return True
    ratio = ((narrow.rms / wide.rms) ** 2 - 1) * spare / extra
    return spare > 0 and bool(fdtrc(extra, spare, ratio) < 0.01)


def _point(values: Values) -> Point:
    return values[HOP], values[RAMP], values[GAP]


class _Problem:
    """Timings and a base machine. `answers` are the points that its fits have settled on."""

    def __init__(self, timings: Sequence[Timing], base: Wafer, times: Times) -> None:
        self.base, self.times = base, times
        self.answers: list[Point] = []
        self.start: Values = {key: getattr(base, key) for key in CONSTANTS}
        self.measured = np.array([timing.cycles for timing in timings], np.float64)
        self.pays_launch = np.array([timing.pays_launch for timing in timings], np.float64)

    def machine(self, values: Values) -> Wafer:
        changes: dict[str, Any] = dict(values)
        return replace(self.base, **changes)

    def cycles(self, values: Values) -> Floats:
        return self.times.at(_point(values)) + values[LAUNCH] * self.pays_launch

    def errors(self, values: Values) -> Floats:
        return self.cycles(values) / self.measured - 1

    def loss(self, values: Values) -> float:
        return float(np.sum(self.errors(values) ** 2))

    def slopes(self, values: Values, keys: Sequence[str]) -> Floats:
        """Return [timing, key]: the cycles that each time gains for a cycle more of a constant."""
        moved = [self.cycles({**values, key: values[key] + _STEP}) for key in keys]
        slopes = (np.column_stack(moved) - self.cycles(values)[:, None]) / _STEP
        return np.rint(slopes)  # each counts hops, PEs or steps

    def fit(self, wanted: Sequence[str]) -> Fit:
        keys = [key for key in CONSTANTS if key in wanted]
        if LAUNCH in keys and not self.pays_launch.any():
            keys.remove(LAUNCH)
        reasons: dict[str, str] = {}
        while True:
            values = self.best_whole(keys)
            held = self._to_hold(values, keys)
            if not held:
                break
            ties = self.ties(values, CONSTANTS)
            reasons |= {key: self._reason(values, key, ties[key]) for key in held if key in ties}
            keys = [key for key in keys if key not in held]
        for key, others in self.ties(values, CONSTANTS).items():
            reasons.setdefault(key, self._reason(values, key, others))
        reasons["buffer_words"] = "no time depends on it"
        whole = {key: int(value) for key, value in values.items()}
        return Fit(self.machine(whole), tuple(keys), self.errors(values), reasons)

    def ties(self, values: Values, keys: Sequence[str]) -> dict[str, list[str]]:
        """Map each undetermined key to the other keys that can make up for a change in it."""
        found: dict[str, list[str]] = {}
        # The fit may sit on a corner, so look at the linear piece on each side of it.
        for shift in (-0.25, 0.25) if keys else ():
            near = {**values, HOP: values[HOP] + 2.0**-20, GAP: values[GAP] + shift}
            if near[GAP] < 0:
                continue
            slopes = np.unique(self.slopes(near, keys), axis=0)
            free = null_space(slopes / np.maximum(np.abs(slopes).max(axis=0), 1), rcond=1e-11)
            for key, links in zip(keys, np.abs(free @ free.T) > 1e-12, strict=True):
                if links.any():
                    tied = [k for k, linked in zip(keys, links, strict=True) if linked and k != key]
                    found.setdefault(key, tied)
        return found

    def _to_hold(self, values: Values, keys: Sequence[str]) -> list[str]:
        """Choose the undetermined constants to fix at the base's value next.

        The launch is never chosen, since it absorbs whatever the others leave.
        """
        loose = [
            key
            for key, others in self.ties(values, keys).items()
            if others or not self._rules_out_base(values, key)
        ]
        return [key for key in loose if key in (HOP, RAMP)] or [key for key in loose if key == GAP]

    def _rules_out_base(self, values: Values, key: str) -> bool:
        return self.loss({**values, key: self.start[key]}) > self.loss(values) + _SAME

    def _reason(self, values: Values, key: str, others: Sequence[str]) -> str:
        if others:
            return f"these timings cannot tell it from {' and '.join(others)}"
        if self._rules_out_base(values, key):
            return "these timings only bound it: this is the nearest to the base's that they allow"
        if key == LAUNCH:
            return "the vendor's library has a set-up of its own in its place"
        return "no time here depends on it, as no PE is kept waiting between two steps"

    def best_whole(self, keys: Sequence[str]) -> Values:
        # A small gap hides behind other waits and has no slope, so come down from large ones too.
        gaps = [self.start[GAP]]
        if GAP in keys:
            gaps += [min(top, BOUNDS[GAP][1]) for top in (self.measured.min(), self.measured.max())]
        relaxed = [self._relax({**self.start, GAP: gap}, keys) for gap in gaps]
        best = self._branch(min(relaxed, key=self.loss), keys, self.start)
        best = self._descend(best, keys)
        self.answers.append(_point(best))
        return best

    def _relax(self, values: Values, keys: Sequence[str]) -> Values:
        """Find the best real values of `keys`, going downhill from `values` by Gauss-Newton.

        Each round solves one linear piece, and moves on to the piece that the solution lies in.
        """
        for _ in range(_MAX_PIECES if keys else 0):
            low, high = np.array([BOUNDS[key] for key in keys], np.float64).T
            here = np.array([values[key] for key in keys], np.float64)
            slopes = self.slopes(values, keys) / self.measured[:, None]
            bounds = low - here, high - here
            move = lsq_linear(slopes, -self.errors(values), bounds, method="bvls", tol=1e-14).x
            if np.abs(move).max() < _STEP:
                break
            for share in (1, 1 / 2, 1 / 4, 1 / 16, 1 / 64):
                point = np.clip(here + share * move, low, high).tolist()
                moved = {**values, **dict(zip(keys, point, strict=True))}
                if self.loss(moved) < self.loss(values):
                    values = moved
                    break
            else:
                break
        return values

    def _branch(self, relaxed: Values, keys: Sequence[str], best: Values) -> Values:
        """Round the constants to whole numbers by branch and bound.

        Rounding them all at once fails, as half a cycle on every hop outweighs a launch.
        """
        if self.loss(relaxed) >= self.loss(best) - _SAME:
            return best
        if not keys:
            return relaxed
        key, *rest = keys
        value = relaxed[key]
        for whole in sorted({math.floor(value), math.ceil(value)}, key=lambda n: abs(n - value)):
            if self.loss(best) > self.loss(relaxed) + _SAME:
                best = self._branch(self._relax({**relaxed, key: whole}, rest), rest, best)
        return best

    def _descend(self, values: Values, keys: Sequence[str]) -> Values:
        """Move by whole cycles while that fits better, or as well and nearer to the base."""

        def rank(point: Values) -> tuple[float, float]:
            return self.loss(point), sum(abs(point[key] - self.start[key]) for key in keys)

        while True:
            moves = [
                {**values, key: value}
                for key in keys
                for value in (values[key] - 1, values[key] + 1, self.start[key])
                if BOUNDS[key][0] <= value <= BOUNDS[key][1]
            ]
            best = min([values, *moves], key=rank)
            if best is values:
                return values
            values = best
