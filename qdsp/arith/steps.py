"""Steps that involve no rounding: offsets, limits, overflow rules, tables and two-operand steps."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from qdsp.arith.stage import Position, per_channel, step
from qdsp.simd.jit import INLINE
from qdsp.simd.memory import gather
from qdsp.simd.vector import (
    LANES,
    Vec,
    bits_of,
    cast,
    count_bits,
    has_nan,
    maximum,
    minimum,
    where,
)

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1


@njit(**INLINE)
def clamp(x: Vec, low: Any, high: Any) -> Vec:
    """NaN gives `high`."""
    return maximum(minimum(x, high), low)


@njit(**INLINE)
def saturate_to_int16(x: Vec) -> Vec:
    """One packing instruction, after which a vector needs half the registers."""
    return cast(clamp(x, -(2**15), 2**15 - 1), np.int16)


@njit(**INLINE)
def count_lanes(counter: Any, at: Position, mask: Vec) -> None:
    """Add to counter[0] the number of set lanes that lie inside the array."""
    bits = bits_of(mask)
    if bits:
        counter[0] += count_bits(bits & ((1 << min(at.remaining, LANES)) - 1))


@step
class Center(NamedTuple):
    """(x - zero_point) << shift in int32, never in the narrow type."""

    zero_point: int
    shift: int = 0

    def apply(self, x: Vec, _at: Position) -> Vec:
        return (cast(x, np.int32) - self.zero_point) << self.shift


@step
class Cast(NamedTuple):
    """To the type of the NumPy scalar `like`. Integers wrap."""

    like: Any

    def apply(self, x: Vec, _at: Position) -> Vec:
        return cast(x, self.like)


@step
class Offset(NamedTuple):
    """x + amount in the lanes' own type. `amount` is PerChannel."""

    amount: Any

    def apply(self, x: Vec, at: Position) -> Vec:
        return x + cast(per_channel(self.amount, at), x)


@step
class Times(NamedTuple):
    """x * factor in the lanes' own type. `factor` is PerChannel."""

    factor: Any

    def apply(self, x: Vec, at: Position) -> Vec:
        return x * cast(per_channel(self.factor, at), x)


@step
class Clamp(NamedTuple):
    low: Any
    high: Any

    def apply(self, x: Vec, _at: Position) -> Vec:
        return clamp(x, self.low, self.high)


@step
class Lookup(NamedTuple):
    """table[x - first]. The table covers every value of the input's type."""

    table: Any
    first: int

    def apply(self, x: Vec, _at: Position) -> Vec:
        return gather(self.table, cast(x, np.int32) - self.first)


@step
class CountNaN(NamedTuple):
    counter: Any

    def apply(self, x: Vec, at: Position) -> Vec:
        if has_nan((x,)):
            count_lanes(self.counter, at, x != x)
        return x


@step
class AddBias(NamedTuple):
    """An exact int64 sum plus its PerChannel bias. Counts where either leaves `bits` bits.

    With `saturate` the result is saturate(saturate(sum) + bias); without, it stays exact.
    """

    bias: Any
    saturate: bool
    counter: Any
    bits: int = 32

    def apply(self, dot: Vec, at: Position) -> Vec:
        bias, high = per_channel(self.bias, at), (1 << self.bits - 1) - 1
        exact, limited = dot + bias, clamp(dot, ~high, high)
        count_lanes(self.counter, at, (dot != limited) | (exact != clamp(exact, ~high, high)))
        return clamp(limited + bias, ~high, high) if self.saturate else exact


@step
class Wrap(NamedTuple):
    """The low `bits` bits of int64 lanes, read as a signed integer."""

    bits: int

    def apply(self, x: Vec, _at: Position) -> Vec:
        return (x << 64 - self.bits) >> 64 - self.bits


@step
class ShiftLeft(NamedTuple):
    """x << amount (PerChannel, 0 to 31) in 32 bits. Saturates or wraps, and counts both."""

    amount: Any
    saturate: bool
    counter: Any

    def apply(self, x: Vec, at: Position) -> Vec:
        amount = cast(per_channel(self.amount, at), x)
        shifted = cast(cast(x << amount, np.int32), x)
        overflowed = ((shifted >> amount) != x) & (amount > 0)
        count_lanes(self.counter, at, overflowed)
        if self.saturate:
            shifted = where(overflowed, where(x < 0, cast(INT32_MIN, x), INT32_MAX), shifted)
        return where(amount > 0, shifted, x)


# Steps that join two vectors of one type.


@step
class Add(NamedTuple):
    def apply(self, left: Vec, right: Vec) -> Vec:
        return left + right


@step
class Subtract(NamedTuple):
    def apply(self, left: Vec, right: Vec) -> Vec:
        return left - right


@step
class Multiply(NamedTuple):
    def apply(self, left: Vec, right: Vec) -> Vec:
        return left * right


@step
class Minimum(NamedTuple):
    def apply(self, left: Vec, right: Vec) -> Vec:
        return minimum(left, right)


@step
class Maximum(NamedTuple):
    def apply(self, left: Vec, right: Vec) -> Vec:
        return maximum(left, right)


@step
class CountOutside(NamedTuple):
    low: int
    high: int
    counter: Any

    def apply(self, x: Vec, at: Position) -> Vec:
        count_lanes(self.counter, at, (x < self.low) | (x > self.high))
        return x
