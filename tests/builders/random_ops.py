"""Seeded random arithmetic operators, with scales that keep most outputs off the type's ends."""

import functools
import math

import numpy as np

from tests.builders.tflite import Node, Op, constant

ACTIVATIONS = ("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")
# All that the interpreter accepts.
QUANTIZE_TYPES = {
    "float32": ("int8", "int16"),
    "int8": ("int8", "int16", "int32", "uint8"),
    "int16": ("int8", "int16", "int32"),
    "int32": ("int8", "int16"),
    "uint8": ("int8",),
}


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def sizes(rng, largest, count):
    return tuple(rng.integers(1, largest + 1, count).tolist())


def random_values(rng, shape, dtype):
    """Values over the whole type, with both ends of it more often than chance would have them."""
    if np.dtype(dtype).kind == "f":
        halves = rng.integers(-80, 80, shape) / 32
        return np.where(rng.random(shape) < 0.5, halves, rng.normal(0, 4, shape)).astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    margin = (high - low) // 32
    return np.clip(rng.integers(low - margin, high + margin, shape), low, high).astype(dtype)


def activation(rng, shape, dtype, reach=6.0):
    """A tensor for reals of about +-`reach`. Some scales are powers of two, which make ties."""
    scale = reach * 2 ** rng.uniform(-1, 1) / np.iinfo(dtype).max
    if rng.random() < 0.3:
        scale = 2.0 ** round(math.log2(scale))
    zero_point = pick(rng, -128, *rng.integers(-60, 61, 4).tolist()) if dtype == "int8" else 0
    return Node(tuple(shape), dtype, scale, zero_point + 128 * (dtype == "uint8"))


def weights_and_bias(rng, x, shape, axis, per_channel=True, bias_dtype=None):
    """Weights that keep the size of the reals, and a bias."""
    channels = shape[axis]
    scales = 2 ** rng.uniform(-1, 1, channels if per_channel else 1)
    scales /= 127 * math.sqrt(math.prod(shape) / channels)
    if rng.random() < 0.3:
        scales = 2 ** np.round(np.log2(scales))
    weights = constant(rng.integers(-127, 128, shape).astype("int8"), scales, axis=axis)
    bias = rng.normal(0, 1, channels) / (x.scale * scales)
    dtype = bias_dtype or {"int8": "int32", "int16": "int64"}[x.dtype]
    return weights, constant(bias.astype(dtype), x.scale * scales)


def window(rng, kernel, dilation=(1, 1)):
    """The input's and the output's height and width, and the options that relate them."""
    padding, strides = pick(rng, "SAME", "VALID"), pick(rng, (1, 1), (2, 2), sizes(rng, 3, 2))
    cut = [(k - 1) * d * (padding == "VALID") for k, d in zip(kernel, dilation, strict=True)]
    free = sizes(rng, 9, 2)
    size = [n + extra for n, extra in zip(free, cut, strict=True)]
    out = [-(-n // stride) for n, stride in zip(free, strides, strict=True)]
    return size, out, {"padding": padding, "stride_h": strides[0], "stride_w": strides[1]}


def fused(rng):
    return {"fused_activation_function": pick(rng, *ACTIVATIONS)}


def convolution(rng, name, dtype, bias_dtype=None, groups=1):
    kernel = pick(rng, (1, 1), (3, 3), sizes(rng, 5, 2), sizes(rng, 5, 2))
    dilation = pick(rng, (1, 1), (1, 1), sizes(rng, 3, 2))
    size, out, options = window(rng, kernel, dilation)
    options |= fused(rng) | {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
    batch, (depth, channels) = pick(rng, 1, 1, 2), sizes(rng, pick(rng, 4, 40), 2)
    shape, axis = (channels * groups, *kernel, depth), 0
    if name == "DEPTHWISE_CONV_2D":
        options["depth_multiplier"] = multiplier = pick(rng, 1, 1, 2, 3, 8)
        shape, axis = (1, *kernel, depth * multiplier), 3
    x = activation(rng, (batch, *size, depth * groups), dtype)
    weights, bias = weights_and_bias(rng, x, shape, axis, rng.random() < 0.8, bias_dtype)
    y = activation(rng, (batch, *out, shape[axis]), dtype)
    return Op(name, [x, weights, bias][: pick(rng, 3, 3, 3, 2)], [y], **options)


def fully_connected(rng, name, dtype, bias_dtype=None, per_channel=False):
    rows, (depth, channels) = sizes(rng, 3, pick(rng, 1, 2)), sizes(rng, 70, 2)
    keep = pick(rng, False, True)
    x = activation(rng, (*rows, depth), dtype)
    weights, bias = weights_and_bias(rng, x, (channels, depth), 0, per_channel, bias_dtype)
    y = activation(rng, (*rows, channels) if keep else (math.prod(rows), channels), dtype)
    operands = [x, weights, pick(rng, bias, bias, bias, None)]
    return Op(name, operands, [y], keep_num_dims=keep, **fused(rng))


def binary(rng, name, dtype):
    shape = sizes(rng, 6, pick(rng, 1, 2, 3, 4, 4))
    narrowed = [pick(rng, n, 1) for n in shape][rng.integers(len(shape)) :]
    shapes = pick(rng, (shape, shape), (shape, narrowed), (narrowed, shape))
    a, b = (activation(rng, some, dtype, pick(rng, 3, 3, 0.4)) for some in shapes)
    if rng.random() < 0.3:
        b.value = random_values(rng, b.shape, dtype)
    return Op(name, [a, b], [activation(rng, shape, dtype)], **fused(rng))


def pool(rng, name, dtype):
    kernel = sizes(rng, 5, 2)
    size, out, options = window(rng, kernel)
    batch, depth = pick(rng, 1, 2), *sizes(rng, 20, 1)
    x = activation(rng, (batch, *size, depth), dtype)
    y = Node((batch, *out, depth), dtype, x.scale, x.zero_point)
    return Op(
        name, [x], [y], filter_height=kernel[0], filter_width=kernel[1], **options, **fused(rng)
    )


def mean(rng, name, dtype):
    shape, keep = sizes(rng, 7, pick(rng, 2, 3, 4, 4)), pick(rng, False, True)
    axes = rng.choice(len(shape), pick(rng, 1, 2), replace=False).tolist()
    axes = pick(rng, axes, [1, 2] if len(shape) == 4 else [-1])
    out = np.zeros(shape).sum(tuple(axes), keepdims=keep).shape
    x = activation(rng, shape, dtype)
    y = pick(rng, activation(rng, out, dtype, 4), Node(out, dtype, x.scale, x.zero_point))
    return Op(name, [x, constant(axes)], [y], keep_dims=keep)


def unary(rng, name, dtype, out_dtype=None):
    shape = (*sizes(rng, 4, pick(rng, 0, 1, 3)), 67)
    x, y = (
        Node(shape, some) if some == "float32" else activation(rng, shape, some)
        for some in (dtype, out_dtype or dtype)
    )
    if y.dtype == "int32":
        y.scale = x.scale * 2 ** rng.uniform(-12, 1)
    if name == "RELU6":
        y.scale, y.zero_point = x.scale, x.zero_point
    alphas = (0.25, 0.2, 0.01, 1.5, 0, -0.25)
    return Op(name, [x], [y], **({"alpha": pick(rng, *alphas)} if name == "LEAKY_RELU" else {}))


def _forms():
    def form(make, name, dtype, label="", **choices):
        key = "-".join(filter(None, (name, dtype, label)))
        return key, functools.partial(make, name=name, dtype=dtype, **choices)

    for dtype in ("int8", "int16"):
        yield form(convolution, "CONV_2D", dtype)
        yield form(convolution, "CONV_2D", dtype, "grouped", groups=3)
        yield form(convolution, "DEPTHWISE_CONV_2D", dtype)
        yield form(fully_connected, "FULLY_CONNECTED", dtype)
        yield form(fully_connected, "FULLY_CONNECTED", dtype, "per_channel", per_channel=True)
        yield from (form(binary, name, dtype) for name in ("ADD", "SUB", "MUL"))
        yield from (form(pool, name, dtype) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"))
        yield form(mean, "MEAN", dtype)
        yield from (form(unary, name, dtype) for name in ("RELU", "RELU6", "LEAKY_RELU"))
    yield form(convolution, "CONV_2D", "int16", "int32_bias", bias_dtype="int32")
    yield form(fully_connected, "FULLY_CONNECTED", "int16", "int32_bias", bias_dtype="int32")
    yield form(
        fully_connected,
        "FULLY_CONNECTED",
        "int16",
        "int32_bias_per_channel",
        bias_dtype="int32",
        per_channel=True,
    )
    for source, targets in QUANTIZE_TYPES.items():
        yield from (form(unary, "QUANTIZE", source, target, out_dtype=target) for target in targets)
    for source in ("int8", "int16", "uint8"):
        yield form(unary, "DEQUANTIZE", source, out_dtype="float32")


# Each makes an operator from a random generator.
FORMS = dict(_forms())


def random_case(form, seed):
    """An operator, and an array for each of its inputs that is not a constant."""
    rng = np.random.default_rng(seed)
    op = FORMS[form](rng)
    inputs = [node for node in op.inputs if node is not None and node.value is None]
    return op, [random_values(rng, node.shape, node.dtype) for node in inputs]
