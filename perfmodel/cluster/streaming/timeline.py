"""A weight-streaming step played out layer by layer, as a cross-check of the step's formula."""

from dataclasses import dataclass

from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.streaming.swarmx import swarmx_seconds
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster

ACTIVITIES = ("stream", "set-up", "compute", "reduce", "update", "feed")


@dataclass(frozen=True)
class Event:
    """One of `ACTIVITIES`, in modelled seconds from the start of the step.

    `layer` is "input", a layer's number or "head", and `direction` is "forward" or "backward".
    """

    activity: str
    layer: str
    direction: str
    start: float
    end: float


@dataclass(frozen=True)
class _Layer:
    name: str
    set_up: float
    forward: float
    backward: float
    bytes_in: float
    nonzeros: float


def timeline(job: Job, machine: StreamingCluster) -> list[Event]:
    """Every event of one step. The step ends with the last of them."""
    tokens = job.most_samples * job.seq
    layers, rate = _layers(job, machine, tokens), machine.stream_bytes_per_second
    embedded = tokens * machine.token_seconds
    fed = tokens / machine.input_tokens_per_second if machine.input_tokens_per_second else 0.0
    events = [
        Event(what, "input", "forward", 0.0, end)
        for what, end in (("compute", embedded), ("feed", fed))
        if end
    ]
    # Only the first weights are waited for: later ones are already on their way.
    wafer_free = embedded + swarmx_seconds(machine, job.count, 0, reduces=False)
    memoryx_free = 0.0
    passes = [(layer, "forward") for layer in layers] + [
        (layer, "backward") for layer in layers[::-1]
    ]
    for layer, direction in passes:
        start = wafer_free + layer.set_up
        computed = start + (layer.forward if direction == "forward" else layer.backward)
        streamed = start + layer.bytes_in / rate
        spans = {
            "set-up": (wafer_free, start),
            "stream": (start, streamed),
            "compute": (start, computed),
        }
        wafer_free = max(computed, streamed)
        if direction == "backward":
            # Gradients leave as they are made, and the wafer cannot move on before the last has.
            size = layer.nonzeros * machine.gradient_bytes
            wafer_free = max(wafer_free, start + size / rate)
            leaving = wafer_free - size / rate
            arrived = leaving + swarmx_seconds(machine, job.count, size, reduces=True)
            updating = max(arrived, memoryx_free)
            memoryx_free = updating + layer.nonzeros / machine.updates_per_second
            spans |= {"reduce": (leaving, arrived), "update": (updating, memoryx_free)}
        events += [
            Event(what, layer.name, direction, *span)
            for what, span in spans.items()
            if span[1] > span[0]
        ]
    return events


def _layers(job: Job, machine: StreamingCluster, tokens: int) -> list[_Layer]:
    model, flops = job.model, machine.peak_flops * machine.efficiency
    stored = model.stored_weights / model.layers
    nonzeros = stored * (1 - job.sparsity)
    speedup = min(1 / (1 - job.sparsity), machine.max_sparse_speedup)
    # Multiply-adds of a token: the weights, and attention's scores and their sum, which are dense.
    width = model.attention_width * machine.head_padding(model.head_dim)
    products = model.used_weights / model.layers / speedup + 2 * job.seq * width
    products += model.state_products / model.layers  # a recurrence is dense too
    forward = 2 * products * tokens / flops
    # An index for each non-zero costs more than it saves, until half the weights are gone.
    size = min(
        stored * machine.weight_bytes, nonzeros * (machine.weight_bytes + machine.index_bytes)
    )
    layers = [
        _Layer(str(number + 1), machine.layer_seconds / 2, forward, 2 * forward, size, nonzeros)
        for number in range(model.layers)
    ]
    if model.vocab_projection:
        weights = model.vocab_weights
        projection, loss = (
            2 * weights * tokens / flops,
            model.vocab * tokens * machine.logit_seconds,
        )
        size = weights * machine.weight_bytes
        layers.append(_Layer("head", 0.0, projection + loss, 2 * projection, size, weights))
    return layers
