"""Loops of the plain PyTorch operators. Each sum is taken in order, in the type of `out`."""

from typing import Any

from numba import njit

from qdsp.arith.jit import KERNEL
from qdsp.arith.memory import load, store
from qdsp.arith.stage import Stage, apply
from qdsp.arith.vector import LANES, cast
from qdsp.tensor import Array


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
def multiply_matrices(left: Array, right: Array, rows: int, columns: int, out: Array) -> None:
    """out[b] = left[b] @ right[b]."""
    all_rows = out.size // columns
    depth = left.size // all_rows
    for row in range(all_rows):
        matrix = row // rows * depth * columns
        for column in range(0, columns, LANES):
            total = cast(0, out)
            for k in range(depth):
                total += load(right, matrix + k * columns + column) * left[row * depth + k]
            store(out, row * columns + column, total)


@njit(**KERNEL)
def choose(condition: Array, chosen: Array, otherwise: Array, out: Array) -> None:
    for i in range(out.size):
        out[i] = chosen[i] if condition[i] else otherwise[i]
