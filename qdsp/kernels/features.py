"""The steps from sound to features, for TFLite Micro's signal operators and the micro frontend.

A kernel that takes `frames` reads arrays of [item, frame], with one frame per vector lane. There
are 16 frames, or one: then only lane 0 counts, and later stores cover what the others wrote.
"""

from typing import Any

import numpy as np
from numba import njit

from qdsp.simd.jit import INLINE, KERNEL
from qdsp.simd.memory import gather, load, store
from qdsp.simd.transpose import transpose_tile
from qdsp.simd.vector import LANES, Vec, cast, maximum, minimum, reinterpret, sqrt, where
from qdsp.tensor import Array

# In Q16.
_LN_2 = 45426


@njit(**INLINE)
def _bit_length(x: Vec) -> Vec:
    """Of uint32 lanes, from the exponent of a float. Without its second bit, x cannot round up."""
    top = cast((x & ((x >> 1) ^ 0xFFFFFFFF)) >> 1, np.int32)
    exponent = reinterpret(cast(top, np.float32), np.uint32) >> 23
    return where(x > 1, exponent - 125, x)


@njit(**KERNEL)
def transpose(x: Array, columns: int, out: Array) -> None:
    """Of a matrix whose sides are multiples of 16."""
    rows = x.size // columns
    for row in range(0, rows, LANES):
        for column in range(0, columns, LANES):
            transpose_tile(x, row * columns + column, columns, out, column * rows + row, rows)


@njit(**KERNEL)
def apply_window(x: Array, step: int, weights: Array, shift: int, out: Array) -> None:
    """Row r of `out` is the samples from r * step on, weighted."""
    length = weights.size
    for row in range(out.size // length):
        for i in range(0, length, LANES):
            product = cast(load(x, row * step + i), np.int32) * cast(load(weights, i), np.int32)
            store(out, row * length + i, maximum(minimum(product >> shift, 32767), -32768))


@njit(**KERNEL)
def find_peaks(x: Array, peaks: Array) -> None:
    """The largest magnitude in each of 16 frames. That of -32768 wraps, and so is passed over."""
    peak = cast(0, x)
    for i in range(0, x.size, LANES):
        value = load(x, i)
        peak = maximum(peak, maximum(value, 0 - value))
    store(peaks, 0, peak)


@njit(**KERNEL)
def find_peak(x: Array, forgetful: bool, forgotten: Array, peak: Array) -> None:
    """The largest magnitude in one frame, at most 32767.

    With `forgetful` the magnitude of -32768 wraps, so that the search starts again after it.
    """
    largest: Any = 0
    wrapped: Any = 0
    for sample in x:
        value = np.int64(sample)
        largest = max(largest, min(abs(value), 32767))
        if value > wrapped:
            wrapped = value
        elif -value > wrapped:
            wrapped = np.int64(np.int16(-value))
    peak[0] = max(wrapped, 0) if forgetful else largest
    forgotten[0] += largest == 32767 and 0 < peak[0] < 16384


@njit(**KERNEL)
def shift_to_full_scale(
    x: Array, peaks: Array, shift_of_silence: int, out: Array, shifts: Array
) -> None:
    """Shift each frame left as far as its peak allows. There is one peak per frame."""
    peak = cast(load(peaks, 0), np.uint32)
    shift = where(peak > 0, 15 - _bit_length(peak), shift_of_silence)
    store(shifts, 0, shift)
    factor = cast(1 << shift, x)
    for i in range(0, x.size, peaks.size):
        store(out, i, load(x, i) * factor)


@njit(**KERNEL)
def energy(spectrum: Array, frames: int, start: int, end: int, out: Array) -> None:
    """The squared magnitude of the bins from `start` to before `end`, and 0 for the others."""
    for k in range(out.size // frames):
        real = cast(load(spectrum, 2 * k * frames), np.int32)
        imaginary = cast(load(spectrum, (2 * k + 1) * frames), np.int32)
        store(out, k * frames, (real * real + imaginary * imaginary) & -(start <= k < end))


@njit(**KERNEL)
def clip_bands(bins: int, bank: tuple[Array, ...], faults: Array, clipped: Array) -> None:
    """The widths that keep each band inside its arrays. Padding with weight 0 is no fault."""
    weights, unweights, first_bins, first_weights, widths = bank
    for band in range(clipped.size):
        first_bin, first, width = first_bins[band], first_weights[band], max(widths[band], 0)
        if width and (first_bin < 0 or first < 0 or first + width > weights.size):
            faults[0] += 1
            width = 0
        clipped[band] = max(min(width, bins - first_bin), 0)
        for at in range(first + clipped[band], first + width):
            if weights[at] or unweights[at]:
                faults[0] += 1
                break


@njit(**KERNEL)
def filter_bank(x: Array, frames: int, bank: tuple[Array, ...], out: Array) -> None:
    """Channel c rises over band c, by `unweights`, and falls over band c + 1, by `weights`."""
    weights, unweights, first_bins, first_weights, widths = bank
    rising = cast(0, np.int64)
    for band in range(widths.size):
        channel, rising = rising, cast(0, np.int64)
        for j in range(widths[band]):
            value = cast(load(x, (first_bins[band] + j) * frames), np.int64)
            at = np.uint64(first_weights[band] + j)
            channel += value * weights[at]
            rising += value * unweights[at]
        if band:
            store(out, (band - 1) * frames, channel)


@njit(**KERNEL)
def square_root(x: Array, shifts: Array, out: Array) -> None:
    """Of uint64, rounded to nearest and shifted right. There is one shift per frame."""
    shift = (cast(shifts[0], np.int32) if shifts.size == 1 else load(shifts, 0)) & 31
    for i in range(0, x.size, LANES):
        value = load(x, i)
        # The estimate is off by one only beside a perfect square, where both round alike.
        root = cast(minimum(sqrt(cast(value, np.float64)), 4294967295.0), np.int64)
        root = where(cast(value, np.int64) - root * root > root, root + 1, root)
        root = minimum(root, where(value >> 32 == 0, cast(0xFFFF, root), 0xFFFFFFFF))
        store(out, i, cast(root, np.uint32) >> cast(shift, np.uint32))


@njit(**KERNEL)
def subtract_noise(
    x: Array,
    rows: Array,
    smoothing: Array,
    retention: Array,
    settings: tuple[int, int, int, bool],
    estimate: Array,
    out: Array,
    noise: Array,
) -> None:
    """Track the noise in the first rows[0] rows of x[row, channel], and take it off them."""
    smoothing_bits, fraction_bits, least_share, clamping = settings
    for row in range(rows[0]):
        for c in range(0, estimate.size, LANES):
            at = row * estimate.size + c
            signal = load(x, at)
            scaled = signal << smoothing_bits
            mixed = cast(scaled, np.uint64) * cast(load(smoothing, c), np.uint64)
            mixed += cast(load(estimate, c), np.uint64) * cast(load(retention, c), np.uint64)
            level = cast(mixed >> fraction_bits, np.uint32)
            below = minimum(level, scaled)
            store(estimate, c, below if clamping else level)
            store(noise, at, below if clamping else level)
            least = (cast(signal, np.uint64) * np.uint32(least_share)) >> fraction_bits
            store(out, at, maximum((scaled - below) >> smoothing_bits, cast(least, np.uint32)))


@njit(**KERNEL)
def normalize_gain(x: Array, noise: Array, table: Array, snr_shift: int, out: Array) -> None:
    """PCAN. `table` holds a parabola of the gain for each bit length of the noise."""
    for i in range(0, x.size, LANES):
        level = load(noise, i)
        bits = _bit_length(level | 2)
        fraction = where(level > 2, cast((level << (32 - bits)) >> 21, np.int32) & 1023, 0)
        at = cast(where(level > 2, 4 * bits - 6, level), np.int32)
        linear, square = cast(gather(table, at + 1), at), cast(gather(table, at + 2), at)
        rise = (((square * fraction) >> 5) + 32 * linear) * fraction
        gain = cast(gather(table, at) + cast((rise + (1 << 14)) >> 15, table), np.uint32)
        ratio = cast((cast(load(x, i), np.uint64) * cast(gain, np.uint64)) >> snr_shift, np.uint32)
        store(out, i, where(ratio < 8192, (ratio * ratio) >> 20, (ratio >> 6) - 64))


@njit(**KERNEL)
def logarithm(x: Array, shift: int, table: Array, scale: int, highest: int, out: Array) -> None:
    """scale * ln(x * 2^shift). `table` is how far log2 lies above its chord, at 129 points."""
    for i in range(0, x.size, LANES):
        value = load(x, i) << shift if shift >= 0 else load(x, i) >> -shift
        whole = _bit_length(value | 1) - 1
        fraction = cast((value << (31 - whole)) >> 15, np.int32) & 0xFFFF
        left, right = gather(table, fraction >> 9), gather(table, (fraction >> 9) + 1)
        # Upstream shifts this interpolation by 16, although 9 would be right.
        fraction += left + (((right - left) * (fraction & 511)) >> 16)
        natural = whole * _LN_2 + ((cast(fraction, np.uint32) * _LN_2 + 32768) >> 16)
        store(out, i, where(value > 1, minimum((natural * scale + 32768) >> 16, highest), 0))


@njit(**KERNEL)
def look_up_rows(x: Array, table: Array, out: Array) -> None:
    """table[x] for 16 padded rows, without the padding. Past the table, its last entry."""
    pitch, length = x.size // LANES, out.size // LANES
    for row in range(LANES):
        for i in range(0, length, LANES):
            index = minimum(load(x, row * pitch + i), table.size - 1)
            store(out, row * length + i, gather(table, index))
