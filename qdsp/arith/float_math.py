"""Elementwise steps of the float operators. Each computes in the type of its input.

Functions such as exp are evaluated in float64 and then rounded. The float32 versions of C libraries
differ from each other in the last bit, and this is the value that they all approximate.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from qdsp.arith.stage import Position, step
from qdsp.simd.jit import INLINE
from qdsp.simd.math import c_erf, c_exp, c_expm1, c_log, c_log1p, c_pow, c_tanh, libm_function
from qdsp.simd.vector import Vec, cast, copysign, exp, floor, sqrt, where

c_sin, c_cos, c_atan, c_atan2 = map(libm_function, ("sin", "cos", "atan", "atan2"))
c_log2, c_log10 = map(libm_function, ("log2", "log10"))
c_ceil, c_rint, c_trunc = map(libm_function, ("ceil", "rint", "trunc"))


@step
class Exp(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return c_exp((x,))


@step
class ExpMinusOne(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return c_expm1((x,))


@step
class Erf(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return c_erf((x,))


@step
class Log(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return c_log((x,))


@step
class LogOfOnePlus(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return c_log1p((x,))


@step
class Log2(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return c_log2((x,))


@step
class Log10(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return c_log10((x,))


@step
class Sin(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return c_sin((x,))


@step
class Cos(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return c_cos((x,))


@step
class Atan(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return c_atan((x,))


@step
class Elu(NamedTuple):
    alpha: float
    scale: float
    input_scale: float

    def apply(self, x: Vec, _at: Position) -> Vec:
        curve = c_expm1((x * self.input_scale,)) * (self.alpha * self.scale)
        return where(x <= 0, curve, x * self.scale)


@step
class Tanh(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return c_tanh((x,))


@step
class Sigmoid(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return 1.0 / (1.0 + c_exp((0.0 - x,)))


@njit(**INLINE)
def _gate(x: Vec, curve: Vec) -> Vec:
    gated = 0.5 * cast(x, np.float64) * (1.0 + cast(curve, np.float64))
    return where(x == -math.inf, 0.0, cast(gated, x))


@step
class Gelu(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return _gate(x, c_erf((cast(x, np.float64) * math.sqrt(0.5),)))


@step
class TanhGelu(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return _gate(x, c_tanh((math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x)),)))


@step
class SquareRoot(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return sqrt(x)


@step
class Reciprocal(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return 1.0 / x


@step
class Abs(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return copysign(x, 1.0)


@step
class Floor(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return floor(x)


@step
class Ceil(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return c_ceil((x,))


@step
class Trunc(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return c_trunc((x,))


@step
class RoundToEven(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return c_rint((x,))


@step
class Sign(NamedTuple):
    """Zeros and NaN stay as they are."""

    def apply(self, x: Vec, _at: Position) -> Vec:
        return where(x > 0, 1, where(x < 0, -1, x))


@step
class LeakyRelu(NamedTuple):
    slope: float

    def apply(self, x: Vec, _at: Position) -> Vec:
        return where(x >= 0, x, x * self.slope)


@step
class Limit(NamedTuple):
    """A clamp that keeps NaN. Where `low` is above `high`, `high` wins."""

    low: Any
    high: Any

    def apply(self, x: Vec, _at: Position) -> Vec:
        raised = where(x < self.low, self.low, x)
        return where(raised > self.high, self.high, raised)


@step
class IsNonzero(NamedTuple):
    def apply(self, x: Vec, _at: Position) -> Vec:
        return x != 0


# The steps below take two operands.


@step
class Div(NamedTuple):
    def apply(self, left: Vec, right: Vec) -> Vec:
        return left / right


@step
class Power(NamedTuple):
    def apply(self, left: Vec, right: Vec) -> Vec:
        return c_pow((left, right))


@step
class Atan2(NamedTuple):
    def apply(self, left: Vec, right: Vec) -> Vec:
        return c_atan2((left, right))


@step
class Greatest(NamedTuple):
    """NaN if either is."""

    def apply(self, left: Vec, right: Vec) -> Vec:
        return where((right > left) | (right != right), right, left)


@step
class Least(NamedTuple):
    """NaN if either is."""

    def apply(self, left: Vec, right: Vec) -> Vec:
        return where((right < left) | (right != right), right, left)


@step
class Compare(NamedTuple):
    """Each field is the answer for that order of the operands."""

    less: bool
    equal: bool
    greater: bool
    unordered: bool

    def apply(self, left: Vec, right: Vec) -> Vec:
        answer = where(left == right, self.equal, cast(self.unordered, np.uint8))
        return where(left < right, self.less, where(left > right, self.greater, answer))


@step
class SigmoidOrTanh(NamedTuple):
    """A logistic curve that rises from 1 - height to 1: sigmoid for height 1, tanh for 2."""

    height: float

    def apply(self, x: Vec, _at: Position) -> Vec:
        return self.height / (1.0 + exp((0.0 - x) * self.height)) + (1.0 - self.height)
