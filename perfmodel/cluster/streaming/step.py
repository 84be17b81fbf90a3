"""The time of a weight-streaming step, as a formula.

A wafer keeps no weights, so a layer computes while its weights stream in and its gradients stream
out, and a pass takes the longest of the three. Layers are pipelined: SwarmX's latency is paid once
each way, and MemoryX updates a layer while the wafers work on the next. Input samples are loaded
meanwhile, which is called the *feed*, so a step is never shorter than its feed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import sympy

from waferfold.perfmodel.cluster import activations
from waferfold.perfmodel.cluster.job import Job
from waferfold.perfmodel.cluster.streaming.swarmx import swarmx_seconds
from waferfold.perfmodel.machine.streaming_cluster import StreamingCluster
from waferfold.perfmodel.model.expressions import Expr
from waferfold.support.errors import InputError
from waferfold.support.units import in_units

MEANINGS = {
    "n_L": "layers",
    "t": "tokens on the busiest system",
    "s": "tokens in a sample",
    "A": "heads times their padded width",
    "S": "multiply-adds of a token in a layer's recurrence, as in linear attention",
    "W_u": "weights that a token meets in a layer",
    "W_s": "weights stored in a layer",
    "W_v": "weights of the vocabulary projection",
    "V": "logits a token",
    "rho": "share of the weights that are not zero",
    "rho_c": "share of the weight multiplies that are paid for",
    "F": "sustained FLOP/s: the dense peak times the efficiency",
    "tau_L": "fixed seconds a layer a step",
    "tau_t": "seconds a token, for input",
    "tau_v": "seconds a logit, for softmax and loss",
    "R": "bytes a second of the stream, each way",
    "b_w": "bytes of a weight",
    "b_i": "bytes of a sparse weight's index",
    "b_g": "bytes of a gradient",
    "U": "weights that MemoryX updates a second",
    "T_down": "latency of SwarmX's broadcast",
    "T_up": "latency of SwarmX's reduce",
    "T_feed": "seconds to feed the busiest system its tokens",
}


@dataclass(frozen=True)
class StreamingStep:
    """`seconds` is the step. `parts` is how long it would take for each cause by itself."""

    seconds: float
    parts: dict[str, float]

    @property
    def bottleneck(self) -> str:
        return max(self.parts, key=self.parts.__getitem__)


@cache
def equations() -> dict[Expr, Expr]:
    """Return each symbol's definition, in order of use. The last is the step time T."""
    n_L, t, s, A, S, W_u, W_s, W_v, V, rho, rho_c, F, tau_L, tau_t, tau_v, *more = _symbols()
    R, b_w, b_i, b_g, U, T_down, T_up, T_feed = more
    c, w, g, u, c_v, w_v, g_v, u_v = sympy.symbols("c w g u c_v w_v g_v u_v", nonnegative=True)
    forward, backward, head, tail, T = sympy.symbols(
        "forward backward head tail T", nonnegative=True
    )

    def longest(*times: Expr) -> Expr:
        return sympy.Max(*times, evaluate=False)

    return {
        # Compute (forward), weights in, gradients out and update: for a layer, and for the head.
        c: (2 * rho_c * W_u + 4 * s * A + 2 * S) * t / F,
        w: sympy.Min(b_w, rho * (b_w + b_i), evaluate=False) * W_s / R,
        g: rho * b_g * W_s / R,
        u: rho * W_s / U,
        c_v: 2 * W_v * t / F,
        w_v: b_w * W_v / R,
        g_v: b_g * W_v / R,
        u_v: W_v / U,
        forward: tau_L / 2 + longest(c, w),
        backward: tau_L / 2 + longest(2 * c, w, g),
        head: longest(c_v + tau_v * V * t, w_v) + longest(2 * c_v, w_v, g_v),
        # What is left of MemoryX's queue when the last gradient arrives.
        tail: longest(u, u + (n_L - 1) * (u - backward), u_v + n_L * (u - backward)),
        T: longest(T_feed, tau_t * t + T_down + n_L * (forward + backward) + head + T_up + tail),
    }


@cache
def step_formula() -> Expr:
    """The step's seconds as one expression in the symbols of `MEANINGS`."""
    done: dict[Expr, Expr] = {}
    with sympy.evaluate(False):  # simplifying each Max would take seconds, and gain nothing
        for symbol, definition in equations().items():
            done[symbol] = definition.xreplace(done)
    return list(done.values())[-1]


def symbol_values(job: Job, machine: StreamingCluster) -> dict[str, float]:
    """Return the value of each symbol of `MEANINGS`, for a job on a machine."""
    model, density = job.model, 1 - job.sparsity
    return {
        "n_L": model.layers,
        "t": job.most_samples * job.seq,
        "s": job.seq,
        "A": model.attention_width * machine.head_padding(model.head_dim),
        "S": model.state_products / model.layers,
        "W_u": model.used_weights / model.layers,
        "W_s": model.stored_weights / model.layers,
        "W_v": model.vocab_weights * model.vocab_projection,
        "V": model.vocab * model.vocab_projection,
        "rho": density,
        "rho_c": max(density, 1 / machine.max_sparse_speedup),
        "F": machine.peak_flops * machine.efficiency,
        "tau_L": machine.layer_seconds,
        "tau_t": machine.token_seconds,
        "tau_v": machine.logit_seconds,
        "R": machine.stream_bytes_per_second,
        "b_w": machine.weight_bytes,
        "b_i": machine.index_bytes,
        "b_g": machine.gradient_bytes,
        "U": machine.updates_per_second,
        "T_down": swarmx_seconds(machine, job.count, 0, reduces=False),
        "T_up": swarmx_seconds(machine, job.count, 0, reduces=True),
        "T_feed": job.most_samples * job.seq / (machine.input_tokens_per_second or math.inf),
    }


def streaming_step(job: Job, machine: StreamingCluster) -> StreamingStep:
    """Evaluate the step's formula for a job on a machine."""
    seconds, *parts = _compiled()(**symbol_values(job, machine))
    return StreamingStep(seconds, dict(zip(_parts(), parts, strict=True)))


def smallest_compute_bound_batch(job: Job, machine: StreamingCluster) -> int:
    """Return the smallest batch at which compute, or the feed, is the longest part of the step.

    Only those two parts grow with the samples on a system. The busiest system sets the pace, so
    only one system needs to have the full number of samples.
    """
    parts = streaming_step(job, machine).parts
    a_sample = max(parts.pop("compute"), parts.pop("feed")) / job.most_samples
    samples = math.ceil(max(parts.values()) / a_sample)
    return max(job.count, job.count * (samples - 1) + 1)


def memoryx_needed(job: Job, machine: StreamingCluster) -> float:
    """Bytes of weights, gradients and optimiser state. Sparse weights are stored as dense ones."""
    return job.model.parameters * machine.state_bytes


def memory_parts(job: Job, machine: StreamingCluster) -> dict[str, float]:
    """MemoryX's bytes by part, and the activations of one sample, which are not in MemoryX.

    The weights are the copy that is streamed. The 32-bit copy counts as the optimiser's.
    """
    model = job.model
    weight = min(machine.state_bytes, machine.weight_bytes + machine.index_bytes)
    gradient = min(machine.state_bytes - weight, machine.gradient_bytes)
    a_token = activations.norm_bytes(model) + activations.matrix_bytes(model)
    return {
        "weights": weight * model.parameters,
        "gradients": gradient * model.parameters,
        "optimiser": (machine.state_bytes - weight - gradient) * model.parameters,
        "activations": a_token * job.seq * model.layers,
    }


def check_fits(job: Job, machine: StreamingCluster) -> None:
    """Refuse a job that the machine cannot run, and say what it needs."""
    model, needed = job.model, memoryx_needed(job, machine)
    if job.count > machine.max_systems:
        raise InputError(
            f"{machine.name} joins at most {machine.max_systems:,} systems, not {job.count:,}."
        )
    if job.batch < job.count:
        hint = " The file's num_csx asks for that many; --count overrides it."
        raise InputError(
            f"a batch of {job.batch:,} leaves some of {job.count:,} systems idle, since they only "
            f"share out samples. It needs a batch of at least {job.count:,}."
            + (hint if job.count == model.systems else "")
        )
    if needed > machine.memoryx_bytes:
        raise InputError(
            f"{model.name} needs {in_units(needed, 'B')} of MemoryX, and {machine.name} has at "
            f"most {in_units(machine.memoryx_bytes, 'B')}: enough for "
            f"{machine.memoryx_bytes / machine.state_bytes:,.0f} parameters."
        )
    if model.hidden > machine.max_hidden:
        raise InputError(
            f"{model.name} needs a hidden size of {model.hidden:,}, and a wafer of {machine.name} "
            f"takes at most {machine.max_hidden:,}."
        )


def _symbols() -> tuple[Expr, ...]:
    return tuple(sympy.Symbol(name, nonnegative=True) for name in MEANINGS)


@cache
def _parts() -> dict[str, Expr]:
    v = {symbol.name: symbol for symbol in (*_symbols(), *equations())}
    streams = [
        v[f"w{of}"] + sympy.Max(v[f"w{of}"], v[f"g{of}"], evaluate=False) for of in ("", "_v")
    ]
    per_token = (v["tau_t"] + v["tau_v"] * v["V"]) * v["t"]
    return {
        "compute": 3 * (v["n_L"] * v["c"] + v["c_v"]) + per_token,
        "streaming": v["n_L"] * streams[0] + streams[1],
        "update": v["n_L"] * v["u"] + v["u_v"],
        "layer overhead": v["n_L"] * v["tau_L"],
        "feed": v["T_feed"],
    }


@cache
def _compiled() -> Callable[..., list[float]]:
    """The equations in order, as one Python function. No user's text is in them."""
    *definitions, (_, seconds) = equations().items()
    results = [seconds, *_parts().values()]
    compiled: Callable[..., list[float]] = sympy.lambdify(
        _symbols(), results, "math", cse=lambda outputs: (definitions, outputs)
    )
    return compiled
