"""Quantize, dequantize, requantize, add, mul and relu."""

import operator
from functools import partial

import numpy as np

from tests.oracles import steps
from tests.oracles.steps import clamp, dequantized, each, f32, first, tabulate, to_integer


def by_position(array, dtype, in_pair, left_over):
    """HiFi's vector loops take two elements at a time, then an odd last one."""
    flat, paired = array.ravel().tolist(), array.size - array.size % 2
    values = [*map(in_pair, flat[:paired]), *map(left_over, flat[paired:])]
    return np.array(values, dtype).reshape(array.shape)


def quantize_per_tensor(target, input, scale, zero_point, dtype, **ignored):
    if target.name == "exact":
        return each(input, dtype, lambda x: to_integer(x / scale, round, dtype, zero_point))
    if target.name == "hifi" and np.dtype(dtype) == np.int8:
        inverse = f32(1) / f32(scale)
        return each(
            input, dtype, lambda x: to_integer(f32(x) * inverse, steps.away, dtype, zero_point)
        )
    parameters = {"factor": f32(1 / scale), "zero_point": zero_point, "dtype": dtype}
    if target.name == "hifi":
        in_pair = partial(steps.fuse_then_round_away, **parameters)
        return by_position(input, dtype, in_pair, partial(steps.add_then_round_away, **parameters))
    return each(input, dtype, partial(steps.reference_quantizer(target), **parameters))


def dequantize_per_tensor(target, input, scale, zero_point, **ignored):
    if target.name == "exact":
        return each(input, f32, lambda q: scale * (q - zero_point))
    plain = partial(dequantized, scale=scale, zero_point=zero_point)
    if target.name == "hifi":
        return by_position(input, f32, lambda q: (f32(q) - f32(zero_point)) * f32(scale), plain)
    return each(input, f32, plain)


def requantize(target, input, in_scale, in_zero_point, out_scale, out_zero_point, out_dtype):
    in_scale, in_zero_point, out_scale, out_zero_point = map(
        first, (in_scale, in_zero_point, out_scale, out_zero_point)
    )

    def value(q):
        if target.name == "exact":
            real = in_scale * (q - in_zero_point)
            return to_integer(real / out_scale, round, out_dtype, out_zero_point)
        real = dequantized(q, in_scale, in_zero_point)
        quantize = steps.reference_quantizer(target)
        return quantize(real, f32(1 / out_scale), out_zero_point, out_dtype)

    return each(input, out_dtype, value)


def binary(
    combine, target, X, X_scale, X_zero_point, Y, Y_scale, Y_zero_point, out_scale, out_zero_point
):
    X, Y = np.broadcast_arrays(X, Y)
    X_scale, X_zero_point, Y_scale, Y_zero_point = map(
        first, (X_scale, X_zero_point, Y_scale, Y_zero_point)
    )
    quantize = steps.reference_quantizer(target)
    if target.name == "hifi" and combine is operator.add:
        quantize = steps.add_then_round_away

    def value(*index):
        x, y = int(X[index]), int(Y[index])
        if target.name == "exact":
            real = combine(X_scale * (x - X_zero_point), Y_scale * (y - Y_zero_point))
            return to_integer(real / out_scale, round, X.dtype, out_zero_point)
        real = combine(dequantized(x, X_scale, X_zero_point), dequantized(y, Y_scale, Y_zero_point))
        return quantize(real, f32(1) / f32(out_scale), out_zero_point, X.dtype)

    return tabulate(X.shape, X.dtype, value)


quantized_add = partial(binary, operator.add)
quantized_mul = partial(binary, operator.mul)


def quantized_relu(target, X, X_zero_point, out_zero_point, out_multiplier, out_shift):
    default_overload = any(np.ndim(p) for p in (X_zero_point, out_multiplier, out_shift))
    zero_point, multiplier, shift = map(first, (X_zero_point, out_multiplier, out_shift))

    def value(x):
        if target.name == "hifi":
            # nnlib's relu only clamps, and after 2025-01 it gets the limits of the whole type.
            x = max(x, zero_point) if target.revision == "2025-01" else x
            scaled = steps.rescale_in_fixed_point(
                target, x - zero_point, multiplier, shift, steps.sat32, steps.ties_down
            )
            return clamp(scaled + out_zero_point, X.dtype)
        above = max(x - zero_point, 0)
        if target.name == "exact":
            scaled = round(above * steps.real_scale(multiplier, shift))
            return clamp(scaled + out_zero_point, X.dtype)
        if default_overload and X.dtype == np.int8:
            above = steps.wrap(above, bits=8)
        return steps.rescale_in_float(target, above, multiplier, shift, out_zero_point, X.dtype)

    return each(X, X.dtype, value)
