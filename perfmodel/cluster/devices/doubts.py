"""What makes a step on a cluster of devices a projection, and the range of its rate."""

from waferfold.perfmodel.cluster.devices.split import Parallelism
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.projection import (
    MODERATE,
    SERIOUS,
    SLIGHT,
    Doubt,
    Measured,
    Range,
    Uncertainty,
)
from waferfold.perfmodel.machine.device_cluster import DeviceCluster

# The range widens by this for each doubling of the length or the vocabulary past the measured runs.
# It is assumed; `validate training-ranges` tries it on longer runs than were fitted.
_DOUBLING_WIDTH = 0.15
_TIMING_KEYS = (
    *("network", "link_efficiency", "outer_link_efficiency", "peak_flops"),
    *("memory_bytes_per_second", "training", "sharding", "efficiency", "attention_efficiency"),
    *("activation_passes", "logit_passes", "layer_seconds", "overlap"),
)


def uncertainty(
    job: Job, machine: DeviceCluster, split: Parallelism | None, seconds: float
) -> Uncertainty:
    """Return how the job lies outside the measured runs, and the range of its rate.

    The range starts at 0 if the step is only a lower bound.
    """
    model, most, runs = job.model, machine.measured_training_devices, machine.fitted_runs or ()
    measured = Measured(runs, most, "device", _DOUBLING_WIDTH, machine.measured_seq)
    window = "sliding windows are costed as full attention"
    if machine.has_flash_attention:
        window = "no run with a sliding window was measured"
    oversplit = split is not None and model.kv_heads % split.tp > 0
    spans_nodes = split is not None and split.tp > machine.network[0].size
    own = {
        Doubt("experts are costed as dense layers, with no routing traffic", SERIOUS): (
            model.experts > 0
        ),
        Doubt(window, MODERATE): 0 < model.window < job.seq,
        Doubt("keys and values are split more ways than they have heads", SLIGHT): oversplit,
        Doubt("no run had tensor parallelism beyond one node", MODERATE): spans_nodes,
    }
    found = measured.doubts(job, machine, _TIMING_KEYS) + [doubt for doubt in own if own[doubt]]
    reasons = tuple(doubt.reason for doubt in found)
    if machine.training == "bound":
        return reasons, Range(0.0, job.batch / seconds)
    return reasons, measured.rate_range(job, seconds, machine.peak_flops or 0, found)
