"""Softmax in floating point."""

import numpy as np

from qdsp.arith.stage import Stage
from qdsp.kernels.normalization import softmax
from qdsp.native.arguments import Buffer, Operand
from qdsp.planner.plan import Plan


def float_softmax(
    plan: Plan,
    x: Operand,
    before: Stage,
    out: Buffer,
    *,
    by_reciprocal: bool = False,
    position: Operand | None = None,
) -> None:
    """out = softmax(before(x)) along the last axis. `position` makes it causal."""
    plan.map(x, before, out)
    first = np.zeros(1, np.int64) if position is None else position
    length = x.shape[-1] if x.shape else 1
    plan.call(softmax, out, length, first, position is not None, by_reciprocal)
