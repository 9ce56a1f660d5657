"""Embedding tables of 8, 4 and 2 bits."""

from functools import partial

import numpy as np

from tests.oracles.steps import f32, nearest, tabulate


def stored_value(bits, row, j):
    if bits == 4:
        high, low = divmod(int(row[j // 2]), 16)
        return (low if j % 2 else high) - 8
    if bits == 2:
        return (int(row[j // 4]) >> 2 * (j % 4) & 3) - 2
    return int(row[j])


def embedding(
    bits, target, weight, weight_scales, weight_zero_points, indices, dtype=None, **ignored
):
    dtype = np.dtype(dtype or weight_scales.dtype)
    width = weight.shape[1] * 8 // bits
    scales = weight_scales.reshape(len(weight), -1)
    zero_points = np.zeros(scales.shape) if weight_zero_points is None else weight_zero_points
    zero_points = zero_points.reshape(scales.shape)
    number = float if target.name == "exact" else f32

    def value(*index):
        row, j = indices[index[:-1]], index[-1]
        group = j // (width // scales.shape[1])
        centred = number(stored_value(bits, weight[row], j)) - number(zero_points[row, group])
        return nearest(float(centred * number(scales[row, group])), dtype)

    with np.errstate(over="ignore"):
        return tabulate((*indices.shape, width), dtype, value)


embedding_byte = quantized_embedding_byte = partial(embedding, 8)
embedding_4bit = partial(embedding, 4)
embedding_2bit = partial(embedding, 2)
