"""Conversions to and from 16-bit floats. Numba has no such type, so these work on the bits."""

from typing import NamedTuple

import numpy as np

from qdsp.arith.stage import Position, step
from qdsp.simd.vector import Vec, cast, copysign, reinterpret, where


@step
class NarrowToOdd(NamedTuple):
    """float64 to float32 by round-to-odd, so that going on to 16 bits is no double rounding."""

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
        # Adding 0.5 rounds to a multiple of 2^-24, which is the spacing of float16's subnormals.
        subnormal = reinterpret(reinterpret(size, np.float32) + 0.5, np.int32) - 0x3F000000
        finite = where(size < (113 << 23), subnormal, where(normal < 0x7C00, normal, 0x7C00))
        return where(x != x, 0x7E00, finite | ((bits >> 16) & 0x8000))
