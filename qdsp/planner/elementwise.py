"""Chooses the kernel that applies a stage to an array. All give the same bits."""

from typing import Any

import numpy as np

from qdsp.arith.requantize_fixed import RoundAndNarrow
from qdsp.arith.requantize_float import FloatRoundAndNarrow
from qdsp.arith.stage import Pipeline
from qdsp.arith.steps import CountNaN
from qdsp.kernels.elementwise import BYTES_AT_ONCE, map_unary, map_unary_long, requantize_to_8bit
from qdsp.native.arguments import Buffer, Operand
from qdsp.native.builder import Builder

# Fewer values than this would not repay compiling a second kernel.
MANY = 1024
# From this many on, an array lies outside a core's own cache.
LONG = 1 << 18
# A result of this size would not stay even in the shared cache, so its stores bypass it.
NONTEMPORAL_BYTES = 12 << 20


def map_stage(plan: Builder, x: Operand, pipeline: Pipeline, out: Operand) -> None:
    stage, channels = pipeline
    nontemporal, done = out.nbytes >= NONTEMPORAL_BYTES, 0
    if isinstance(x, Buffer) and isinstance(out, Buffer):
        if out.size >= MANY and stage and ends_in_bytes(stage[-1], out.dtype):
            done = out.size - out.size % BYTES_AT_ONCE
            # A NaN survives the steps between its count and the end, so the kernel counts last.
            nans = (
                next((s.counter for s in stage if isinstance(s, CountNaN)), None) or plan.counter()
            )
            halves = Pipeline(tuple(s for s in stage[:-1] if not isinstance(s, CountNaN)), channels)
            plan.call(
                requantize_to_8bit, x, halves, *stage[-1], nans, nontemporal, out.ravel()[:done]
            )
        elif out.size >= LONG and channels == 1 and x.slot != out.slot:
            done = out.size
            plan.call(map_unary_long, x, stage, nontemporal, out)
    if done < out.size:
        plan.call(map_unary, x, pipeline, done, out)


def ends_in_bytes(step: Any, dtype: np.dtype[Any]) -> bool:
    if not (isinstance(step, RoundAndNarrow | FloatRoundAndNarrow) and dtype.itemsize == 1):
        return False
    limits = np.iinfo(dtype)
    return limits.min <= step.low + step.zero_point <= step.high + step.zero_point <= limits.max
