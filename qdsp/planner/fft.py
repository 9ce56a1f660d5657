"""Plans a real FFT of 16 frames, one per vector lane."""

import math
from typing import Any

import numpy as np

from qdsp.errors import require
from qdsp.kernels import fft
from qdsp.native.arguments import Buffer
from qdsp.planner.plan import Plan
from qdsp.simd.vector import LANES
from qdsp.tensor import Array

MAX_FFT_LENGTH = 1 << 16
# In the order in which kissfft tries them, which decides where it rounds.
_PASSES = {4: fft.radix_4, 2: fft.radix_2, 3: fft.radix_3, 5: fft.radix_5}


def radices(length: int) -> list[int]:
    """The passes of a real FFT, first to last. Raises for a length that has none."""
    rest, found = length // 2, []
    for radix in _PASSES:
        while rest > 1 and rest % radix == 0:
            rest //= radix
            found.append(radix)
    require(
        length % 2 == 0 and 4 <= length <= MAX_FFT_LENGTH and rest == 1,
        f"fft_length is {length}; give an even number from 4 to {MAX_FFT_LENGTH} with no prime "
        "factor above 5",
    )
    return found[::-1]


def fft_buffer(plan: Plan, length: int, dtype: Any) -> Buffer:
    """Room for [sample, frame], and for the spectrum as [bin and part, frame]."""
    return plan.scratch((length + 2, LANES), dtype)


def real_fft(plan: Plan, x: Buffer, spare: Buffer, inverse: bool = False) -> Buffer:
    """Overwrites two of `fft_buffer`, and returns the one that holds the result.

    Integers come out divided by about the length, in both directions.
    """
    length, dtype, turn = x.shape[0] - 2, x.dtype, math.pi if inverse else -math.pi
    half, done = length // 2, 1
    twiddles = _unit_circle([2 * turn * i / half for i in range(half)], dtype)
    packing = _unit_circle([turn * (k / half + 0.5) for k in range(half // 2 + 1)], dtype)
    if inverse:
        plan.call(fft.pack_spectrum, x, half, packing, _reciprocal(2, dtype), spare)
        x, spare = spare, x
    for radix in radices(length):
        count = half // (done * radix)
        plan.call(_PASSES[radix], x, done, count, twiddles, _reciprocal(radix, dtype), spare)
        x, spare, done = spare, x, done * radix
    if not inverse:
        plan.call(fft.unpack_spectrum, x, half, packing, _reciprocal(2, dtype), spare)
        return spare
    if dtype.kind == "f":
        plan.call(fft.divide, x, float(length))
    return x


def _unit_circle(angles: list[float], dtype: np.dtype[Any]) -> Array:
    points = np.array([(math.cos(angle), math.sin(angle)) for angle in angles])
    if dtype.kind == "i":
        points = np.floor(0.5 + np.iinfo(dtype).max * points)
    return points.astype(dtype)


def _reciprocal(radix: int, dtype: np.dtype[Any]) -> Any:
    return dtype.type(1 if dtype.kind == "f" else np.iinfo(dtype).max // radix)
