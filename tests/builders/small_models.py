"""Small models for planted mistakes, and the plants that need a layer which no shared model has."""

import numpy as np

from tests.builders.firmware import Firmware, Planted
from tests.builders.tflite import Node, Op, build, constant


def dense(weight, scales=0.01, *, dtype="int8", bias="int32", out_scale=0.5, x=None, **options):
    x = x or Node((1, weight.shape[1]), dtype, 0.05)
    y = Node((1, len(weight)), dtype, out_scale)
    biases = constant(np.arange(len(weight), dtype=bias), np.multiply(scales, 0.05))
    return Op(
        "FULLY_CONNECTED",
        [x, constant(weight, scales), biases],
        [y],
        keep_num_dims=False,
        **options,
    )


def weights(*shape, seed=0):
    return np.random.default_rng(seed).integers(-127, 128, shape, np.int8)


def _on_other_model(meant, run, xs, layer=0):
    board = Firmware(build(meant), xs)
    return board, Planted(board.run(xs, build(run)), layer=layer)


def sums_in_32_bits():
    """With an int32 bias, TFLite Micro sums a 16x8 layer in 32 bits."""
    weight = np.random.default_rng(0).integers(120, 128, (8, 600), np.int8)
    xs = np.random.default_rng(1).integers(27000, 32768, (20, 1, 600), np.int16)
    meant, run = (dense(weight, dtype="int16", bias=b, out_scale=60.0) for b in ("int64", "int32"))
    return _on_other_model(meant, run, xs)


def dense_scales_ignored():
    scales = np.linspace(0.01, 0.02, 8)
    meant, run = dense(weights(8, 16), scales), dense(weights(8, 16), scales[0])
    return _on_other_model(meant, run, weights(20, 1, 16, seed=1))


def relu_dropped():
    meant = dense(weights(8, 16), fused_activation_function="RELU")
    return _on_other_model(meant, dense(weights(8, 16)), weights(20, 1, 16, seed=1))


def heads_exchanged(sizes=(6, 6)):
    x = Node((1, 16), "int8", 0.05)
    heads = [dense(weights(size, 16, seed=k), x=x) for k, size in enumerate(sizes)]
    data = build(*heads, outputs=[head.outputs[0] for head in heads])
    board = Firmware(data, weights(20, 1, 16, seed=5))
    return board, Planted(dict(zip(board.healthy, reversed(board.healthy.values()), strict=True)))


BUILT = {
    "sums_in_32_bits": ("accumulator_width", sums_in_32_bits),
    "dense_scales_ignored": ("known_defect", dense_scales_ignored),
    "relu_dropped": ("activation_dropped", relu_dropped),
    "heads_exchanged": ("output_order", heads_exchanged),
}


def rgb_cnn():
    """A file and its samples: a convolution, a depthwise one and a dense layer, on pictures."""
    rng = np.random.default_rng(0)
    x, y = Node((1, 6, 6, 3), "int8", 0.05, -20), Node((1, 10), "int8", 0.9, 5)
    hidden = Node((1, 6, 6, 4), "int8", 0.2, -2), Node((1, 6, 6, 4), "int8", 0.2, 1)
    scales, window = [0.005, 0.008, 0.003, 0.006], {"padding": "SAME", "stride_w": 1, "stride_h": 1}

    def operands(source, shape, scale, axis=0):
        bias = rng.integers(-200, 200, shape[axis], np.int32)
        weight = constant(rng.integers(-127, 128, shape, np.int8), scale, axis=axis)
        return [source, weight, constant(bias, np.multiply(scale, source.scale))]

    first, second = operands(x, (4, 3, 3, 3), scales), operands(hidden[0], (1, 3, 3, 4), scales, 3)
    data = build(
        Op("CONV_2D", first, hidden[:1], fused_activation_function="RELU", **window),
        Op("DEPTHWISE_CONV_2D", second, hidden[1:], depth_multiplier=1, **window),
        Op("FULLY_CONNECTED", operands(hidden[1], (10, 144), 0.004), [y], keep_num_dims=False),
    )
    return data, rng.integers(-100, 100, (12, *x.shape), np.int8)


def recurrent():
    """A file and its samples: an SVDF, which remembers four steps, and a dense layer."""
    x, hidden = Node((1, 8), "int8", 0.05), Node((1, 6), "int8", 0.05)
    state = Node((1, 24), "int16", 0.001, is_variable=True)
    times = constant(weights(6, 4, seed=2).astype(np.int16) * 100, 2e-5)
    operands = [x, constant(weights(6, 8), 0.005), times, constant([0] * 6, 2e-8), state]
    data = build(
        Op("SVDF", operands, [hidden], rank=1), dense(weights(5, 6), x=hidden, out_scale=0.1)
    )
    return data, weights(20, 1, 8, seed=3)
