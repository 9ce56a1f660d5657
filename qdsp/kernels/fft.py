"""The real FFT with kissfft's rounding, for int16, int32 and float32, one frame per vector lane.

An array is [complex number, real or imaginary part, 16 frames]. Each pass reads one array and
writes another in Stockham's order, so no pass permutes the data. Integers wrap; every pass
divides them by its radix, as a multiplication by `reciprocal`, which is 1 for floats.

A pass of radix p joins p transforms of length `length` into one, `count` times over.
"""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import overload

from qdsp.simd import q15
from qdsp.simd.jit import INLINE, KERNEL
from qdsp.simd.memory import load_whole, store_whole
from qdsp.simd.vector import LANES, Vec, cast
from qdsp.tensor import Array

Complex = tuple[Vec, Vec]


def _multiply(x: Vec, factor: Any) -> Vec:
    """Integers are fractions, and the product is rounded. The overloads below are the code."""


def _multiply_add(x: Vec, a: Any, y: Vec, b: Any) -> Vec:
    """x * a + y * b. For integers it is rounded once."""


def _mean(a: Vec, b: Vec, sign: int) -> Vec:
    """(a + sign * b) / 2, rounded down. The sum of integers has 32 bits."""


def _wide_type_and_bits(x: Any) -> tuple[Any, int]:
    return np.int32 if x.dtype == types.int16 else np.int64, x.dtype.bitwidth - 1


@overload(_multiply, jit_options=INLINE, strict=False)
def _compile_multiply(x: Any, factor: Any) -> Any:
    if x.dtype == types.float32:
        return lambda x, factor: x * factor
    if x.dtype == types.int16 and q15.AVAILABLE:
        return lambda x, factor: q15.multiply(x, factor)
    wide, bits = _wide_type_and_bits(x)
    return lambda x, factor: cast((cast(x, wide) * factor + (1 << (bits - 1))) >> bits, x)


@overload(_multiply_add, jit_options=INLINE, strict=False)
def _compile_multiply_add(x: Any, a: Any, y: Any, b: Any) -> Any:
    if x.dtype == types.float32:
        return lambda x, a, y, b: x * a + y * b
    if x.dtype == types.int16 and q15.AVAILABLE:
        return lambda x, a, y, b: q15.multiply_add(x, a, y, b)
    wide, bits = _wide_type_and_bits(x)
    half = 1 << (bits - 1)
    return lambda x, a, y, b: cast((cast(x, wide) * a + cast(y, wide) * b + half) >> bits, x)


@overload(_mean, jit_options=INLINE, strict=False)
def _compile_mean(a: Any, b: Any, sign: Any) -> Any:
    if a.dtype == types.float32:
        return lambda a, b, sign: (a + b * sign) * 0.5
    return lambda a, b, sign: cast((cast(a, np.int32) + cast(b, np.int32) * sign) >> 1, a)


@njit(**INLINE)
def _load(x: Array, index: int) -> Complex:
    return load_whole(x, 2 * LANES * index), load_whole(x, 2 * LANES * index + LANES)


@njit(**INLINE)
def _store(x: Array, index: int, z: Complex) -> None:
    store_whole(x, 2 * LANES * index, z[0])
    store_whole(x, 2 * LANES * index + LANES, z[1])


@njit(**INLINE)
def _twiddle(twiddles: Array, index: int) -> tuple[Any, Any]:
    at = np.uint64(2 * index)
    return twiddles[at], twiddles[at + np.uint64(1)]


@njit(**INLINE)
def _add(a: Complex, b: Complex) -> Complex:
    return a[0] + b[0], a[1] + b[1]


@njit(**INLINE)
def _subtract(a: Complex, b: Complex) -> Complex:
    return a[0] - b[0], a[1] - b[1]


@njit(**INLINE)
def _add_turned(a: Complex, b: Complex) -> Complex:
    """a + ib."""
    return a[0] - b[1], a[1] + b[0]


@njit(**INLINE)
def _subtract_turned(a: Complex, b: Complex) -> Complex:
    """a - ib."""
    return a[0] + b[1], a[1] - b[0]


@njit(**INLINE)
def _conjugate(z: Complex) -> Complex:
    return z[0], z[1] * -1


@njit(**INLINE)
def _scale(z: Complex, factor: Any) -> Complex:
    return _multiply(z[0], factor), _multiply(z[1], factor)


@njit(**INLINE)
def _rotate(z: Complex, twiddle: tuple[Any, Any]) -> Complex:
    cosine, sine = twiddle
    return _multiply_add(z[0], cosine, z[1], -sine), _multiply_add(z[0], sine, z[1], cosine)


@njit(**INLINE)
def _term(x: Array, index: int, reciprocal: Any, twiddle: tuple[Any, Any]) -> Complex:
    return _rotate(_scale(_load(x, index), reciprocal), twiddle)


@njit(**KERNEL)
def radix_2(
    x: Array, length: int, count: int, twiddles: Array, reciprocal: Any, out: Array
) -> None:
    for k in range(length):
        w1 = _twiddle(twiddles, k * count)
        for at in range(k * count, (k + 1) * count):
            read = at + k * count
            a0 = _scale(_load(x, read), reciprocal)
            a1 = _term(x, read + count, reciprocal, w1)
            _store(out, at, _add(a0, a1))
            _store(out, at + length * count, _subtract(a0, a1))


@njit(**KERNEL)
def radix_3(
    x: Array, length: int, count: int, twiddles: Array, reciprocal: Any, out: Array
) -> None:
    part = length * count
    sine = _twiddle(twiddles, part)[1]
    zero = cast(0, x)
    for k in range(length):
        w1, w2 = _twiddle(twiddles, k * count), _twiddle(twiddles, 2 * k * count)
        for at in range(k * count, (k + 1) * count):
            read = at + 2 * k * count
            a0 = _scale(_load(x, read), reciprocal)
            a1 = _term(x, read + count, reciprocal, w1)
            a2 = _term(x, read + 2 * count, reciprocal, w2)
            total, side = _add(a1, a2), _scale(_subtract(a1, a2), sine)
            middle = _subtract(a0, (_mean(total[0], zero, -1), _mean(total[1], zero, -1)))
            _store(out, at, _add(a0, total))
            _store(out, at + part, _add_turned(middle, side))
            _store(out, at + 2 * part, _subtract_turned(middle, side))


@njit(**KERNEL)
def radix_4(
    x: Array, length: int, count: int, twiddles: Array, reciprocal: Any, out: Array
) -> None:
    part = length * count
    # A quarter turn is -i forward and i backward, which exchanges two of the results.
    plus, minus = (part, 3 * part) if _twiddle(twiddles, part)[1] > 0 else (3 * part, part)
    for k in range(length):
        w1, w2 = _twiddle(twiddles, k * count), _twiddle(twiddles, 2 * k * count)
        w3 = _twiddle(twiddles, 3 * k * count)
        for at in range(k * count, (k + 1) * count):
            read = at + 3 * k * count
            a0 = _scale(_load(x, read), reciprocal)
            a1 = _term(x, read + count, reciprocal, w1)
            a2 = _term(x, read + 2 * count, reciprocal, w2)
            a3 = _term(x, read + 3 * count, reciprocal, w3)
            even_sum, even_difference = _add(a0, a2), _subtract(a0, a2)
            odd_sum, odd_difference = _add(a1, a3), _subtract(a1, a3)
            _store(out, at, _add(even_sum, odd_sum))
            _store(out, at + 2 * part, _subtract(even_sum, odd_sum))
            _store(out, at + plus, _add_turned(even_difference, odd_difference))
            _store(out, at + minus, _subtract_turned(even_difference, odd_difference))


@njit(**KERNEL)
def radix_5(
    x: Array, length: int, count: int, twiddles: Array, reciprocal: Any, out: Array
) -> None:
    part = length * count
    (cos1, sin1), (cos2, sin2) = _twiddle(twiddles, part), _twiddle(twiddles, 2 * part)
    for k in range(length):
        w1, w2 = _twiddle(twiddles, k * count), _twiddle(twiddles, 2 * k * count)
        w3, w4 = _twiddle(twiddles, 3 * k * count), _twiddle(twiddles, 4 * k * count)
        for at in range(k * count, (k + 1) * count):
            read = at + 4 * k * count
            a0 = _scale(_load(x, read), reciprocal)
            a1 = _term(x, read + count, reciprocal, w1)
            a2 = _term(x, read + 2 * count, reciprocal, w2)
            a3 = _term(x, read + 3 * count, reciprocal, w3)
            a4 = _term(x, read + 4 * count, reciprocal, w4)
            sum1, difference1 = _add(a1, a4), _subtract(a1, a4)
            sum2, difference2 = _add(a2, a3), _subtract(a2, a3)
            _store(out, at, _add(a0, _add(sum1, sum2)))
            middle = _add(_add(a0, _scale(sum1, cos1)), _scale(sum2, cos2))
            side = _add(_scale(difference1, sin1), _scale(difference2, sin2))
            _store(out, at + part, _add_turned(middle, side))
            _store(out, at + 4 * part, _subtract_turned(middle, side))
            middle = _add(_add(a0, _scale(sum1, cos2)), _scale(sum2, cos1))
            side = _subtract(_scale(difference1, sin2), _scale(difference2, sin1))
            _store(out, at + 2 * part, _add_turned(middle, side))
            _store(out, at + 3 * part, _subtract_turned(middle, side))


@njit(**INLINE)
def _even_and_odd(
    x: Array, k: int, half: int, twiddles: Array, reciprocal: Any
) -> tuple[Complex, Complex]:
    """The spectra of the even and of the odd samples at bin k."""
    a = _scale(_load(x, k), reciprocal)
    b = _scale(_conjugate(_load(x, half - k)), reciprocal)
    return _add(a, b), _rotate(_subtract(a, b), _twiddle(twiddles, k))


@njit(**KERNEL)
def unpack_spectrum(x: Array, half: int, twiddles: Array, reciprocal: Any, out: Array) -> None:
    """The half + 1 bins of a real signal, from the transform of its samples taken in pairs."""
    real, imaginary = _scale(_load(x, 0), reciprocal)
    _store(out, 0, (real + imaginary, cast(0, x)))
    _store(out, half, (real - imaginary, cast(0, x)))
    for k in range(1, half // 2 + 1):
        even, odd = _even_and_odd(x, k, half, twiddles, reciprocal)
        _store(out, k, (_mean(even[0], odd[0], 1), _mean(even[1], odd[1], 1)))
        _store(out, half - k, (_mean(even[0], odd[0], -1), _mean(odd[1], even[1], -1)))


@njit(**KERNEL)
def pack_spectrum(x: Array, half: int, twiddles: Array, reciprocal: Any, out: Array) -> None:
    """The inverse of `unpack_spectrum`."""
    first, last = _load(x, 0)[0], _load(x, half)[0]
    _store(out, 0, _scale((first + last, first - last), reciprocal))
    for k in range(1, half // 2 + 1):
        even, odd = _even_and_odd(x, k, half, twiddles, reciprocal)
        _store(out, k, _add(even, odd))
        _store(out, half - k, _conjugate(_subtract(even, odd)))


@njit(**KERNEL)
def divide(x: Array, divisor: float) -> None:
    for i in range(0, x.size, LANES):
        store_whole(x, i, load_whole(x, i) / divisor)
