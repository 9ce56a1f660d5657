"""Whole networks with random weights, scaled so that no layer's output collapses.

`dtype` is that of the activations: "int8", "int16" with int8 weights, or "float32".
"""

import math

import numpy as np

from tests.builders.tflite import Node, Op, build, constant

# Expansion, channels, repeats and first stride of each group of inverted residual blocks.
MOBILENET_GROUPS = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def mobilenet_v2(image=(224, 224, 3), width=1.0, classes=1000, explicit_pads=False, dtype="int8"):
    """`width` scales the channels. With `explicit_pads`, a PAD comes before each stride."""

    def scaled(channels):
        return max(8, int(channels * width + 4) // 8 * 8)

    net = Network(dtype)
    x = net.convolve(net.signed((1, *image)), scaled(32), (3, 3), (2, 2))
    for expansion, channels, repeats, first_stride in MOBILENET_GROUPS:
        for block in range(repeats):
            y = net.convolve(x, x.shape[3] * expansion) if expansion > 1 else x
            stride, padding = 1 if block else first_stride, "SAME"
            if explicit_pads and stride > 1:
                y, padding = net.pad(y, [(size % 2, 1) for size in y.shape[1:3]]), "VALID"
            y = net.convolve(y, None, (3, 3), (stride, stride), padding=padding)
            y = net.convolve(y, scaled(channels), activation="NONE")
            x = net.join("ADD", x, y) if y.shape == x.shape else y
    net.dense(net.mean(net.convolve(x, max(scaled(1280), 256))), classes)
    return build(*net.ops)


def temporal_network(channels=40, blocks=3, repeats=4, dtype="int8"):
    """A keyword spotter in the manner of TENet: inverted residual blocks over 98 frames."""
    net = Network(dtype)
    x = net.reshape(net.signed((1, 98, 40)), (1, 98, 1, 40))
    x = net.convolve(x, channels, (3, 1), activation="RELU")
    for stride in ((2, 1), *[(1, 1)] * (repeats - 1)) * blocks:
        y = net.convolve(x, 3 * channels, activation="RELU")
        y = net.convolve(y, None, (9, 1), stride, activation="RELU")
        y = net.convolve(y, channels, activation="NONE")
        if y.shape != x.shape:
            x = net.convolve(x, channels, stride=stride, activation="RELU")
        x = net.join("ADD", x, y, "RELU")
    x = net.reshape(net.pool("AVERAGE_POOL_2D", x, x.shape[1:3]), (1, channels))
    net.softmax(net.dense(x, 12))
    return build(*net.ops)


class Network:
    """Each method appends a layer to `ops` and returns its output."""

    def __init__(self, dtype="int8", seed=0):
        self.dtype, self.rng, self.ops = dtype, np.random.default_rng(seed), []

    def _tensor(self, shape, scale, zero_point):
        if self.dtype == "float32":
            return Node(shape, self.dtype)
        if self.dtype == "int16":
            return Node(shape, self.dtype, scale / 128)
        return Node(shape, self.dtype, scale, zero_point)

    def signed(self, shape):
        return self._tensor(shape, self.rng.uniform(0.05, 0.09), int(self.rng.integers(-9, 9)))

    def activated(self, shape, activation):
        if activation == "NONE":
            return self.signed(shape)
        scale = 6 / 255 if activation == "RELU6" else self.rng.uniform(0.03, 0.05)
        return self._tensor(shape, scale, -128)

    def add(self, name, inputs, output, **options):
        self.ops.append(Op(name, inputs, [output], **options))
        return output

    def weights(self, x, shape, axis, per_channel=True):
        """He's initialisation, which keeps the variance from one layer to the next."""
        channels, spread = shape[axis], 40
        gain = 2 if x.zero_point == -128 else 1
        scale = math.sqrt(gain * channels / math.prod(shape)) / spread
        scales = scale * self.rng.uniform(0.7, 1.1, channels if per_channel else 1)
        values = self.rng.normal(0, spread, shape).round().clip(-127, 127)
        bias = self.rng.normal(0, 0.1, channels)
        if self.dtype == "float32":
            return constant(np.float32(values * scale)), constant(np.float32(bias))
        bias = (bias / (x.scale * scales)).astype("int32" if self.dtype == "int8" else "int64")
        return constant(values.astype("int8"), scales, axis=axis), constant(bias, x.scale * scales)

    def convolve(
        self,
        x,
        channels,
        kernel=(1, 1),
        stride=(1, 1),
        activation="RELU6",
        padding="SAME",
        dilation=(1, 1),
    ):
        """A convolution, which is depthwise if `channels` is None."""
        reach = [(k - 1) * d * (padding == "VALID") for k, d in zip(kernel, dilation, strict=True)]
        space = [-(-(x.shape[1 + axis] - reach[axis]) // stride[axis]) for axis in (0, 1)]
        y = self.activated((x.shape[0], *space, channels or x.shape[3]), activation)
        options = {
            "stride_h": stride[0],
            "stride_w": stride[1],
            "dilation_h_factor": dilation[0],
            "dilation_w_factor": dilation[1],
            "padding": padding,
            "fused_activation_function": activation,
        }
        if channels:
            operands = [x, *self.weights(x, (channels, *kernel, x.shape[3]), axis=0)]
            return self.add("CONV_2D", operands, y, **options)
        operands = [x, *self.weights(x, (1, *kernel, x.shape[3]), axis=3)]
        return self.add("DEPTHWISE_CONV_2D", operands, y, depth_multiplier=1, **options)

    def dense(self, x, outputs):
        operands = [x, *self.weights(x, (outputs, x.shape[-1]), axis=0, per_channel=False)]
        y = self.signed((math.prod(x.shape[:-1]), outputs))
        return self.add("FULLY_CONNECTED", operands, y, fused_activation_function="NONE")

    def join(self, name, left, right, activation="NONE"):
        y = self.activated(left.shape, activation)
        return self.add(name, [left, right], y, fused_activation_function=activation)

    def pad(self, x, margins):
        """`margins` has a pair for the height and one for the width."""
        widths = np.array([(0, 0), *margins, (0, 0)], "int32")
        shape = tuple((widths.sum(1) + x.shape).tolist())
        return self.add("PAD", [x, constant(widths)], like(x, shape))

    def reshape(self, x, shape):
        return self.add("RESHAPE", [x, constant(shape)], like(x, shape))

    def pool(self, name, x, size):
        shape = (x.shape[0], x.shape[1] // size[0], x.shape[2] // size[1], x.shape[3])
        window = {"filter_height": size[0], "filter_width": size[1], "padding": "VALID"}
        return self.add(name, [x], like(x, shape), stride_h=size[0], stride_w=size[1], **window)

    def mean(self, x):
        y = like(x, (x.shape[0], x.shape[3]))
        return self.add("MEAN", [x, constant([1, 2])], y, keep_dims=False)

    def softmax(self, x):
        return self.add("SOFTMAX", [x], self._tensor(x.shape, 1 / 256, -128), beta=1.0)


def like(x, shape):
    return Node(shape, x.dtype, x.scale, x.zero_point)
