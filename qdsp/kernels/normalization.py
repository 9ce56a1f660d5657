"""Floating-point kernels over the last axis. Their sums run from left to right."""

import math

import numpy as np
from numba import njit

from qdsp.arith.stage import Position, Stage, apply
from qdsp.arith.steps import INT32_MAX
from qdsp.simd.jit import KERNEL
from qdsp.simd.memory import load, store
from qdsp.simd.vector import LANES
from qdsp.tensor import Array


@njit(**KERNEL)
def layer_norm(
    x: Array,
    zero_point: int,
    statistics: Stage,
    dequantize: Stage,
    weight: Array,
    bias: Array,
    overflows: Array,
    out: Array,
) -> None:
    """out = (dequantize(x) - mean) * inverse deviation * weight + bias, per row of weight.size."""
    length = weight.size
    for first in range(0, x.size, length):
        total = squares = np.int64(0)
        for i in range(first, first + length):
            centered = np.int64(x[i]) - zero_point
            total += centered
            squares += centered * centered
        overflows[0] += squares > INT32_MAX
        mean, inverse = apply(statistics, total, squares)
        for i in range(0, length, LANES):
            real = apply(dequantize, load(x, first + i), Position(0, length - i))
            store(out, first + i, (real - mean) * inverse * load(weight, i) + load(bias, i))


@njit(**KERNEL)
def softmax(values: Array, length: int, position: Array, causal: bool, by_reciprocal: bool) -> None:
    """In place. If `causal`, row r keeps columns 0 to position[0] + r, and the rest become 0."""
    real = values.dtype.type
    for number in range(values.size // length):
        row = values[number * length : (number + 1) * length]
        kept = length
        if causal:
            kept = 0 if position[0] < 0 else min(min(position[0], length) + number + 1, length)
        largest, total = row[0], real(0)
        for i in range(kept):
            largest = max(largest, row[i])
        for i in range(kept):
            row[i] = math.exp(np.float64(row[i] - largest))
            total += row[i]
        for i in range(kept):
            row[i] = row[i] * (real(1) / total) if by_reciprocal else row[i] / total
        row[kept:] = 0
