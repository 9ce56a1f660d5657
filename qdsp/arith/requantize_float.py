"""Requantizing in floating point, as ExecuTorch's kernels do it."""

from typing import Any, NamedTuple

import numpy as np

from qdsp.arith.stage import Position, per_channel, step
from qdsp.arith.steps import clamp, saturate_to_int16
from qdsp.simd.vector import Vec, cast, copysign, fma, reinterpret

# Adding 0.5 itself would round 0.49999997 up to 1.
_JUST_UNDER_HALF = float(np.nextafter(np.float32(0.5), np.float32(0)))
# Adding this rounds a small float32 to even, and leaves the integer in the low bits.
_ROUNDER = 1.5 * 2**23


@step
class Dequantize(NamedTuple):
    """(x - zero_point) * scale. Each operation is done in the NumPy type of its field."""

    zero_point: Any
    scale: Any

    def apply(self, x: Vec, _at: Position) -> Vec:
        return cast(cast(x, self.zero_point) - self.zero_point, self.scale) * self.scale


@step
class Gain(NamedTuple):
    """float32(x) * gain, which is PerChannel."""

    gain: Any

    def apply(self, x: Vec, at: Position) -> Vec:
        return cast(x, np.float32) * per_channel(self.gain, at)


@step
class Divide(NamedTuple):
    """float32(x) / divisor, which is PerChannel."""

    divisor: Any

    def apply(self, x: Vec, at: Position) -> Vec:
        return cast(x, np.float32) / per_channel(self.divisor, at)


@step
class FusedGain(NamedTuple):
    """float32(x) * gain + addend with one rounding. `gain` is PerChannel."""

    gain: Any
    addend: float

    def apply(self, x: Vec, at: Position) -> Vec:
        return fma(cast(x, np.float32), per_channel(self.gain, at), self.addend)


# These are for float32 lanes and results of up to 16 bits. `low` and `high` apply before the
# zero point is added. They are integers, so clamping may come before rounding.


@step
class RoundAway(NamedTuple):
    """Round to nearest, ties away from zero."""

    low: int
    high: int
    zero_point: int

    def apply(self, x: Vec, _at: Position) -> Vec:
        limited = clamp(x, self.low, self.high)
        return cast(limited + copysign(_JUST_UNDER_HALF, limited), np.int32) + self.zero_point


@step
class FloatRoundAndNarrow(NamedTuple):
    """A faster RoundAway for 8-bit results. x comes doubled, so truncating keeps the round bit."""

    low: int
    high: int
    zero_point: int

    def apply(self, x: Vec, _at: Position) -> Vec:
        halves = saturate_to_int16(cast(clamp(x, 2 * self.low, 2 * self.high), np.int32))
        return cast((halves + (halves >> 15) + (2 * self.zero_point + 1)) >> 1, np.int32)


@step
class RoundToEven(NamedTuple):
    low: int
    high: int
    zero_point: int

    def apply(self, x: Vec, _at: Position) -> Vec:
        bits = reinterpret(clamp(x, self.low, self.high) + _ROUNDER, np.int32)
        return bits - (reinterpret(cast(_ROUNDER, x), np.int32) - self.zero_point)
