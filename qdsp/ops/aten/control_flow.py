"""torch.cond. A file has jumps in its place, which the reader turns back into one layer."""

from functools import partial
from typing import Any

import numpy as np

from qdsp.arith.float_math import Least
from qdsp.native.arguments import Buffer
from qdsp.ops.checks import check_type
from qdsp.ops.definition import Computation, Data, operator
from qdsp.planner.control_flow import Nested, branch
from qdsp.planner.expressions import folded
from qdsp.planner.plan import Plan


@operator("higher_order::cond")
def _cond(
    condition: Data,
    *operands: Data,
    subprograms: Any,
    outputs: Any,
    result_is_misplaced: bool = False,
) -> Computation:
    """The first branch runs if every item of `condition` is true, and otherwise the second.

    The reader sets `result_is_misplaced` where a real runtime would read the result from the wrong
    memory. It changes nothing here, and lets a target warn.
    """
    check_type("condition", condition, "bool")

    def emit(plan: Plan, *outs: Buffer) -> None:
        flags = plan[condition].reshape((condition.size, 1))
        inputs = [plan[tensor] for tensor in operands]
        sides = (partial(nested.run, plan, side, inputs, outs) for side in subprograms)
        branch(plan, folded(plan, flags, Least(), 1, np.uint8), *sides)

    nested = Nested(outputs, emit, *subprograms)
    return nested
