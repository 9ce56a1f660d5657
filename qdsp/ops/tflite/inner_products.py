"""The matrix products inside SVDF and LSTM, which a target may round in a way of their own."""

from dataclasses import replace

import numpy as np

from qdsp.arith.stage import PerChannel
from qdsp.arith.steps import Clamp, Offset, Times
from qdsp.native.arguments import Buffer
from qdsp.planner.accumulate import accumulate
from qdsp.planner.convolution import Convolution
from qdsp.planner.multipliers import derive
from qdsp.planner.plan import Plan
from qdsp.registry import Rescale, Scale


def inner_product(plan: Plan, name: str, conv: Convolution, to: Rescale, out: Buffer) -> None:
    """As `accumulate`. `name` is the one by which `Rules.ties_down` knows this product."""
    rules = plan.rules.for_wide_sums() if conv.wide else plan.rules
    if rules.inner_shift == "saturate" and rules.left_shift != "unbounded":
        rules = replace(rules, left_shift="saturate")
    leading = sum(ties.leading for ties in rules.ties_down if ties.product == name)
    is_gemmlowp = (rules.rounding, *rules.rounding_modes) == ("double", "up", "away")
    if rules.custom or not (leading and is_gemmlowp and rules.multiplier.startswith("q31")):
        accumulate(plan, conv, to, out, rules=rules)
        return
    # Negating a row's multiplier and then its result turns ties up into ties down.
    signs, multiplier = np.where(np.arange(conv.outputs) < leading, -1, 1), derive(to.scale, rules)
    mirrored = Scale.from_fixed(signs * multiplier.mantissa, multiplier.shift)
    unclamped = plan.scratch(out.shape, np.int32)
    accumulate(plan, conv, Rescale(mirrored, 0, -(2**30), 2**30), unclamped, rules=rules)
    restore = Times(PerChannel(signs, np.int32)), Offset(PerChannel(to.zero_point, np.int32))
    plan.map(unclamped, (*restore, Clamp(to.low, to.high)), out)
