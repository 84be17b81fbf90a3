"""`kernel`: plan all the calls of a kernel together."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from waferfold.api.check import check
from waferfold.api.emit import module_of_plan
from waferfold.api.kernel.files import Asked, KernelLike, in_call, read_kernel
from waferfold.api.kernel.kin import list_kin, plan_of, variant_of
from waferfold.api.kernel.result import Kernel
from waferfold.api.kernel.simulation import simulate_kernel
from waferfold.api.plan.result import Plan
from waferfold.api.plan.run import find_plan
from waferfold.autogen.csl.kernel_module import Compiled
from waferfold.autogen.csl.module import Module
from waferfold.autogen.csl.placement import check_place
from waferfold.autogen.kernel.calls import Outline, Variant
from waferfold.autogen.kernel.search import choose_variants
from waferfold.autogen.kernel.sharing import Shares, Shortage, memory_shortage
from waferfold.perfmodel.machine.files import MachineLike
from waferfold.support.activity import doing
from waferfold.support.errors import NotApplicableError
from waferfold.support.files import PathLike
from waferfold.support.outputs import check_folder
from waferfold.support.report import number, quantity


def kernel(
    kernel: KernelLike,
    *,
    machine: MachineLike | None = None,
    name: str | None = None,
    simulate: bool = False,
    out: PathLike | None = None,
    module_only: bool = False,
    force: bool = False,
) -> Kernel:
    """Plan a kernel's calls together, and share the chip's colours, queues and ids among them.

    Parameters
    ----------
    kernel
        The path of a kernel file, or a dict with its keys.
    machine
        Plan for this machine, in place of the file's.
    name
        Starts the module's file names. By default it is the file's name, or "calls" for a dict.
    simulate
        Also run the whole order word by word, and compare the results with NumPy's.
    out
        The folder in which to write the module, with an example that runs the order.
    module_only
        Write just the module, with no example.
    force
        Also replace files that waferfold did not write, or that have been edited since.

    Returns
    -------
    Kernel
        The time of the order and of each call, and what is left of the chip.

    Examples
    --------
    >>> import waferfold as wf
    >>> norm = {"collective": "allreduce", "axis": "x", "length": 1}
    >>> halo = {"collective": "halo", "length": 16}
    >>> found = wf.kernel({"grid": "8x8", "machine": "wse3", "calls": {"norm": norm, "halo": halo}})
    >>> [call.name for call in found.calls], found.cycles > 0
    (['norm', 'halo'], True)
    """
    if out is not None:
        check_folder(out)
    outline, asked = read_kernel(kernel, machine)
    name = name or _name_of(kernel)
    check_place(name, (0, 0), outline.grid, outline.machine)
    found = _planned(name, outline, asked)
    if simulate:
        found = replace(found, simulation=simulate_kernel(found._compiled))
    if out is not None:
        found.save(out, module_only=module_only, force=force)
    return found


def _name_of(kernel: KernelLike) -> str:
    stem = "" if isinstance(kernel, Mapping) else Path(kernel).stem
    name = re.sub("[^A-Za-z0-9]+", "_", stem).strip("_")
    return (name if name[:1].isalpha() else f"calls_{name}".rstrip("_"))[:40]


def _planned(name: str, outline: Outline, asked: Sequence[Asked]) -> Kernel:
    best = _best_plans(outline, asked)
    origins = {plan: own.origin for plan, own in zip(best, asked, strict=True)}
    alone = {plan: variant_of(plan, origin) for plan, origin in origins.items()}
    with doing("sharing out the chip"):
        options = partial(list_kin, outline, asked, best)
        variants, shares = choose_variants(outline, tuple(map(alone.__getitem__, best)), options)
    if isinstance(shares, Shortage):
        raise _refusal(outline, shares)
    compiled = Compiled(name, outline, variants, shares, _modules(variants, shares))
    if shortage := _late_shortage(compiled):
        raise _refusal(outline, shortage)
    return Kernel(compiled, tuple(best))


def _best_plans(outline: Outline, asked: Sequence[Asked]) -> list[Plan]:
    """Plan each call as if it had the chip to itself. Calls that are just alike share a plan."""
    plans = list[Plan]()
    for name, own in zip(outline.names, asked, strict=True):
        if (first := next(n for n, each in enumerate(asked) if each.is_like(own))) < len(plans):
            plans.append(plans[first])
            continue
        with in_call(name), doing(name):
            plans.append(find_plan(own.collective, own.grid, own.length, own.options))
            if reason := plans[-1].not_emitted:
                raise NotApplicableError(f"it cannot be emitted: {reason}.")
    return plans


@doing("writing CSL")
def _modules(variants: Sequence[Variant], shares: Shares) -> list[Module]:
    """Prove each call's plan, and write its code on the kernel's colours."""
    proofs = {variant: check(plan_of(variant)) for variant in dict.fromkeys(variants)}
    return [
        module_of_plan(proof.plan, [each.recolored(colors) for each in proof._programs], True)
        for proof, colors in zip(map(proofs.__getitem__, variants), shares.colors, strict=True)
    ]


def _late_shortage(compiled: Compiled) -> Shortage | None:
    """What can run out only once the code is written: room for it, and a task for work at load."""
    if compiled.placed_calls and compiled.shares.spare_task_id is None:
        taken = len(compiled.task_ids)
        return Shortage("task id", taken + 1, taken, dict.fromkeys(compiled.placed_calls, 1))
    code = [module.cast.most_bytes for module in compiled.modules]
    return memory_shortage(compiled.outline, compiled.variants, code)


def _refusal(outline: Outline, shortage: Shortage) -> NotApplicableError:
    what, names = shortage.what, outline.names
    wants = ", ".join(f"{names[call]} ({number(count)})" for call, count in shortage.calls.items())
    where = "" if shortage.pe is None else f" at PE {outline.grid.point(shortage.pe)}"
    cure = "Reserve fewer, or " + "let fewer calls run at once, or " * bool(outline.at_once.any())
    cure += "leave a call out"
    if what == "byte":
        where, cure = " of a PE's memory", "Use shorter vectors, or fewer calls"
    return NotApplicableError(
        f"the calls do not fit {outline.machine.name}: on the leanest plans that were found "
        f"they need {quantity(shortage.needed, what)}{where}, and {number(shortage.free)} "
        f"{'is' if shortage.free == 1 else 'are'} free. The calls that want them are {wants}. "
        f"{cure}."
    )
