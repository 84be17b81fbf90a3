"""What makes a weight-streaming step a projection, and the range of its rate."""

from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.projection import MODERATE, SERIOUS, Doubt, Measured, Uncertainty
from waferfold.perfmodel.cluster.streaming.step import StreamingStep
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster

# The range widens by this for each doubling of the length or the vocabulary past the measured runs.
# It is assumed, and is twice the GPUs' because every decoder measured here has the same length.
_DOUBLING_WIDTH = 0.3
_TIMING_KEYS = (
    *("peak_flops", "link_bytes_per_second", "memoryx_bytes_per_second", "updates_per_second"),
    *("efficiency", "layer_seconds", "token_seconds", "logit_seconds", "input_tokens_per_second"),
    "head_multiple",
)


def uncertainty(job: Job, machine: StreamingCluster, step: StreamingStep) -> Uncertainty:
    """Return how the job lies outside the measured runs, and the range of its rate."""
    model, bottleneck, runs = job.model, step.bottleneck, machine.fitted_runs or ()
    measured = Measured(runs, machine.measured_systems, "system", _DOUBLING_WIDTH)
    own = {
        Doubt("no sparse run was measured", SERIOUS): job.sparsity > 0,
        Doubt("no run with experts was measured", SERIOUS): model.experts > 0,
        Doubt("no measured run had heads that are padded to twice their width", MODERATE): (
            model.attention_width and machine.head_padding(model.head_dim) >= 2
        ),
        Doubt("sliding windows are costed as full attention", MODERATE): 0 < model.window < job.seq,
        Doubt("no measured run was held up by MemoryX or its links", MODERATE): (
            bottleneck in ("streaming", "update")
        ),
        Doubt("only a BERT was measured waiting for its feed of samples", SERIOUS): (
            bottleneck == "feed" and model.vocab_projection
        ),
    }
    found = measured.doubts(job, machine, _TIMING_KEYS) + [doubt for doubt in own if own[doubt]]
    sparse_peak = machine.peak_flops * min(1 / (1 - job.sparsity), machine.max_sparse_speedup)
    rates = measured.rate_range(job, step.seconds, sparse_peak, found)
    return tuple(doubt.reason for doubt in found), rates
