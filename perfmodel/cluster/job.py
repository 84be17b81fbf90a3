"""One step of training, as the user asks for it."""

from dataclasses import dataclass

from waferfold.perfmodel.cluster.models.shape import ModelShape
from waferfold.support.report import quantity


@dataclass(frozen=True)
class Job:
    """`batch` samples of `seq` tokens in all, on `count` systems or devices.

    `sparsity` is the share of the layers' weights that are zero.
    """

    model: ModelShape
    count: int
    batch: int
    seq: int
    sparsity: float = 0.0

    def __str__(self) -> str:
        return f"batch {self.batch:,} of {quantity(self.seq, 'token')}"

    @property
    def tokens(self) -> int:
        return self.batch * self.seq

    @property
    def most_samples(self) -> int:
        """The number of samples on the busiest system, under data parallelism alone."""
        return -(-self.batch // self.count)

    @property
    def dense_flops(self) -> int:
        """What the step would cost with no sparsity and nothing recomputed."""
        return self.tokens * self.model.flops_per_token(self.seq)
