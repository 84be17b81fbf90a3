"""An allreduce on every machine, against its size."""

from waferfold.api.compare.run import compare
from waferfold.paper_figures.drawn import Drawn


def draw() -> Drawn:
    result = compare("allreduce", bytes="4..1GiB")
    return Drawn(result.plot(), [row.to_dict() | {"basis": "modelled"} for row in result.rows])
