"""How wide a prediction's range must be, from the errors on runs that were left out of the fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

import numpy as np

from waferfold.perfmodel.cluster.job import Job
from waferfold.support.arrays import Floats, rms
from waferfold.validation.calibration.clusters import held_out_errors


class _TrainingRun(Protocol):
    @property
    def job(self) -> Job: ...


Run = TypeVar("Run", bound=_TrainingRun)


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Each run's relative error when its model was left out of the fit, and that model's name."""

    errors: Floats
    models: list[str]

    @classmethod
    def of(cls, runs: Sequence[Run], errors_after_fit: Callable[[list[Run]], Floats]) -> Self:
        """Leave out each model in turn. `errors_after_fit` is as for `held_out_errors`."""
        models = [run.job.model.name for run in runs]
        return cls(held_out_errors(runs, models, errors_after_fit), models)

    @property
    def spread(self) -> float:
        """Half the width of a range, in logarithms: twice the errors' root mean square.

        Runs of one model err alike, so each model counts once.
        """
        logs, models = np.log1p(self.errors), np.array(self.models)
        return 2 * rms(np.array([rms(logs[models == name]) for name in np.unique(models)]))

    def only(self, kept: list[bool]) -> "LeftOut":
        return LeftOut(self.errors[kept], [m for m, k in zip(self.models, kept, strict=True) if k])

    def held(self) -> list[bool]:
        """Whether each run lies within the spread that the other models' errors give."""
        others = {
            name: self.only([model != name for model in self.models]).spread
            for name in set(self.models)
        }
        sizes = np.abs(np.log1p(self.errors)).tolist()
        return [size <= others[name] for size, name in zip(sizes, self.models, strict=True)]
