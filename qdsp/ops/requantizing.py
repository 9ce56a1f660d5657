"""From one integer scale to another, as nnlib and TFLite's QUANTIZE both do it."""

import numpy as np

from qdsp.arith.stage import PerChannel
from qdsp.arith.steps import AddBias, Cast, Center, Clamp
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops.plan import Plan
from qdsp.ops.scaling import rescale, rescale_stage
from qdsp.registry import Rescale


def requantize(plan: Plan, x: Operand, zero_point: int, to: Rescale, out: Buffer) -> None:
    """out = to(x - zero_point)."""
    center = Center(zero_point)
    wraps = "wrapping_zero_bias" in plan.rules.quirks
    # A probe sees the plain arithmetic, which holds for every value that does not wrap.
    if plan.probing or not wraps:
        rescale(plan, x, to, out, before=(center,), dtype=np.int32)
    if not wraps:
        return
    scaled = rescale_stage(plan, Rescale.to(np.int32, to.scale), np.int32)
    tally = plan.counter("domain", "value(s) wrapped at 32 bits as out_zero_bias was added")
    add = AddBias(PerChannel(to.zero_point, np.int64), False, tally)
    wrapped = (Cast(np.int64(0)), add, Cast(np.int32(0)), Clamp(to.low, to.high))
    plan.map(x, (center, *scaled, *wrapped), out)
