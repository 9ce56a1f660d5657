"""Layer norm and softmax, over the last axis."""

import math

import numpy as np

from tests.oracles import steps
from tests.oracles.steps import f32, first, to_integer


def by_row(array, function):
    rows = array.reshape(-1, array.shape[-1]).tolist()
    values = [function(number, row) for number, row in enumerate(rows)]
    return np.array(values, array.dtype).reshape(array.shape)


def reference_moments(centred, scale, eps):
    n = len(centred)
    mean = f32(scale * sum(centred) / n)
    variance = f32(sum(d * d for d in centred) * scale * scale / n - float(mean * mean))
    return mean, f32(1 / np.sqrt(float(variance) + eps))


def hifi_moments(centred, scale, eps):
    n, scale = f32(len(centred)), f32(scale)
    mean = scale * f32(sum(centred)) / n
    variance = f32(sum(d * d for d in centred)) * (scale * scale) / n - mean * mean
    return mean, f32(1) / np.sqrt(variance + f32(eps))


def quantized_layer_norm(
    target, input, in_scale, in_zero_point, weight, bias, eps, output_scale, output_zero_point, **_
):
    scale, zero_point, dtype = first(in_scale), first(in_zero_point), input.dtype

    def exact(_, row):
        reals = [scale * (q - zero_point) for q in row]
        mean = math.fsum(reals) / len(row)
        deviation = math.sqrt(math.fsum((x - mean) ** 2 for x in reals) / len(row) + eps)
        values = [
            (x - mean) / deviation * float(w) + float(b)
            for x, w, b in zip(reals, weight, bias, strict=True)
        ]
        return [to_integer(v / output_scale, round, dtype, output_zero_point) for v in values]

    def in_float32(_, row):
        centred = [q - zero_point for q in row]
        if target.name == "hifi":
            mean, inverse = hifi_moments(centred, scale, eps)
            quantize, factor = steps.add_then_round_away, f32(1) / f32(output_scale)
        else:
            mean, inverse = reference_moments(centred, scale, eps)
            quantize, factor = steps.reference_quantizer(target), f32(1 / output_scale)
        values = [
            (f32(scale) * f32(d) - mean) * inverse * w + b
            for d, w, b in zip(centred, weight, bias, strict=True)
        ]
        return [quantize(v, factor, output_zero_point, dtype) for v in values]

    return by_row(input, exact if target.name == "exact" else in_float32)


def quantized_softmax(
    target, input, mask_type, pos, in_scale, in_zero_point, out_scale, out_zero_point, **ignored
):
    scale, zero_point, dtype = first(in_scale), first(in_zero_point), input.dtype
    out_scale, out_zero_point = first(out_scale), first(out_zero_point)

    def exact(row):
        powers = [math.exp(scale * (q - max(row))) for q in row]
        shares = [e / math.fsum(powers) for e in powers]
        return [to_integer(p / out_scale, round, dtype, out_zero_point) for p in shares]

    def in_float32(row):
        reals = [steps.dequantized(q, scale, zero_point) for q in row]
        powers = [f32(math.exp(x - max(reals))) for x in reals]
        inverse, factor = f32(1) / steps.float32_sum(0, powers), f32(1) / f32(out_scale)
        quantize = steps.reference_quantizer(target)
        return [quantize(e * inverse, factor, out_zero_point, dtype) for e in powers]

    def masked(number, row):
        if mask_type == 1 and first(pos) < 0:
            return [out_zero_point] * len(row)
        kept = row[: first(pos) + number + 1] if mask_type == 1 else row
        values = exact(kept) if target.name == "exact" else in_float32(kept)
        return values + [out_zero_point] * (len(row) - len(kept))

    return by_row(input, masked)
