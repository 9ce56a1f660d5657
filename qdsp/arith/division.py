"""Steps that divide to a whole quotient, and their remainders.

With `floors`, the quotient is rounded down and the remainder has the sign of the divisor, as in
Python. Without, the quotient is truncated and the remainder has the sign of the dividend, as in C.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from qdsp.arith.float_math import c_trunc
from qdsp.arith.stage import Position, step
from qdsp.arith.steps import count_lanes
from qdsp.simd.jit import INLINE
from qdsp.simd.math import libm_function
from qdsp.simd.vector import Vec, cast, copysign, floor, where

c_fmod = libm_function("fmod")


@njit(**INLINE)
def _has_other_sign(remainder: Vec, divisor: Vec) -> Vec:
    """Where rounding down gives another quotient than truncating does."""
    return (remainder != 0) & ((remainder < 0) ^ (divisor < 0))


@njit(**INLINE)
def _floor_quotient(left: Vec, right: Vec) -> Vec:
    """A rounding error can leave this just off a whole number."""
    rest = c_fmod((left, right))
    quotient = (left - rest) / right
    return where(_has_other_sign(rest, right), quotient - 1, quotient)


@step
class FloatRemainder(NamedTuple):
    floors: bool

    def apply(self, left: Vec, right: Vec) -> Vec:
        rest = c_fmod((left, right))
        return where(_has_other_sign(rest, right), rest + right, rest) if self.floors else rest


@step
class FloatQuotient(NamedTuple):
    """Rounding down starts from the exact remainder, so 1 // 0.1 is 9 although 1 / 0.1 is 10."""

    floors: bool

    def apply(self, left: Vec, right: Vec) -> Vec:
        plain = left / right
        if not self.floors:
            return c_trunc((plain,))
        nearly = _floor_quotient(left, right)
        whole = where(nearly - floor(nearly) > 0.5, floor(nearly) + 1, floor(nearly))
        return where(right == 0, plain, where(nearly == 0, copysign(0.0, plain), whole))


@step
class UnroundedFloorQuotient(NamedTuple):
    """FloatQuotient without its last rounding. A divisor of 0 gives an infinity, even for 0."""

    def apply(self, left: Vec, right: Vec) -> Vec:
        return where(right == 0, copysign(np.inf, left), _floor_quotient(left, right))


@step
class IntegerDivision(NamedTuple):
    """The quotient or the remainder, as int64. A divisor of 0 gives 0."""

    floors: bool
    gives_remainder: bool

    def apply(self, left: Vec, right: Vec) -> Vec:
        x, y = cast(left, np.int64), cast(right, np.int64)
        # The CPU traps on a divisor of 0, and on the lowest integer divided by -1.
        quotient = where(y == -1, 0 - x, x / where((y == 0) | (y == -1), 1, y))
        if self.floors:
            quotient = where(_has_other_sign(x - quotient * y, y), quotient - 1, quotient)
        return where(y == 0, 0, x - quotient * y if self.gives_remainder else quotient)


@step
class CountZeros(NamedTuple):
    counter: Any

    def apply(self, x: Vec, at: Position) -> Vec:
        count_lanes(self.counter, at, x == 0)
        return x
