"""The scalar steps that the oracles share. Python's `round` sends ties to even."""

import math
from fractions import Fraction
from typing import NamedTuple

import ml_dtypes
import numpy as np

f32 = np.float32


class Target(NamedTuple):
    name: str
    revision: str = "2025-01"
    rounding: str = "double"
    accumulate: str = "saturate"
    core: str = "hifi4"

    def __str__(self):
        """The backend string that asks qdsp for the same arithmetic."""
        count = {"exact": 0, "reference": 1, "hifi": 4}[self.name]
        options = ",".join(f"{key}={getattr(self, key)}" for key in self._fields[1 : 1 + count])
        return f"{self.name}:{options}" if options else self.name


def tabulate(shape, dtype, value_at):
    values = [value_at(*index) for index in np.ndindex(*shape)]
    return np.array(values, dtype).reshape(shape)


def each(array, dtype, function):
    return tabulate(array.shape, dtype, lambda *index: function(array[index].item()))


def first(parameter):
    """A parameter that may come as a tensor, of which element 0 counts."""
    return np.ravel(parameter)[0].item()


def clamp(value, dtype):
    limits = np.iinfo(dtype)
    return int(min(max(value, limits.min), limits.max))


def wrap(value, bits=32):
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


def sat32(value):
    return clamp(value, np.int32)


def away(value):
    magnitude = math.floor(abs(Fraction(value)) + Fraction(1, 2))
    return -magnitude if value < 0 else magnitude


def nearest(value, dtype):
    """`value` rounded once to a float type, ties to even."""
    if value == 0:
        return float(value)
    info = ml_dtypes.finfo(dtype)
    step = Fraction(2) ** (max(math.frexp(value)[1] - 1, info.minexp) - info.nmant)
    return math.copysign(round(Fraction(value) / step) * step, value)


def to_integer(value, rounder, dtype, zero_point=0):
    if math.isnan(value):
        return np.iinfo(dtype).max
    return clamp(float(value) if math.isinf(value) else rounder(float(value)) + zero_point, dtype)


def add_then_round_away(x, factor, zero_point, dtype):
    return to_integer(f32(x) * factor + f32(zero_point), away, dtype)


def round_even_then_add(x, factor, zero_point, dtype):
    return to_integer(np.rint(f32(x) * factor) + f32(zero_point), round, dtype)


def fuse_then_round_away(x, factor, zero_point, dtype):
    product = float(x) * float(factor)  # exact: two 24-bit factors
    if math.isfinite(product):
        product = nearest(Fraction(product) + int(f32(zero_point)), f32)
    return to_integer(product, away, dtype)


def reference_quantizer(target):
    return add_then_round_away if target.revision == "2025-01" else round_even_then_add


def dequantized(q, scale, zero_point):
    return f32(scale) * f32(int(q) - zero_point)


def real_scale(multiplier, shift):
    return multiplier * Fraction(2) ** (shift - 31)


def rescale_in_float(target, total, multiplier, shift, zero_point, dtype):
    factor = f32(float(real_scale(multiplier, shift)))
    return reference_quantizer(target)(total, factor, zero_point, dtype)


def ties_up(value):
    return math.floor(value + Fraction(1, 2))


def ties_down(value):
    return -ties_up(-value)


def rescale_in_fixed_point(target, total, multiplier, shift, fit_shift=wrap, first_round=ties_up):
    if target.rounding == "single":
        return sat32(ties_up(total * real_scale(multiplier, shift)))
    shifted = fit_shift(total << max(shift, 0))
    high = sat32(first_round(Fraction(shifted * multiplier, 2**31)))
    return away(Fraction(high, 2 ** max(-shift, 0)))


def hifi_accumulator(target, dot, bias, nnlib_saturates=False):
    if target.accumulate == "saturate" or (target.accumulate == "nnlib" and nnlib_saturates):
        return sat32(sat32(dot) + bias)
    return wrap(dot + bias)


def float32_sum(start, terms):
    total = f32(start)
    for term in terms:
        total = total + f32(term)
    return total
