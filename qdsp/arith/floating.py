"""Rescaling in floating point, as ExecuTorch's kernels do it, and 16-bit float formats."""

from typing import Any, NamedTuple

import numpy as np

from qdsp.arith.stage import Position, per_channel, step
from qdsp.arith.steps import clamp, saturate_to_int16
from qdsp.arith.vector import Vec, cast, copysign, fma, reinterpret, where

# Adding 0.5 itself would round 0.49999997 up to 1.
_JUST_UNDER_HALF = float(np.nextafter(np.float32(0.5), np.float32(0)))
# Adding this rounds a small float32 to even, and leaves the integer in the low bits.
_ROUNDER = 1.5 * 2**23


@step
class Dequantize(NamedTuple):
    """(x - zero_point) * scale. The NumPy types of the two fields are those of the two steps."""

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
    low: int
    high: int
    zero_point: int

    def apply(self, x: Vec, _at: Position) -> Vec:
        limited = clamp(x, self.low, self.high)
        return cast(limited + copysign(_JUST_UNDER_HALF, limited), np.int32) + self.zero_point


@step
class FloatHalvesToBytes(NamedTuple):
    """RoundAway of x / 2 for 8-bit results, finished on whole halves in 16-bit lanes."""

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


# Numba has no 16-bit floats, so these work on their bits.


@step
class NarrowToOdd(NamedTuple):
    """float64 to float32 such that a later rounding to 16 bits acts as the only one."""

    def apply(self, x: Vec, _at: Position) -> Vec:
        nearest = cast(x, np.float32)
        back, bits = cast(nearest, np.float64), reinterpret(nearest, np.int32)
        toward_zero = where(copysign(back, 1.0) > copysign(x, 1.0), bits - 1, bits)
        return reinterpret(where(back == x, bits, toward_zero | 1), np.float32)


@step
class FromBFloat16(NamedTuple):
    def apply(self, bits: Vec, _at: Position) -> Vec:
        return reinterpret(cast(bits, np.int32) << 16, np.float32)


@step
class ToBFloat16(NamedTuple):
    """Ties to even."""

    def apply(self, x: Vec, _at: Position) -> Vec:
        bits = reinterpret(x, np.uint32)
        return where(x != x, 0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)


@step
class FromFloat16(NamedTuple):
    def apply(self, half: Vec, _at: Position) -> Vec:
        bits = cast(half, np.int32)
        moved = (bits & 0x7FFF) << 13
        # The multiply corrects the exponent's bias, and normalises a subnormal.
        finite = reinterpret(reinterpret(moved, np.float32) * 2.0**112, np.int32)
        magnitude = where((bits & 0x7C00) == 0x7C00, moved | 0x7F800000, finite)
        return reinterpret(magnitude | ((bits & 0x8000) << 16), np.float32)


@step
class ToFloat16(NamedTuple):
    """Ties to even. Keeps subnormals, and overflows to infinity."""

    def apply(self, x: Vec, _at: Position) -> Vec:
        bits = reinterpret(x, np.int32)
        size = bits & 0x7FFFFFFF
        normal = (size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13
        # Next to 0.5, float32's last place is float16's smallest step.
        subnormal = reinterpret(reinterpret(size, np.float32) + 0.5, np.int32) - 0x3F000000
        finite = where(size < (113 << 23), subnormal, where(normal < 0x7C00, normal, 0x7C00))
        return where(x != x, 0x7E00, finite | ((bits >> 16) & 0x8000))
