"""Replaces a convolution's output stage by faster steps with the same bits, for 8-bit results.

Each fixed-point stage comes to this, where `nudge` takes the sign of x:

    halves = (x * multiplier + nudge) >> shift, and then RoundAndNarrow

The nudge is 2^30 for double rounding, and 0 where there is only one rounding.
"""

from typing import Any

import numpy as np

from qdsp.arith.fused import LOW_BITS, ScaleInFloats, ScaleTiesUp
from qdsp.arith.requantize_fixed import (
    TIES_UP,
    DoubleRounding,
    RoundAndNarrow,
    ScaleKeepingRoundBit,
    SingleRounding,
)
from qdsp.arith.stage import PerChannel, Stage
from qdsp.planner.convolution import Convolution
from qdsp.simd.isa import ISA
from qdsp.tensor import Array

# ScaleInFloats is exact for sums up to this size.
_EXACT_SUMS = 2 ** (30 - LOW_BITS)
# A result of this size is clamped, whatever the zero point.
_SATURATED = 512
# This is more than float32 arithmetic can be off by, in a result that is not clamped.
_FLOAT_ERROR = 2.0**-10


def faster_stage(stage: Stage, conv: Convolution) -> Stage:
    """The same stage if there is no faster one."""
    last: Any
    nudge: Any
    match stage:
        case (ScaleKeepingRoundBit(multiplier, count, nudge), RoundAndNarrow() as last):
            shift = count.values + 31
        case (DoubleRounding(multiplier, count, _, nudge) as last,):
            shift = count.values + 30
        case (SingleRounding(multiplier, count) as last,):
            shift, nudge = count.values - 1, 0
        case _:
            return stage
    low, high, zero_point = last.low, last.high, last.zero_point
    fits_8_bits = max(abs(low + zero_point), abs(high + zero_point), abs(zero_point)) < 256
    if nudge not in (0, TIES_UP) or not fits_8_bits or multiplier.values.min() < 0:
        return stage
    # With no right shift, double rounding rounds once.
    nudge = np.where(shift > 30, nudge, 0)
    factor, shift, nudge = np.broadcast_arrays(multiplier.values.astype(np.int64), shift, nudge)
    unit, finish = np.ldexp(1.0, -shift.astype(np.int32)), RoundAndNarrow(low, high, zero_point)
    if ISA.is_avx512 and shift.min() >= 30 and _suits_floats(factor * unit, nudge * unit, conv):
        parts = (factor >> LOW_BITS << LOW_BITS, factor % 2**LOW_BITS, nudge)
        return ScaleInFloats(*(PerChannel(part * unit, np.float32) for part in parts)), finish
    if shift.min() >= 32 and np.ptp(nudge) == 0 and (low >= 0 or not nudge.any()):
        fields = (PerChannel(factor, np.int32), PerChannel(shift - 32, np.int32))
        return ScaleTiesUp(*fields, int(nudge[0])), finish
    return stage


def _suits_floats(gain: Array, nudge: Array, conv: Convolution) -> bool:
    """Whether sums that are too large for float32 to hold can do no harm, in any channel."""
    saturates = gain * _EXACT_SUMS >= 2 * _SATURATED
    if saturates.all() and gain.max() <= 0.5:
        return True
    low, high = (end + conv.biases for end in conv.dot_range())
    largest = np.maximum(-low, high)
    # A pruned channel has a huge bias and a tiny scale, and one result whatever the input.
    first, last = (
        (end * gain + np.copysign(nudge, end) + 1 + margin) // 2
        for end, margin in ((low, -_FLOAT_ERROR), (high, _FLOAT_ERROR))
    )
    harmless = saturates | (largest <= _EXACT_SUMS) | (first == last)
    return bool(harmless.all() and (largest * gain).max() <= 2**30)
