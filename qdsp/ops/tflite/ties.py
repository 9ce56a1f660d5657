"""Requantizing in which the tie rule depends on a value's position: `Rules.ties_down`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from qdsp.arith.stage import PerChannel
from qdsp.arith.steps import Clamp, Offset, Times
from qdsp.native.arguments import Buffer
from qdsp.planner.accumulate import accumulate
from qdsp.planner.convolution import Convolution
from qdsp.planner.multipliers import derive
from qdsp.planner.plan import Plan
from qdsp.registry import Rescale, Rules, Scale
from qdsp.tensor import Array


def mirrored_signs(rules: Rules, part: str) -> Array | None:
    """-1 at each position of a run that sends ties down, and 1 elsewhere. None if none does."""
    is_gemmlowp = (rules.rounding, *rules.rounding_modes) == ("double", "up", "away")
    if rules.custom or not (is_gemmlowp and rules.multiplier.startswith("q31")):
        return None
    runs = (ties for ties in rules.ties_down if ties.part == part)
    return next((np.where(np.arange(run) < leading, -1, 1) for _, run, leading in runs), None)


def mirrored(
    plan: Plan, signs: Array, to: Rescale, out: Buffer, rescale: Callable[[Rescale, Buffer], None]
) -> None:
    """As `rescale(to, out)`. Negating the multiplier and then the result turns ties up to down."""
    multiplier = derive(to.scale, plan.rules)
    scale = Scale.from_fixed(signs * multiplier.mantissa, multiplier.shift)
    with plan.inner(), plan.scope():
        unclamped = plan.scratch(out.shape, np.int32)
        rescale(Rescale(scale, 0, -(2**30), 2**30), unclamped)
        restore = Times(PerChannel(signs, np.int32)), Offset(PerChannel(to.zero_point, np.int32))
        plan.map(unclamped, (*restore, Clamp(to.low, to.high)), out)


def inner_product(plan: Plan, part: str, conv: Convolution, to: Rescale, out: Buffer) -> None:
    """`accumulate` for one of the matrix products inside a recurrent layer."""
    rules = plan.rules.for_wide_sums() if conv.wide else plan.rules
    if rules.inner_shift == "saturate" and rules.left_shift != "unbounded":
        rules = replace(rules, left_shift="saturate")

    def rescale(to: Rescale, out: Buffer) -> None:
        accumulate(plan, conv, to, out, rules=rules)

    if (signs := mirrored_signs(rules, part)) is None:
        rescale(to, out)
    else:
        mirrored(plan, signs, to, out, rescale)
