"""A biquad in direct form I. It feeds its rounded outputs back, so one rounding can echo."""

from typing import Any

import numpy as np

import qdsp


@qdsp.kernel
def biquad(dsp: Any, x: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """`coefficients` are b0, b1, b2, a1 and a2 in Q14."""
    b0, b1, b2, a1, a2 = coefficients
    y = np.empty(x.size, np.int16)
    x1 = x2 = y1 = y2 = 0
    for n in range(x.size):
        total = b0 * x[n] + b1 * x1 + b2 * x2 - a2 * y2 - a1 * y1
        y0 = dsp.requantize(dsp.accumulate(total, 0), 2**30, -13, 0, -32768, 32767)
        y[n] = y0
        x1, x2, y1, y2 = x[n], x1, y0, y1
    return y


if __name__ == "__main__":
    noise = np.random.default_rng(0).integers(-8000, 8000, 48000, np.int16)
    low_pass = np.array([64, 128, 64, -29743, 13615], np.int16)
    print(qdsp.compare(biquad, noise, low_pass))
