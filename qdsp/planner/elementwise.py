"""Chooses the kernel that applies a stage to an array. All give the same bits."""

from typing import Any

import numpy as np

from qdsp.arith.requantize_fixed import RoundAndNarrow
from qdsp.arith.requantize_float import FloatRoundAndNarrow
from qdsp.arith.stage import Pipeline, Stage
from qdsp.arith.steps import CountNaN
from qdsp.kernels.elementwise import (
    BYTES_AT_ONCE,
    look_up_bytes,
    map_unary,
    map_unary_long,
    requantize_to_8bit,
)
from qdsp.native.arguments import COUNTERS, Buffer, Operand, aligned_empty
from qdsp.native.builder import Builder, run_now
from qdsp.simd.isa import HAS_BYTE_LOOKUP
from qdsp.simd.lines import LINE
from qdsp.simd.narrow import Narrowing

# Fewer values than this would not repay compiling a second kernel.
MANY = 1024
# From this many on, an array lies outside a core's own cache.
LONG = 1 << 18
# A result of this size would not stay even in the shared cache, so its stores bypass it.
NONTEMPORAL_BYTES = 12 << 20


def map_by_table(plan: Builder, x: Operand, pipeline: Pipeline, out: Operand) -> bool:
    """Plan a stage from bytes to bytes as a lookup, if that is faster. Returns whether it did."""
    stage, channels = pipeline
    from_bytes = x.dtype.kind in "iu" and x.dtype.itemsize == out.dtype.itemsize == channels == 1
    if not (HAS_BYTE_LOOKUP and from_bytes and stage and LINE <= out.size < NONTEMPORAL_BYTES):
        return False
    buffers = [field for step in stage for field in step if isinstance(field, Buffer)]
    if not isinstance(out, Buffer) or any(buffer.slot != COUNTERS for buffer in buffers):
        return False
    # The table may stand for a stage that counts events only if no input gives one.
    counted, table = np.zeros(2, np.int64), aligned_empty((256,), out.dtype)
    steps = (type(step)(*(counted if isinstance(f, Buffer) else f for f in step)) for step in stage)
    run_now(map_unary, np.arange(256).astype(x.dtype), Pipeline(tuple(steps), 1), 0, table)
    if counted.any():
        return False
    plan.call(look_up_bytes, *(array.view(np.uint8) for array in (x.ravel(), table, out)))
    return True


def map_stage(plan: Builder, x: Operand, pipeline: Pipeline, out: Operand) -> None:
    stage, channels = pipeline
    nontemporal, done = out.nbytes >= NONTEMPORAL_BYTES, 0
    if isinstance(x, Buffer) and isinstance(out, Buffer):
        if out.size >= MANY and (narrowing := narrowing_of(stage, out.dtype)):
            done = out.size - out.size % BYTES_AT_ONCE
            # A NaN survives the steps between its count and the end, so the kernel counts last.
            nans = (
                next((s.counter for s in stage if isinstance(s, CountNaN)), None) or plan.counter()
            )
            halves = Pipeline(tuple(s for s in stage[:-1] if not isinstance(s, CountNaN)), channels)
            plan.call(
                requantize_to_8bit,
                x,
                halves,
                narrowing,
                nans,
                nontemporal,
                out.view(np.uint8)[:done],
            )
        elif out.size >= LONG and channels == 1 and x.slot != out.slot:
            done = out.size
            plan.call(map_unary_long, x, stage, nontemporal, out)
    if done < out.size:
        plan.call(map_unary, x, pipeline, done, out)


def narrowing_of(stage: Stage, dtype: np.dtype[Any]) -> Narrowing | None:
    """The stage's last step, if a kernel can do it while it packs results into bytes."""
    last = stage[-1] if stage else None
    if not (isinstance(last, RoundAndNarrow | FloatRoundAndNarrow) and dtype.itemsize == 1):
        return None
    offset = 128 if dtype == np.uint8 else 0
    zero_point = last.zero_point - offset
    low, high = last.low + zero_point, last.high + zero_point
    return Narrowing(low, high, zero_point, offset) if -128 <= low <= high <= 127 else None
