"""Linear, fully connected, matmul and the float example."""

from functools import partial

import numpy as np

from tests.oracles import steps
from tests.oracles.steps import clamp, f32, first, tabulate


def products(xs, x_zero_point, ws, w_zero_point):
    return [(int(x) - x_zero_point) * (int(w) - w_zero_point) for x, w in zip(xs, ws, strict=True)]


def nnlib_matmul(target, terms, bias, multiplier, shift, dtype):
    total = steps.hifi_accumulator(target, sum(terms), bias)
    return steps.rescale_in_fixed_point(target, total, multiplier, shift, steps.wrap)


def nnlib_fully_connected(target, terms, bias, multiplier, shift, dtype):
    unsigned = dtype == np.uint8
    saturates = unsigned and target.core == "hifi4" and len(terms) % 4 != 0
    total = steps.hifi_accumulator(target, sum(terms), bias, saturates)
    fit_shift = steps.wrap if unsigned else steps.sat32
    return steps.rescale_in_fixed_point(target, total, multiplier, shift, fit_shift)


def linear(
    nnlib_kernel,
    target,
    src,
    weight,
    bias,
    src_zero_point,
    weight_zero_point,
    out_multiplier,
    out_shift,
    out_zero_point,
    offset=None,
):
    channels, dtype = len(weight), src.dtype
    default_overload = any(np.ndim(p) for p in (weight_zero_point, out_multiplier, out_shift))
    # Of these operators, only the 8-bit linear is specified for the early revision.
    early = target.revision == "2025-01" and nnlib_kernel is nnlib_matmul and dtype != np.int16
    sums_in_float = early and default_overload
    biases = [0] * channels if bias is None else bias.tolist()
    multipliers = np.broadcast_to(out_multiplier, channels).tolist()
    shifts = np.broadcast_to(out_shift, channels).tolist()

    def value(*index):
        row, j = index[:-1], index[-1]
        terms = products(src[row], src_zero_point, weight[j], first(weight_zero_point))
        if target.name == "exact":
            scaled = round((biases[j] + sum(terms)) * steps.real_scale(multipliers[j], shifts[j]))
            return clamp(scaled + out_zero_point, dtype)
        if target.name == "hifi" and dtype != np.int16:
            scaled = nnlib_kernel(target, terms, biases[j], multipliers[0], shifts[0], dtype)
            return clamp(scaled + out_zero_point, dtype)
        if sums_in_float:
            total = steps.float32_sum(biases[j], terms)
        else:
            total = steps.wrap(biases[j] + sum(terms))
        return steps.rescale_in_float(
            target, total, multipliers[j], shifts[j], out_zero_point, dtype
        )

    return tabulate((*src.shape[:-1], channels), dtype, value)


quantized_linear = partial(linear, nnlib_matmul)
quantized_fully_connected = partial(linear, nnlib_fully_connected)


def quantized_matmul(target, X, X_zero_point, Y, Y_zero_point, bias, transposed, **output):
    weights = Y if transposed else Y.swapaxes(-1, -2)
    on_nnlib = target.name == "hifi" and X.dtype.itemsize == 1
    if on_nnlib and not transposed and X.shape[-2] == Y.shape[-1]:
        weights = Y.reshape(X.shape).swapaxes(-1, -2).reshape(X.shape)
    out = np.empty((*X.shape[:-1], weights.shape[-2]), X.dtype)
    for batch in np.ndindex(X.shape[:-2]):
        out[batch] = quantized_linear(
            target, X[batch], weights[batch], None, X_zero_point, Y_zero_point, **output
        )
    return out


def linear_scratch_example(target, input, weight, bias):
    number = float if target.name == "exact" else f32

    def value(i, j):
        total = number(0)
        for x, w in zip(input[i], weight[j], strict=True):
            total = total + number(x) * number(w)
        return total if bias is None else total + number(bias[j])

    return tabulate((len(input), len(weight)), f32, value)
