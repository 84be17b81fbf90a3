"""`waferfold check`."""

import waferfold
from waferfold.cli import options


def check(
    plan: options.SavedPlan,
    machine: options.OtherMachine = None,
    set: options.Set = None,
    format: options.Format = "text",
) -> None:
    """Check a saved plan without moving data."""
    loaded = waferfold.load_plan(plan)
    on = options.changed(machine or loaded.machine, set) if set else machine
    options.show(waferfold.check(loaded, machine=on), format)
