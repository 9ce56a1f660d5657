"""MobileNetV2 in int8 with random weights, scaled so that no layer's output collapses."""

import math

import numpy as np

from tests.builders.tflite import Node, Op, build, constant

# Expansion, channels, repeats and first stride of each group of inverted residual blocks.
GROUPS = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def mobilenet_v2(side=224, seed=0):
    """The file of a model from [1, side, side, 3] to 1000 logits."""
    net = _Network(np.random.default_rng(seed))
    x = net.convolve(Node((1, side, side, 3), "int8", 1 / 64), 32, kernel=3, stride=2)
    for expansion, channels, repeats, stride in GROUPS:
        for block in range(repeats):
            y = net.convolve(x, x.shape[3] * expansion) if expansion > 1 else x
            y = net.convolve(y, None, kernel=3, stride=1 if block else stride)
            y = net.convolve(y, channels, activation="NONE")
            x = net.add("ADD", [x, y], _signed(y.shape)) if block else y
    x = net.convolve(x, 1280)
    x = net.add("MEAN", [x, constant([1, 2])], _rectified((1, 1280)), keep_dims=False)
    operands = [x, *net.weights(x, (1000, 1280), axis=0, per_channel=False)]
    net.add("FULLY_CONNECTED", operands, _signed((1, 1000)), fused_activation_function="NONE")
    return build(*net.ops)


def _signed(shape):
    return Node(shape, "int8", 0.07, 3)


def _rectified(shape):
    return Node(shape, "int8", 6 / 255, -128)


class _Network:
    def __init__(self, rng):
        self.rng, self.ops = rng, []

    def add(self, name, inputs, output, **options):
        self.ops.append(Op(name, inputs, [output], **options))
        return output

    def weights(self, x, shape, axis, per_channel=True):
        """He's initialisation, which keeps the variance from one layer to the next."""
        channels, spread = shape[axis], 40
        gain = 2 if x.zero_point == -128 else 1
        scale = math.sqrt(gain * channels / math.prod(shape)) / spread
        scales = scale * self.rng.uniform(0.7, 1.1, channels if per_channel else 1)
        values = self.rng.normal(0, spread, shape).round().clip(-127, 127).astype("int8")
        bias = (self.rng.normal(0, 0.1, channels) / (x.scale * scales)).astype("int32")
        return constant(values, scales, axis=axis), constant(bias, x.scale * scales)

    def convolve(self, x, channels, kernel=1, stride=1, activation="RELU6"):
        """A convolution, which is depthwise if `channels` is None."""
        side, depth = -(-x.shape[1] // stride), x.shape[3]
        y = (_signed if activation == "NONE" else _rectified)((1, side, side, channels or depth))
        options = {"stride_h": stride, "stride_w": stride, "fused_activation_function": activation}
        if channels:
            operands = [x, *self.weights(x, (channels, kernel, kernel, depth), axis=0)]
            return self.add("CONV_2D", operands, y, **options)
        operands = [x, *self.weights(x, (1, kernel, kernel, depth), axis=3)]
        return self.add("DEPTHWISE_CONV_2D", operands, y, depth_multiplier=1, **options)
