"""Replaces the sum of two 8-bit tensors by one multiply each and a shift, where that is exact.

The operator's own arithmetic rounds several times. There are only 65,536 pairs of inputs, so it is
run on all of them while planning, and a shortcut is taken only if it gives the same for every one.
"""

import itertools
import math
from typing import Any

import numpy as np

from qdsp.arith.fused import WeightedSum
from qdsp.arith.stage import Stage
from qdsp.arith.steps import INT32_MAX, Add
from qdsp.native.arguments import Buffer, Operand
from qdsp.planner.plan import Plan
from qdsp.tensor import Array

# Fewer values than this would not repay the search.
_LEAST_VALUES = 128
# How far each factor is moved from its slope, the likeliest first.
_NUDGES = sorted(itertools.product(range(-2, 3), repeat=2), key=lambda pair: math.hypot(*pair))


def weighted_sum(
    plan: Plan,
    left: tuple[Operand, Stage],
    right: tuple[Operand, Stage],
    join: Any,
    stage: Stage,
    out: Buffer,
    slopes: tuple[float, float],
) -> WeightedSum | None:
    """A step that gives what `plan.combine` would, if one is found.

    `slopes` say about how far the result moves when either operand grows by 1.
    """
    steps = (*left[1], *right[1], *stage)
    counts = any(isinstance(field, Buffer) for step in steps for field in step)
    types = [operand.dtype for operand in (left[0], right[0], out)]
    if counts or out.size < _LEAST_VALUES or any(dtype.itemsize > 1 for dtype in types):
        return None
    a, b = (np.arange(256).astype(dtype) for dtype in types[:2])
    table = np.empty((256, 256), out.dtype)
    sides = [(np.repeat(a, 256), left[1]), (np.tile(b, 256), right[1])]
    # In one order, all additions share one compiled kernel.
    sides.sort(key=lambda side: isinstance(join, Add) and len(side[1]))
    plan.combine(sides[0], sides[1], join, stage, table)
    return _fit(a.astype(np.int64)[:, None], b.astype(np.int64), table.astype(np.int64), slopes)


def _fit(a: Array, b: Array, table: Array, slopes: tuple[float, float]) -> WeightedSum | None:
    low, high = int(table.min()), int(table.max())
    # The largest shift at which no total leaves 32 bits. Some total lies among the results.
    reach = 255 * (abs(slopes[0]) + abs(slopes[1])) + max(-low, high) + 2
    shift = int(np.log2(INT32_MAX / min(reach, INT32_MAX)))
    if low == high or shift < 16:
        return None
    floors, above_low, below_high = table << shift, table > low, table < high
    for nudges in _NUDGES:
        first, second = (round(s * 2**shift) + n for s, n in zip(slopes, nudges, strict=True))
        # The offset must lift each total to its result's floor, and not to the next one's.
        gaps = floors - a * first - b * second
        offset = int(gaps[above_low].max())
        if offset < gaps[below_high].min() + (1 << shift):
            return WeightedSum(first, second, offset, shift, low, high)
    return None
