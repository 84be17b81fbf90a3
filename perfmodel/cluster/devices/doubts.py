"""What makes a step on a cluster of devices a projection, and the range of its rate."""

from waferfold.perfmodel.cluster.devices.split import Parallelism
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.projection import (
    MODERATE,
    SERIOUS,
    SLIGHT,
    UNMEASURED,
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
    *("activation_passes", "logit_passes", "expert_passes", "layer_seconds", "overlap"),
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
    tp, pp, cp = (split.tp, split.pp, split.cp) if split else (1, 1, 1)
    has_experts = model.experts > 0 and measured.has("experts", model)
    own = {
        Doubt("no mixture of experts was measured", UNMEASURED): model.experts and not has_experts,
        Doubt("few mixtures of experts were measured, and on other software", SERIOUS): has_experts,
        Doubt(window, MODERATE): 0 < model.window < job.seq and not measured.has("window", model),
        Doubt("keys and values are split more ways than they have heads", SLIGHT): (
            model.kv_heads % tp
        ),
        Doubt("no run had tensor parallelism beyond one node", MODERATE): (
            tp > machine.network[0].size
        ),
        Doubt("no run with context parallelism was fitted to", MODERATE): cp > 1,
        Doubt("no similar run divided fully sharded layers in this way", MODERATE): (
            machine.sharding == "all" and (tp > 1 or (pp > 1 and not has_experts))
        ),
    }
    found = measured.doubts(job, machine, _TIMING_KEYS) + [doubt for doubt in own if own[doubt]]
    reasons = tuple(doubt.reason for doubt in found)
    if machine.training == "bound":
        return reasons, Range(0.0, job.batch / seconds)
    return reasons, measured.rate_range(job, seconds, machine.peak_flops or 0, found)
