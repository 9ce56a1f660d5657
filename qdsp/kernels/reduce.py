"""Reductions over windows, rows and columns. Each runs in order, so floats are reproducible."""

from typing import Any

from numba import njit

from qdsp.arith.stage import Stage, apply
from qdsp.simd.jit import KERNEL
from qdsp.simd.memory import load, load_whole, store, store_whole
from qdsp.simd.vector import LANES, cast
from qdsp.tensor import Array


@njit(**KERNEL)
def reduce_windows(
    x: Array, rows: Array, taps: Array, starts: Array, join: Stage, channels: int, sums: Array
) -> None:
    """Join each channel's taps, from starts[m] on and in its type. `rows` needs no padding."""
    for m in range(rows.size):
        for channel in range(0, channels, LANES):
            value = cast(starts[m], starts)
            for tap in taps:
                value = apply(join, value, cast(load_whole(x, rows[m] + channel + tap), starts))
            store_whole(sums, m * channels + channel, value)


@njit(**KERNEL)
def fold_rows(x: Array, start: Any, join: Stage, out: Array) -> None:
    """Join the rows of x[row, column] one after another, giving out[column]."""
    for column in range(0, out.size, LANES):
        value = cast(start, out)
        for at in range(column, x.size, out.size):
            value = apply(join, value, cast(load(x, at), out))
        store(out, column, value)


@njit(**KERNEL)
def find_maxima(x: Array, labels: Array, out: Array, out_labels: Array) -> None:
    """The first maximum down each column of x[row, column], and its label. NaN is the greatest.

    `labels` has the rows of x, and its columns repeat across them. A label below 0 skips a value.
    """
    rows = x.size // out.size
    period = labels.size // rows
    for column in range(out.size):
        best, best_label, phase = x[column], -1, column % period
        for row in range(rows):
            value, label = x[row * out.size + column], labels[row * period + phase]
            if label >= 0 and (best_label < 0 or (best == best and not value <= best)):
                best, best_label = value, label
        out[column], out_labels[column] = best, best_label


@njit(**KERNEL)
def first_extreme(x: Array, length: int, largest: bool, out: Array) -> None:
    """The position in each row of `length` values. Of equal values, the first wins."""
    for row in range(out.size):
        best = start = row * length
        for i in range(start + 1, start + length):
            if x[i] > x[best] if largest else x[i] < x[best]:
                best = i
        out[row] = best - start
