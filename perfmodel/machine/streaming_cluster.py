"""A weight-streaming cluster of Cerebras systems, each with one wafer.

*MemoryX* stores and updates the weights. *SwarmX* is the tree of nodes that broadcasts them to the
wafers, and sums the gradients on the way back.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from annotated_types import Interval

from waferfold.perfmodel.machine.base import Count, Machine, NonNegative, Positive
from waferfold.perfmodel.machine.fitted_runs import FittedRuns


@dataclass(frozen=True, kw_only=True)
class StreamingCluster(Machine):
    """A weight-streaming cluster. docs/reference/weight-streaming.md describes each key.

    The figures are for one system, except those of MemoryX, which all the systems share.
    """

    kind: ClassVar[str] = "weight-streaming"

    wafer: str
    peak_flops: Positive
    watts: Positive
    max_systems: Count
    measured_systems: Annotated[int, Interval(ge=0)] = 0
    max_hidden: Count
    max_sparse_speedup: Annotated[float, Interval(ge=1, le=1e6)]

    link_bytes_per_second: Positive
    weight_bytes: Positive
    index_bytes: NonNegative
    gradient_bytes: Positive
    swarmx_fan_out: Annotated[int, Interval(ge=2, le=10**6)]
    swarmx_hop_seconds: NonNegative
    swarmx_node_seconds: NonNegative

    memoryx_bytes: Positive
    memoryx_bytes_per_second: Positive
    state_bytes: Positive
    updates_per_second: Positive

    efficiency: Annotated[float, Interval(ge=1e-6, le=1)]
    head_multiple: Count | None = None
    layer_seconds: NonNegative
    token_seconds: NonNegative
    logit_seconds: NonNegative
    input_tokens_per_second: Positive | None = None
    fitted_runs: tuple[FittedRuns, ...] | None = None

    @property
    def stream_bytes_per_second(self) -> float:
        """The rate each way. SwarmX copies and sums in transit, so MemoryX serves one stream."""
        return min(self.link_bytes_per_second, self.memoryx_bytes_per_second)

    def head_padding(self, head_dim: int) -> float:
        """Return the width that a head of attention is paid for, over its true width.

        Parameters
        ----------
        head_dim
            The width of a head.
        """
        return 1 + -head_dim % (self.head_multiple or 1) / head_dim
