"""A lower bound on a data-parallel step, for machines with no measurement to fit a model to.

Compute runs at the dense peak, each device keeps only its share of the optimiser's state, and
compute, DRAM and the network overlap perfectly. The step is at least the longest of the three.
"""

from waferfold.perfmodel.cluster.devices.memory import state_bytes_by_part
from waferfold.perfmodel.cluster.devices.network import allreduce
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.machine.device_cluster import DeviceCluster, DoesNotFitError
from waferfold.support.errors import InputError
from waferfold.support.units import in_units


def bound_memory(job: Job, machine: DeviceCluster) -> dict[str, float]:
    """Return a device's bytes: all the weights, its share of other state, and no activations."""
    return {
        part: size * job.model.parameters / (1 if part == "weights" else job.count)
        for part, size in state_bytes_by_part(machine).items()
    }


def bound_parts(job: Job, machine: DeviceCluster) -> dict[str, float]:
    """Return the seconds of each cause. The bound is the largest of them."""
    memory = bound_memory(job, machine)
    weights, held = memory["weights"], sum(memory.values())
    on_chip = machine.memory_bytes or 0
    if machine.dram_bytes is not None and held > on_chip + machine.dram_bytes:
        raise DoesNotFitError(
            f"{job.model.name} does not fit in memory on {job.count:,} x {machine.name}: it needs "
            f"{in_units(held, 'B')} a device, and each has {in_units(machine.dram_bytes, 'B')}. "
            "Use more devices, or a smaller model."
        )
    if job.batch < job.count:
        raise InputError(f"{job.count:,} devices need a batch of at least {job.count:,}.")
    # What does not fit on the chip crosses twice: weights for each pass, and state in and out.
    streamed = 2 * max(0.0, held - on_chip)
    return {
        "compute": job.dense_flops / job.count / (machine.peak_flops or 0),
        "DRAM streaming": streamed / (machine.dram_bytes_per_second or 0),
        "gradient allreduce": allreduce(machine, job.count, weights).seconds,
    }
