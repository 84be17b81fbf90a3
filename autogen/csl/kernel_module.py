"""A kernel as the code of its calls: its functions, and what it takes of the chip."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from waferfold.autogen.csl.module import Module
from waferfold.autogen.csl.placement import DSR_IDS, TASK_IDS
from waferfold.autogen.ir.threads import code_beyond_reserve
from waferfold.autogen.kernel.calls import Outline, Variant
from waferfold.autogen.kernel.sharing import Shares
from waferfold.autogen.spec.budget import Budget

# CSL's own words, and the names that the module's file has beside its calls' functions.
_TAKEN = re.compile(
    r"align|and|anyopaque|anytype|bool|break|color|comptime\w*|const|continue|direction|else|enum"
    r"|export|extern|false|fn|for|if|inline|layout|link(section|name)|noinline|or|packed|param"
    r"|return|struct|switch|task|true|type|union|var|void|while|[a-z]{1,2}(8|16|32|64)|\w+_dsd"
    r"|\w+_id|dsr_\w+|\w+_queue|[A-Z][A-Z0-9_]+|wf_\w+"
    r"|params|callback|buffer|input|output|index|length|op"
    r"|root(_[xy])?|async|await|asm|catch|defer|error|null|opaque|orelse|pub|resume|suspend|test"
    r"|try|undefined|unreachable|volatile"
)


@dataclass(frozen=True, eq=False)
class Compiled:
    """A kernel with all its choices made, and the code of each call."""

    name: str
    outline: Outline
    variants: Sequence[Variant]
    shares: Shares
    modules: Sequence[Module]

    @cached_property
    def functions(self) -> list[str]:
        """The name of each call's function. One that CSL or the module uses begins with `call_`."""
        found, taken = [], set[str]()
        for name, module in zip(self.outline.names, self.modules, strict=True):
            name = name.replace("-", "_")
            name = f"call_{name}" if _TAKEN.fullmatch(name) else name
            while taken & set(own := offered(name, module)):
                name += "_"
            found.append(name)
            taken |= set(own)
        return found

    @property
    def placed_calls(self) -> list[int]:
        """The calls that work out their slices when the program loads."""
        return [call for call, module in enumerate(self.modules) if module.is_placed]

    @property
    def task_ids(self) -> list[int]:
        spare = [self.shares.spare_task_id] if self.placed_calls else []
        own = [task for strand in self.shares.strands for task in strand.task_ids]
        return sorted(task for task in (*own, *spare, self.shares.skip_task_id) if task is not None)

    @cached_property
    def resources(self) -> dict[str, Any]:
        """What the module takes, and under `left` all the rest, with what the user reserved."""
        shares, machine = self.shares, self.outline.machine
        dsrs = [dsr for strand in shares.strands for dsr in strand.dsr_ids]
        code = sum(module.cast.most_bytes for module in self.modules)
        ids = {
            "colors": shares.color_ids,
            "queues": shares.queue_ids(),
            "input_queues": shares.queue_ids(0),
            "output_queues": shares.queue_ids(1),
            "task_ids": self.task_ids,
            "dsr_ids": sorted(dsrs + [each for each in [shares.fifo_dsr_id] if each]),
        }
        whole = Budget.whole(machine)
        offers = whole.colors, whole.queues, whole.queues, whole.output_queues(machine)
        # An id that is taken either way is not free, since it also names a microthread. On WSE-2,
        # colours and tasks are numbered together.
        taken = ids | dict.fromkeys(("input_queues", "output_queues"), ids["queues"])
        if machine.architecture != "wse3":
            taken |= dict.fromkeys(("colors", "task_ids"), ids["colors"] + ids["task_ids"])
        left: dict[str, Any] = {
            key: [each for each in offer if each not in taken[key]]
            for key, offer in zip(ids, (*offers, TASK_IDS, DSR_IDS), strict=True)
        }
        own = sum(variant.own_bytes for variant in self.variants)
        left["filters"] = machine.filters - shares.filters
        left["memory_bytes"] = machine.unreserved_bytes - own - code_beyond_reserve(code)
        sizes = {"filters": shares.filters, "memory_bytes": own + code, "code_bytes": code}
        return ids | sizes | {"left": left}


def offered(function: str, module: Module) -> dict[str, str]:
    """Return the module's functions for one call, each with its name in the call's own file."""
    starters = {function + own.removeprefix("run"): own for own in module.starters}
    return starters | {f"{function}_{own}": own for own, _ in module.queries}
