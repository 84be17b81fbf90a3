"""Planning each of a plan's rivals by name."""

from waferfold.autogen.algorithms.table import ALGORITHMS, is_costed_only

RUNNABLE = [name for name in ALGORITHMS if not is_costed_only(name)]


def runnable(plan):
    return [rival for rival in plan.alternatives if not rival.costed_only]


def asking_for(rival):
    """The options of `plan`. A pattern that is only named would keep the paper's corner."""
    is_moved = rival.root is not None and ALGORITHMS[rival.algorithm].best_root is not None
    return {"algorithm": rival.algorithm} | ({"root": rival.root} if is_moved else {})
