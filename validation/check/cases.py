"""The check of a program whose root is named by each call: it is proved root by root."""

from itertools import product

from waferfold.autogen.ir.cases import at_root, task_of
from waferfold.autogen.ir.program import Program
from waferfold.autogen.spec.request import Request
from waferfold.perfmodel.machine.wafer import Wafer
from waferfold.support.errors import located
from waferfold.validation.check.limits import check_limits
from waferfold.validation.check.routes import check_delivery
from waferfold.validation.check.task import check_task


def check_cases(program: Program, request: Request, machine: Wafer) -> None:
    """Raise CheckError unless the program is right for each root.

    A line is proved for all its roots. A rectangle's PEs ask only on which side the root lies, so
    it is proved for roots at, beside and between its edges.
    """
    grid = program.grid
    check_limits(program, machine)
    places = (
        range(pes) if grid.is_line else sorted({0, 1, pes // 2, pes - 2, pes - 1})
        for pes in (grid.width, grid.height)
    )
    for x, y in product(*places):
        with located(f"with the root at ({x}, {y})"):
            task = task_of(own := at_root(program, (x, y)))
            check_task(task, request.scope_contract((x, y)))
            check_delivery(own, task)
