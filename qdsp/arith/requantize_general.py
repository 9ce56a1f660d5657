"""One slow rescaling step that follows any combination of rules.

It serves the `exact` target, 32-bit results, and the mixtures of two targets' rules with which a
mismatch is explained. Everything is held in float64, exactly unless a rule asks for a rounding.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from qdsp.arith.stage import Position, per_channel, step
from qdsp.arith.steps import clamp
from qdsp.simd.jit import INLINE
from qdsp.simd.vector import Vec, cast, floor, fma, where

# Four ways to break a tie when rounding to nearest, and two ways to drop the fraction.
TIES = {"even": 0, "away": 1, "up": 2, "down": 3, "floor": 4, "toward_zero": 5}
PRECISIONS = {"exact": 0, "float64": 1, "float32": 2, "paired_float32": 3}
_EVEN, _AWAY, _UP, _DOWN, _FLOOR, _TOWARD_ZERO = TIES.values()
_EXACT, _FLOAT64, _FLOAT32, _FUSED = PRECISIONS.values()


@njit(**INLINE)
def _narrow(x: Vec) -> Vec:
    return cast(cast(x, np.float32), np.float64)


@njit(**INLINE)
def round_ratio(x: Vec, numerator: Vec, denominator: Vec, ties: Vec, origin: Vec) -> Vec:
    """x * numerator / denominator as an integer, rounded exactly as it would be with the integer
    `origin` added.
    """
    product = x * numerator
    quotient, half = product / denominator, cast(0.5, np.float64)
    floors = (ties == _FLOOR) | ((ties == _TOWARD_ZERO) & (quotient + origin > 0.25))
    ceils = (ties == _TOWARD_ZERO) & (quotient + origin < -0.25)
    # The result steps from `below` to the next integer when the value passes below + threshold.
    threshold = where(floors, 1.0, where(ceils, 0.0, half))
    below = floor(quotient + (half - threshold))
    boundary = (below + threshold) * denominator
    # A fused multiply-add recovers what each of the two products lost to rounding.
    product_error = fma(x, numerator, 0.0 - product)
    boundary_error = fma(below + threshold, denominator, 0.0 - boundary)
    level = product == boundary
    above = (product > boundary) | (level & (product_error > boundary_error))
    tied = level & (product_error == boundary_error)
    moved = below + origin
    odd = floor(moved * 0.5) * 2.0 != moved
    rises = floors | (ties == _UP) | ((ties == _EVEN) & odd) | ((ties == _AWAY) & (moved >= 0.0))
    return where(above | (tied & rises), below + 1.0, below)


@step
class GeneralRounding(NamedTuple):
    """clamp(round(x * gain * factor / divisor + before) + after).

    With `twice`, the value is first rounded to a multiple of 1 / grid. Arrays are PerChannel.
    """

    gain: Any
    factor: Any
    divisor: Any
    grid: Any
    ties: Any
    first_ties: int
    twice: bool
    precision: int
    before: float
    after: float
    low: int
    high: int

    def apply(self, x: Vec, at: Position) -> Vec:
        value, one = cast(x, np.float64), cast(1.0, np.float64)
        gain, factor = per_channel(self.gain, at), per_channel(self.factor, at)
        numerator, denominator = gain * factor, per_channel(self.divisor, at)
        origin = one * self.before
        if self.precision != _EXACT:
            if self.precision == _FLOAT64:
                value = value * numerator / denominator + origin
            elif self.precision == _FLOAT32:
                product = _narrow(_narrow(_narrow(value) * gain) * factor)
                value = _narrow(_narrow(product / denominator) + _narrow(origin))
            else:
                gained = cast(_narrow(value) * gain, np.float32)
                fused = fma(gained, cast(factor / denominator, np.float32), self.before)
                value = cast(fused, np.float64)
            numerator, denominator, origin = one, one, one * 0.0
        if self.twice:
            grid, ties = per_channel(self.grid, at), cast(self.first_ties, np.float64)
            value = round_ratio(value, numerator * grid, denominator, ties, origin * grid)
            numerator, denominator = one, grid
        ties = per_channel(self.ties, at)
        result = round_ratio(value, numerator, denominator, ties, origin) + origin
        after = one * self.after
        result = _narrow(result + _narrow(after)) if self.precision >= _FLOAT32 else result + after
        return cast(clamp(result, self.low, self.high), np.int32)
