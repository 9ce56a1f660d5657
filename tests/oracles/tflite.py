"""TFLite's arithmetic operators in Python integers, for what the interpreter cannot show."""

import math
from fractions import Fraction

import numpy as np

from tests.oracles.steps import (
    away,
    f32,
    real_scale,
    rescale_in_fixed_point,
    sat32,
    ties_down,
    ties_up,
)


def quantize_multiplier(real):
    fraction, shift = math.frexp(real)
    multiplier = away(fraction * 2**31)
    return (multiplier // 2, shift + 1) if multiplier == 2**31 else (multiplier, shift)


def _scale(node):
    return float(f32(node.scale))


def _each(function, *arrays):
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


class Oracle:
    """One operator of `tests.builders.tflite` on a target. No sum may leave 32 bits unless wide."""

    def __init__(self, op, target, multipliers="float64"):
        self.op, self.target, self.narrow = op, target, multipliers == "float32"
        self.exact, self.x, self.y = target.name == "exact", op.inputs[0], op.outputs[0]

    def run(self, *inputs):
        given = iter(inputs)
        operands = [
            (next(given) if node.value is None else node.value).astype(object) - node.zero_point
            for node in self.op.inputs
            if node is not None
        ]
        values = np.reshape(getattr(self, self.op.name.lower())(*operands), self.y.shape)
        if self.y.dtype == "float32":
            return values.astype(f32)
        return np.clip(values + self.y.zero_point, *self.limits()).astype(self.y.dtype)

    def limits(self):
        name = self.op.options.get("fused_activation_function", self.op.name)
        reals = {"RELU": (0, 1e30), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}.get(
            name, (-1e30, 1e30)
        )
        low, high = (self.y.zero_point + away(float(f32(r) / f32(self.y.scale))) for r in reals)
        return max(low, np.iinfo(self.y.dtype).min), min(high, np.iinfo(self.y.dtype).max)

    def rescale(self, value, first, second=1.0, divisor=None, *, wide=False, **rules):
        divisor = divisor or _scale(self.y)
        if self.exact:
            return round(value * Fraction(first) * Fraction(second) / Fraction(divisor))
        real = first * second / divisor
        if self.narrow and self.op.name in ("SUB", "RELU", "LEAKY_RELU"):
            real = float(f32(first) * f32(second) / f32(divisor))
        if self.narrow and self.op.name == "FULLY_CONNECTED" and self.op.inputs[1].scale.size == 1:
            real = float(f32(first) * f32(second)) / divisor
        multiplier, shift = quantize_multiplier(real)
        if wide:
            return ties_up(value * real_scale(min((multiplier + 2**15) >> 16, 32767) << 16, shift))
        return rescale_in_fixed_point(self.target, value, multiplier, shift, **rules)

    def weighted(self, dots, bias):
        narrow_bias = np.ndim(bias) and self.op.inputs[2].dtype == "int32"
        wide = self.x.dtype == "int16" and not narrow_bias
        scales = f32(self.op.inputs[1].scale).astype(float)
        totals = dots.astype(object) + bias
        return _each(lambda v, s: self.rescale(v, _scale(self.x), s, wide=wide), totals, scales)

    def taps(self, x, kernel):
        """[tap row, tap column, batch, row, column, channel], with 0 outside the image."""
        options, indices = self.op.options, []
        for axis, letter in ((1, "h"), (2, "w")):
            starts = np.arange(self.y.shape[axis]) * options[f"stride_{letter}"]
            offsets = np.arange(kernel[axis - 1]) * options.get(f"dilation_{letter}_factor", 1)
            cells = (
                offsets[:, None]
                + starts
                - max(starts[-1] + offsets[-1] + 1 - x.shape[axis], 0) // 2
            )
            indices.append(np.where((cells >= 0) & (cells < x.shape[axis]), cells, -1))
        padded = np.pad(x.astype("int64"), ((0, 0), (0, 1), (0, 1), (0, 0)))
        return np.array([[padded[:, i][:, :, j] for j in indices[1]] for i in indices[0]])

    def conv_2d(self, x, w, bias=0):
        groups = x.shape[3] // w.shape[3]
        parts = zip(
            np.split(self.taps(x, w.shape[1:3]), groups, 5), np.split(w, groups), strict=True
        )
        dots = [np.einsum("ijbhwc,oijc->bhwo", taps, own.astype("int64")) for taps, own in parts]
        return self.weighted(np.concatenate(dots, 3), bias)

    def depthwise_conv_2d(self, x, w, bias=0):
        taps = self.taps(x.repeat(self.op.options["depth_multiplier"], 3), w.shape[1:3])
        return self.weighted(np.einsum("ijbhwc,ijc->bhwc", taps, w[0].astype("int64")), bias)

    def fully_connected(self, x, w, bias=0):
        return self.weighted(x @ w.T, bias)

    def add(self, a, b):
        scales = [_scale(node) for node in self.op.inputs]
        sign = -1 if self.op.name == "SUB" else 1
        if self.exact:
            reals = a * Fraction(scales[0]) + sign * b * Fraction(scales[1])
            return _each(lambda v: self.rescale(v, 1.0), reals)
        bits, common = 20 if self.x.dtype == "int8" else 15, 2 * max(scales)
        a, b = (
            _each(lambda v, s: self.rescale(v << bits, s, divisor=common), values, scale)
            for values, scale in zip((a, b), scales, strict=True)
        )
        return _each(lambda v: self.rescale(v, common / 2**bits), a + sign * b)

    sub = add

    def mul(self, a, b):
        return _each(lambda v: self.rescale(v, *map(_scale, self.op.inputs)), a * b)

    def pooled(self, x):
        kernel = self.op.options["filter_height"], self.op.options["filter_width"]
        return self.taps(x, kernel), self.taps(np.ones(x.shape), kernel)

    def average_pool_2d(self, x):
        sums, counts = (part.sum((0, 1)) for part in self.pooled(x))
        means, zero_point = _each(Fraction, sums, counts), self.x.zero_point
        return _each(round, means) if self.exact else _each(away, means + zero_point) - zero_point

    def max_pool_2d(self, x):
        values, inside = self.pooled(x)
        return np.where(inside, values, -(2**20)).max((0, 1))

    def mean(self, x, axes):
        sums = x.sum(tuple(axes), keepdims=True)
        count = x.size // sums.size
        if self.exact:
            return _each(lambda v: self.rescale(Fraction(v, count), _scale(self.x)), sums)
        multiplier, shift = quantize_multiplier(_scale(self.x) / _scale(self.y))
        extra = math.floor(math.log2(count))
        fixed = (multiplier << extra) // count, shift - extra
        return _each(lambda v: rescale_in_fixed_point(self.target, v, *fixed), sums)

    def relu(self, x):
        return _each(lambda v: self.rescale(v, _scale(self.x)), x)

    def relu6(self, x):
        return x

    def leaky_relu(self, x):
        alpha = float(f32(self.op.options["alpha"]))
        on_nnlib = self.target.name == "hifi" and self.x.dtype == "int16"

        def one(v):
            # With a negative multiplier, ties down are the ties up of its size.
            down = on_nnlib and (v >= 0 or alpha >= 0)
            rules = {"fit_shift": sat32, "first_round": ties_down} if down else {}
            scaled = self.rescale(v, _scale(self.x), abs(alpha) if v < 0 else 1.0, **rules)
            return -scaled if v < 0 and alpha < 0 else scaled

        return _each(one, x)

    def quantize(self, x):
        if self.x.dtype != "float32":
            return self.relu(x)
        if self.exact:
            return _each(lambda v: round(v / _scale(self.y)), x)
        scale, x = f32(self.y.scale), x.astype(f32)
        return _each(away, x * (f32(1) / scale) if self.target.name == "hifi" else x / scale)

    def dequantize(self, x):
        return x * _scale(self.x)
