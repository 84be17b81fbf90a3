"""Sizing: the fewest systems or devices that train on some tokens by a deadline.

More devices are not always faster, since a count may divide the batch or the layers badly. So every
count is tried in turn, and each is asked only whether it can beat a given time.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from waferfold.api.train.devices import ClusterTraining, with_other_software
from waferfold.api.train.request import Goal
from waferfold.api.train.step import DAY_SECONDS, Training
from waferfold.api.train.streaming import StreamingTraining
from waferfold.perfmodel.cluster.devices.choices import check_fixed
from waferfold.perfmodel.cluster.devices.parallel import fastest_split, sample_seconds
from waferfold.perfmodel.cluster.devices.split import FixedParallelism
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.machine.device_cluster import DeviceCluster, DoesNotFitError
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.support.activity import doing
from waferfold.support.errors import InputError

Cluster = StreamingCluster | DeviceCluster
_MARGIN = 1 + 1e-9  # rounding must not rule out a count whose own days just meet the deadline


def most_of(machine: Cluster) -> int:
    return machine.max_systems if isinstance(machine, StreamingCluster) else machine.devices


def step_on(job: Job, machine: Cluster, goal: Goal, fixed: FixedParallelism) -> Training:
    if isinstance(machine, StreamingCluster):
        return StreamingTraining.of(job, machine, goal)
    return ClusterTraining.of(job, machine, goal, fixed)


def step_or_advice(job: Job, machine: Cluster, goal: Goal, fixed: FixedParallelism) -> Training:
    """As `step_on`, but the refusal of a job that does not fit names software that holds it."""
    try:
        return step_on(job, machine, goal, fixed)
    except DoesNotFitError as error:
        others = (
            with_other_software(job, machine, goal) if isinstance(machine, DeviceCluster) else ()
        )
        hints = "".join(f" Or: {other.as_alternative()}." for other in others)
        raise DoesNotFitError(f"{error}{hints}") from None


@doing("trying each count")
def sized(job: Job, machine: Cluster, goal: Goal, fixed: FixedParallelism) -> Training:
    """Return the step on the fewest that meet the deadline, or else the fastest step of all."""
    assert goal.tokens is not None and goal.days is not None
    every = range(1, most_of(machine) + 1)
    jobs = [replace(job, count=count) for count in sorted(goal.counts) or every]
    if jobs[-1].count not in every:
        step_on(jobs[-1], machine, goal, fixed)  # it refuses more than the machine has

    within = _step_within(job, machine, goal, fixed)
    allowed = goal.days * DAY_SECONDS * job.tokens / goal.tokens * _MARGIN
    for each in jobs:
        if (step := within(each, allowed)) and step.meets_deadline:
            return step
    fastest = None
    for each in reversed(jobs):  # a tie goes to the fewer
        fastest = within(each, fastest.step_seconds if fastest else math.inf) or fastest
    if fastest:
        return fastest
    # No count runs. One that suits the batch and the fixed split gives the true reason.
    whole = [each for each in jobs if each.count % fixed.least_count == 0] or jobs[-1:]
    fed = [each for each in whole if each.count <= job.batch * fixed.least_count] or whole[:1]
    return step_or_advice(fed[-1], machine, goal, fixed)


def _step_within(
    job: Job, machine: Cluster, goal: Goal, fixed: FixedParallelism
) -> Callable[[Job, float], Training | None]:
    """Return a function that gives the job's step on some count, if it runs in so many seconds."""
    with_splits, work = None, 0.0
    if isinstance(machine, DeviceCluster):
        machine.check_trains()
        if machine.training != "bound":
            with_splits, work = machine, job.batch * sample_seconds(job, machine)

    def within(job: Job, seconds: float) -> Training | None:
        if work / job.count > seconds * _MARGIN:
            return None
        try:
            # A job that does not fit takes long to refuse, since that names a count which does.
            if with_splits:
                check_fixed(job, with_splits, fixed)
                if not fastest_split(job, with_splits, fixed, seconds):
                    return None
            step = step_on(job, machine, goal, fixed)
        except InputError:
            return None
        return step if step.step_seconds <= seconds else None

    return within
