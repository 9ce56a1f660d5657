"""A user's kernel, against the same Numba loop with one backend's rounding written in by hand."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numba import njit

import qdsp
from benchmarks.work import BACKENDS, Trial, Work
from benchmarks.work.checks import same_bits
from qdsp.examples.biquad import biquad
from qdsp.examples.fir import fir
from qdsp.tensor import Array

_JUST_UNDER_HALF = np.nextafter(np.float32(0.5), np.float32(0))


@njit(inline="always")
def _hifi(acc: int, multiplier: int, shift: int, zero_point: int, low: int, high: int) -> int:
    product = (acc * multiplier + 2**30) >> 31
    scaled = (product + (1 << -shift - 1) - (product < 0)) >> -shift
    return min(max(scaled + zero_point, low), high)


@njit(inline="always")
def _reference(acc: int, multiplier: int, shift: int, zero_point: int, low: int, high: int) -> int:
    factor = np.float32(multiplier / (1 << 31 - shift))
    scaled = np.float32(acc) * factor + np.float32(zero_point)
    return min(max(int(scaled + np.copysign(_JUST_UNDER_HALF, scaled)), low), high)


@qdsp.kernel
def dense(dsp: Any, x: Array, w: Array, bias: Array, zero: int, multiplier: int, shift: int) -> Any:
    y = np.empty((x.shape[0], w.shape[0]), np.int8)
    for m in range(x.shape[0]):
        for n in range(w.shape[0]):
            total = 0
            for k in range(x.shape[1]):
                total += (x[m, k] - zero) * w[n, k]
            acc = dsp.accumulate(total, bias[n])
            y[m, n] = dsp.requantize(acc, multiplier, shift, -5, -128, 127)
    return y


@cache
def _by_hand(backend: str) -> dict[str, Callable[..., Array]]:
    requantize = {"hifi": _hifi, "reference": _reference}[backend]

    def dense(x: Array, w: Array, bias: Array, zero: int, multiplier: int, shift: int) -> Array:
        y = np.empty((x.shape[0], w.shape[0]), np.int8)
        for m in range(x.shape[0]):
            for n in range(w.shape[0]):
                total = 0
                for k in range(x.shape[1]):
                    total += (x[m, k] - zero) * w[n, k]
                y[m, n] = requantize(total + bias[n], multiplier, shift, -5, -128, 127)
        return y

    def fir(x: Array, taps: Array) -> Array:
        y = np.empty(max(x.size - taps.size + 1, 0), np.int16)
        flipped = taps[::-1].copy()
        for n in range(y.size):
            total = 0
            for k in range(taps.size):
                total += x[n + k] * flipped[k]
            y[n] = requantize(total, 2**30, -14, 0, -32768, 32767)
        return y

    def biquad(x: Array, coefficients: Array) -> Array:
        b0, b1, b2, a1, a2 = coefficients
        y = np.empty(x.size, np.int16)
        x1 = x2 = y1 = y2 = 0
        for n in range(x.size):
            total = b0 * x[n] + b1 * x1 + b2 * x2 - a2 * y2 - a1 * y1
            y0 = requantize(total, 2**30, -13, 0, -32768, 32767)
            y[n] = y0
            x1, x2, y1, y2 = x[n], x1, y0, y1
        return y

    return {loop.__name__: njit(loop) for loop in (dense, fir, biquad)}


def _arguments(name: str) -> tuple[Any, ...]:
    rng = np.random.default_rng(0)
    if name == "dense":
        x, w = rng.integers(-128, 128, (2, 128, 256), np.int8)
        return x, w, rng.integers(-20_000, 20_000, 128, np.int32), 3, 1_518_500_250, -10
    second = rng.integers(-8000, 8000, 48_000, np.int16)
    if name == "fir":
        return second, rng.integers(-3000, 3000, 32, np.int16)
    return second, np.array([64, 128, 64, -29743, 13615], np.int16)


def _trial(kernel: Any, backend: str, by_hand: bool) -> Trial:
    """Each of the two is checked against the other."""
    args = _arguments(kernel.__name__)
    calls = [
        partial(kernel, *args, backend=backend),
        partial(_by_hand(backend)[kernel.__name__], *args),
    ]
    return Trial(calls[by_hand], same_bits(calls[not by_hand]()))


def _work(kernel: Any) -> Work:
    runners = {backend: partial(_trial, kernel, backend, False) for backend in BACKENDS}
    runners |= {f"by_hand_{b}": partial(_trial, kernel, b, True) for b in BACKENDS}
    return Work(f"kernel_{kernel.__name__}", runners)


KERNELS = tuple(map(_work, (dense, fir, biquad)))
