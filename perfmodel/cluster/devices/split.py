"""How a training step is shared among devices."""

from dataclasses import dataclass

from waferfold.perfmodel.cluster.job import Job

RECOMPUTE = ("none", "selective", "full")


@dataclass(frozen=True)
class Parallelism:
    """One way to share a training step among devices, called a *split*.

    tp, pp, dp: the degrees of tensor, pipeline and data parallelism
    interleave: the chunks of layers on each pipeline stage
    recompute:  "none"; "selective" redoes attention's scores, with sequence parallelism; or "full"
    """

    tp: int
    pp: int
    dp: int
    microbatch: int
    interleave: int
    recompute: str

    def __str__(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in vars(self).items())

    def microbatches(self, job: Job) -> int:
        """Return how many micro-batches each data-parallel copy runs in a step."""
        return -(-job.batch // (self.dp * self.microbatch))

    def stage_layers(self, job: Job) -> int:
        """Return the number of layers on the fullest stage of the pipeline."""
        return -(-job.model.layers // self.pp)


@dataclass(frozen=True)
class FixedParallelism:
    """The parts of a split that the user fixed. The rest is searched."""

    tp: int | None = None
    pp: int | None = None
    microbatch: int | None = None
    interleave: int | None = None
    recompute: str | None = None
