"""Plans a stage over an array that is too long for a core's own cache."""

import numpy as np

from qdsp.arith.floating import RoundHalvesToBytes
from qdsp.arith.stage import Pipeline
from qdsp.arith.steps import CountNaN
from qdsp.kernels.elementwise import BYTES_AT_ONCE, round_to_bytes, transform, transform_long
from qdsp.native.arguments import Buffer, Operand
from qdsp.native.builder import Builder

LONG = 1 << 18
# A result of this size would not stay even in the shared cache.
PAST_CACHE_BYTES = 12 << 20


def is_long(x: Operand, pipeline: Pipeline, out: Operand) -> bool:
    apart = isinstance(x, Buffer) and isinstance(out, Buffer) and x.slot != out.slot
    return apart and pipeline.channels == 1 and out.size >= LONG


def map_long(plan: Builder, x: Operand, pipeline: Pipeline, out: Operand) -> None:
    stage, past_cache = pipeline.stage, out.nbytes >= PAST_CACHE_BYTES
    if not (stage and _rounds_to_all_bytes(stage[-1], out.dtype)):
        plan.call(transform_long, x, stage, past_cache, out)
        return
    # A NaN survives the steps between the count and the rounding, so the kernel can count last.
    counts = [step.tally for step in stage if isinstance(step, CountNaN)] or [plan.tally()]
    steps = tuple(step for step in stage[:-1] if not isinstance(step, CountNaN))
    x, out, bulk = x.ravel(), out.ravel(), out.size - out.size % BYTES_AT_ONCE
    plan.call(round_to_bytes, x, steps, stage[-1].zero_point, counts[0], past_cache, out[:bulk])
    plan.call(transform, x[bulk:], pipeline, out[bulk:])


def _rounds_to_all_bytes(step: object, dtype: np.dtype) -> bool:
    if not (isinstance(step, RoundHalvesToBytes) and dtype.itemsize == 1):
        return False
    limits = np.iinfo(dtype)
    return (step.low + step.zero_point, step.high + step.zero_point) == (limits.min, limits.max)
