"""The six convolutions, each rearranged into one channel-first, two-dimensional form."""

from fractions import Fraction
from functools import partial

import numpy as np

from tests.oracles import steps
from tests.oracles.steps import clamp, f32, first, tabulate


def hifi_path(op, x, weight, stride, padding, dilation, groups, weight_zero_point):
    """What a HiFi build runs: "nnlib", its own float "loop", or the "reference" kernel."""
    unsigned, dilated = x.dtype == np.uint8, max(dilation) > 1
    if x.dtype == np.int16:
        return "reference"
    if op.startswith("conv2d") and dilated:
        return "loop"
    in_nnlib = {
        "conv2d_nhwc": not (unsigned or weight_zero_point) and (groups == 1 or weight.ndim == 3),
        "conv2d_nchw": groups in (1, x.shape[1]),
        "conv1d_ncl": not (dilated or stride[-1] > 1 or (unsigned and groups > 1)),
        "conv1d_nlc": not (dilated or stride[-1] > 1 or groups > 1),
        "depthwise_conv1d_ncl": False,
        "depthwise_conv1d_nlc": not dilated,
    }[op]
    return "nnlib" if in_nnlib else "reference"


def output_stage(target, path, bias_scale, out_scale, zero_point, dtype):
    inverse = f32(1) / f32(out_scale)

    def exact(bias, terms):
        scale = Fraction(bias_scale) / Fraction(out_scale)
        return clamp(round((bias + sum(terms)) * scale) + zero_point, dtype)

    def nnlib(bias, terms):
        multiplier = steps.sat32(int(float(f32(bias_scale) * inverse) * 2**31))
        total = steps.hifi_accumulator(target, sum(terms), bias)
        return clamp(steps.rescale_in_fixed_point(target, total, multiplier, 0) + zero_point, dtype)

    def in_float(bias, terms):
        own_loop = path == "loop"
        quantize = steps.add_then_round_away if own_loop else steps.reference_quantizer(target)
        real = f32(bias_scale) * steps.float32_sum(bias, terms)
        return quantize(real, inverse, zero_point, dtype)

    return {"exact": exact, "nnlib": nnlib}.get(path, in_float)


def convolve(x, weight, bias, stride, padding, dilation, groups, channel_last, stage, dtype):
    """`x` is [B, C, H, W] and `weight` [O, I, KH, KW], both with their zero points removed."""
    outputs, depth, *kernel = weight.shape
    sizes = [
        (x.shape[2 + a] + 2 * padding[a] - dilation[a] * (kernel[a] - 1) - 1) // stride[a] + 1
        for a in (0, 1)
    ]
    taps = list(np.ndindex(depth, *kernel))
    if channel_last:
        taps.sort(key=lambda tap: tap[1:])

    def value(b, o, i, j):
        terms = []
        for c, kh, kw in taps:
            h = i * stride[0] - padding[0] + kh * dilation[0]
            w = j * stride[1] - padding[1] + kw * dilation[1]
            if 0 <= h < x.shape[2] and 0 <= w < x.shape[3]:
                channel = o // (outputs // groups) * depth + c
                terms.append(int(x[b, channel, h, w]) * int(weight[o, c, kh, kw]))
        return stage(0 if bias is None else int(bias[o]), terms)

    return tabulate((len(x), outputs, *sizes), dtype, value)


def convolution(
    op,
    target,
    input,
    weight,
    bias,
    stride,
    padding,
    dilation,
    groups,
    input_zero_point,
    weight_zero_point,
    bias_scale,
    out_scale,
    out_zero_point,
    **ignored,
):
    x, dtype, weight_zero_point = input, input.dtype, first(weight_zero_point)
    channel_last, flat = op.endswith("c"), "1d" in op
    if flat:
        stride, padding, dilation = (1, stride[-1]), (0, padding[-1]), (1, dilation[-1])

    path = target.name
    if path == "hifi":
        path = hifi_path(op, x, weight, stride, padding, dilation, groups, weight_zero_point)
    nnlib_takes_bytes = input_zero_point <= 127 and out_zero_point <= 127
    if path == "nnlib" and op == "depthwise_conv1d_nlc" and nnlib_takes_bytes:
        x, weight = x.view(np.int8), weight.view(np.int8)
    if path == "nnlib" and x.dtype == np.int8:
        weight_zero_point = 0
    if path == "nnlib" and op == "conv1d_nlc" and x.dtype == np.int8 and padding[-1]:
        weight = np.zeros_like(weight)  # Every window lies in the padding.
    stage = output_stage(target, path, first(bias_scale), out_scale, out_zero_point, x.dtype)
    out_type = x.dtype

    if weight.ndim < x.ndim:
        weight = np.moveaxis(weight, -1, 0)[..., None]
    if channel_last:
        x, weight = np.moveaxis(x, -1, 1), np.moveaxis(weight, -1, 1)
    if flat:
        x, weight = x[:, :, None], weight[:, :, None]
    x, weight = x.astype(int) - input_zero_point, weight.astype(int) - weight_zero_point
    out = convolve(
        x, weight, bias, stride, padding, dilation, groups, channel_last, stage, out_type
    ).view(dtype)
    if flat:
        out = out[:, :, 0]
    return np.moveaxis(out, 1, -1) if channel_last else out


quantized_conv2d_nchw = partial(convolution, "conv2d_nchw")
quantized_conv2d_nhwc = partial(convolution, "conv2d_nhwc")
quantized_conv1d_ncl = partial(convolution, "conv1d_ncl")
quantized_conv1d_nlc = partial(convolution, "conv1d_nlc")
quantized_depthwise_conv1d_ncl = partial(convolution, "depthwise_conv1d_ncl")
quantized_depthwise_conv1d_nlc = partial(convolution, "depthwise_conv1d_nlc")
