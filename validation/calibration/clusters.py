"""Fitting a cluster's real-valued constants to measurements."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from waferfold.perfmodel.machine.base import Machine
from waferfold.support.arrays import Floats

Fitted = TypeVar("Fitted", bound=Machine)
Measured = TypeVar("Measured")

# Beyond this relative error a row counts by its size and not its square, so that a few runs on
# other software do not pull the rest.
ROBUST_BEYOND = 0.05


def fit_constants(
    machine: Fitted, keys: Sequence[str], errors: Callable[[Fitted], Floats]
) -> Fitted:
    """Return the machine with its constants `keys` fitted to minimise the relative `errors`.

    The constants stay positive.
    """
    from scipy.optimize import least_squares

    start = np.array([getattr(machine, key) for key in keys])

    def trial(logarithms: Floats) -> Fitted:
        return replace(
            machine, **dict(zip(keys, (start * np.exp(logarithms)).tolist(), strict=True))
        )

    def residuals(logarithms: Floats) -> Floats:
        return errors(trial(logarithms))

    found = least_squares(residuals, np.zeros(len(keys)), loss="soft_l1", f_scale=ROBUST_BEYOND)
    return trial(found.x)


def held_out_errors(
    rows: Sequence[Measured],
    groups: Sequence[object],
    errors_after_fit: Callable[[list[Measured]], Floats],
) -> Floats:
    """Each row's error when its group is left out of the fit.

    `errors_after_fit` fits to the rows that it is given, and returns the errors of all `rows`.
    """
    errors = np.zeros(len(rows))
    for label in set(groups):
        left_out = [group == label for group in groups]
        kept = [row for row, out in zip(rows, left_out, strict=True) if not out]
        errors[left_out] = errors_after_fit(kept)[left_out]
    return errors
