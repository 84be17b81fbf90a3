"""`kernel`: plan all the calls of a kernel together."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from waferfold.api.check import check
from waferfold.api.emit import module_of_plan
from waferfold.api.kernel.files import Asked, KernelLike, read_kernel
from waferfold.api.kernel.kin import plan_of
from waferfold.api.kernel.planning import plan_calls, refusal
from waferfold.api.kernel.result import Kernel
from waferfold.api.kernel.simulation import simulate_kernel
from waferfold.autogen.csl.kernel_module import Compiled
from waferfold.autogen.csl.module import Module
from waferfold.autogen.csl.placement import check_place
from waferfold.autogen.kernel.calls import Outline, Variant
from waferfold.autogen.kernel.sharing import Shares, Shortage, memory_shortage
from waferfold.perfmodel.machine.files import MachineLike
from waferfold.support.activity import doing
from waferfold.support.files import PathLike
from waferfold.support.outputs import check_folder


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
    best, variants, shares = plan_calls(outline, asked)
    compiled = Compiled(name, outline, variants, shares, _modules(variants, shares))
    if shortage := _late_shortage(compiled):
        raise refusal(outline, shortage)
    return Kernel(compiled, tuple(best), tuple(asked))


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
