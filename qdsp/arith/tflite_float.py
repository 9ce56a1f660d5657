"""Steps for TFLite's unquantized operators, where their formulas differ from PyTorch's.

The differences lie in the order of operations, in the sign of zero, and in what NaN does.
"""

from typing import Any, NamedTuple

import numpy as np

from qdsp.arith.stage import Position, step
from qdsp.arith.steps import clamp, count_lanes
from qdsp.simd.math import c_exp, c_expm1
from qdsp.simd.vector import Vec, cast, floor, where


@step
class Logistic(NamedTuple):
    """Below -9 it is exp(x), and it is 1 from where float32 cannot tell the difference."""

    def apply(self, x: Vec, _at: Position) -> Vec:
        power = c_exp((where(x < -9.0, x, 0.0 - x),))
        return where(x > 16.619047164916992, 1.0, where(x < -9.0, power, 1.0 / (1.0 + power)))


@step
class Elu(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return where(x < 0.0, c_expm1((x,)), x)


@step
class HardSwish(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        ramp = where(x + 3.0 > 0.0, x + 3.0, 0.0)
        return x * where(ramp < 6.0, ramp, 6.0) / 6.0


@step
class LeakyRelu(NamedTuple):
    """A zero is multiplied by the slope too, which can change its sign."""

    slope: float

    def apply(self, x: Vec, _at: Position) -> Vec:
        return where(x > 0.0, x, x * self.slope)


@step
class Round(NamedTuple):
    """Ties go to even. A negative value that rounds to zero gives +0."""

    def apply(self, x: Vec, _at: Position) -> Vec:
        below = floor(x)
        is_even = floor(below * 0.5) * 2.0 == below
        return where((x - below < 0.5) | ((x - below == 0.5) & is_even), below, below + 1.0)


@step
class Square(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return x * x


@step
class Truncate(NamedTuple):
    """From a float to int64, toward zero and within two limits. NaN gives 0."""

    low: float
    high: float

    def apply(self, x: Vec, _at: Position) -> Vec:
        return cast(clamp(cast(where(x == x, x, 0.0), np.float64), self.low, self.high), np.int64)


@step
class ReplaceZero(NamedTuple):
    """Counts the zeros of a divisor, and makes them 1."""

    counter: Any

    def apply(self, x: Vec, at: Position) -> Vec:
        count_lanes(self.counter, at, x == 0)
        return where(x == 0, 1, x)


# These join two operands.


@step
class Prelu(NamedTuple):
    def apply(self, x: Vec, slope: Vec) -> Vec:
        return where(x >= 0.0, x, x * slope)


@step
class KeepGreater(NamedTuple):
    """A running maximum that passes over NaN, and keeps the first of equal values."""

    def apply(self, best: Vec, x: Vec) -> Vec:
        return where(x > best, x, best)


@step
class KeepLess(NamedTuple):
    """A running minimum that passes over NaN, and keeps the first of equal values."""

    def apply(self, best: Vec, x: Vec) -> Vec:
        return where(x < best, x, best)


@step
class BroadcastSize(NamedTuple):
    """The length to which two axes broadcast."""

    def apply(self, left: Vec, right: Vec) -> Vec:
        return where(left == 1, right, left)
