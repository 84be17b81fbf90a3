"""What makes a weight-streaming step a projection, and the range of its rate."""

from waferfold.perfmodel.cluster import projection
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.projection import MODERATE, SERIOUS, Doubt, Measured, Range
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster

# The range widens by this for each doubling of the length or the vocabulary past the measured runs.
# It is assumed, and is twice the GPUs' because every decoder measured here has the same length.
_DOUBLING_WIDTH = 0.3
_TIMING_KEYS = (
    *("peak_flops", "link_bytes_per_second", "memoryx_bytes_per_second", "updates_per_second"),
    *("efficiency", "layer_seconds", "token_seconds", "logit_seconds", "input_tokens_per_second"),
)


def doubts(job: Job, machine: StreamingCluster, bottleneck: str) -> list[Doubt]:
    """Return each way in which the job lies outside the runs that were measured."""
    model, measured = job.model, _measured(machine)
    own = {
        Doubt("no sparse run was measured", SERIOUS): job.sparsity > 0,
        Doubt("no run with experts was measured", SERIOUS): model.experts > 0,
        Doubt("sliding windows are costed as full attention", MODERATE): 0 < model.window < job.seq,
        Doubt("no measured run was held up by MemoryX or its links", MODERATE): (
            bottleneck in ("streaming", "update")
        ),
        Doubt("only a BERT was measured waiting for its feed of samples", SERIOUS): (
            bottleneck == "feed" and model.vocab_projection
        ),
    }
    changed = projection.changed_figures(machine, _TIMING_KEYS) if measured.most else []
    return [*changed, *measured.doubts(job), *(doubt for doubt, holds in own.items() if holds)]


def rate_range(job: Job, machine: StreamingCluster, seconds: float, found: list[Doubt]) -> Range:
    """Return the range in samples a second."""
    sparse_peak = machine.peak_flops * min(1 / (1 - job.sparsity), machine.max_sparse_speedup)
    spread = _measured(machine).spread(job.model)
    return projection.rate_range(job, seconds, sparse_peak, spread, found)


def _measured(machine: StreamingCluster) -> Measured:
    return Measured(machine.fitted_runs or (), machine.measured_systems, "system", _DOUBLING_WIDTH)
