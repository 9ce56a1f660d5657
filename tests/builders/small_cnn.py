"""A three-layer .tflite network whose every layer shows how it rounds, and samples for it."""

import numpy as np

from tests.builders.tflite import Node, Op, build, constant

OPERATORS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
# The file's index of each layer's output.
LAYER_TENSORS = (3, 6, 9)


def small_cnn(name="image"):
    """Small weights keep the shifts short, where two roundings often differ from one."""
    rng = np.random.default_rng(0)
    x = Node((1, 4, 4, 2), "int8", 0.05, 3, name=name)
    hidden = Node((1, 4, 4, 4), "int8", 0.043, -2), Node((1, 4, 4, 4), "int8", 0.031, 1)
    y = Node((1, 10), "int8", 0.071, 5, name=name + " scores")

    def operands(source, shape, outputs, axis=0):
        weight = constant(rng.integers(-3, 4, shape, np.int8), 0.11, axis=axis)
        return [
            source,
            weight,
            constant(rng.integers(-50, 50, outputs, np.int32), source.scale * 0.11),
        ]

    window = {"padding": "SAME", "stride_w": 1, "stride_h": 1}
    return build(
        Op("CONV_2D", operands(x, (4, 3, 3, 2), 4), hidden[:1], **window),
        Op(
            "DEPTHWISE_CONV_2D",
            operands(hidden[0], (1, 3, 3, 4), 4, axis=3),
            hidden[1:],
            depth_multiplier=1,
            **window,
        ),
        Op("FULLY_CONNECTED", operands(hidden[1], (10, 64), 10), [y], keep_num_dims=False),
    )


def images(count):
    return np.random.default_rng(1).integers(-60, 60, (count, 1, 4, 4, 2), np.int8)
