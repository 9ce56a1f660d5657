"""Fused plans give the bits of unfused ones. test_instruction_sets.py repeats this for each set."""

import numpy as np
import pytest

import qdsp
from tests.builders.networks import Network
from tests.builders.tflite import build
from tests.support import assert_same_bits

CHANNELS = (1, 3, 8, 16, 24, 40, 65, 120)


def random_graph(seed, dtype="int8"):
    """A chain of convolutions, pads, reshapes and residual sums, some read more than once."""
    net = Network(dtype, seed)
    rng = net.rng

    def pair(most):
        return tuple(rng.integers(1, most + 1, 2).tolist())

    space = [(23, 1), (1, 17), (9, 7), (14, 25)][seed % 4]
    made = [net.signed((1 + (seed % 5 == 0), *space, int(rng.choice(CHANNELS))))]
    for _ in range(12):
        x, activation = made[-1], str(rng.choice(["NONE", "RELU", "RELU6"]))
        twins = [other for other in made[:-1] if other.shape == x.shape]
        kind = rng.choice(["pointwise", "dense", "depthwise", "pad", "reshape", "sum", "sum"])
        channels = None if kind == "depthwise" else int(rng.choice(CHANNELS))
        if kind == "sum" and twins:
            made.append(net.join(str(rng.choice(["ADD", "SUB"])), x, twins[0], activation))
        elif kind == "pad":
            made.append(net.pad(x, rng.integers(0, 3, (2, 2)).tolist()))
        elif kind == "reshape":
            made.append(net.reshape(x, (x.shape[0], x.shape[2], x.shape[1], x.shape[3])))
        elif kind in ("pointwise", "sum"):
            channels = x.shape[3] if kind == "sum" else channels
            made.append(net.convolve(x, channels, activation=activation))
        else:
            kernel, stride, dilation = pair(4), pair(2), pair(1 + (rng.random() < 0.3))
            fits = min(x.shape[1:3]) > 7 and rng.random() < 0.5
            padding = "VALID" if fits else "SAME"
            made.append(net.convolve(x, channels, kernel, stride, activation, padding, dilation))
    # Two outputs: the end of the chain, and a tensor that a later layer also reads.
    return build(*net.ops, outputs=[made[-1], made[int(rng.integers(1, 12))]])


def random_input(model, seed):
    (tensor,) = model.inputs
    values = np.random.default_rng(seed).integers(-128, 128, (2, *tensor.shape))
    return values.astype(tensor.dtype)


@pytest.mark.parametrize("backend", ["reference", "reference:rounding=single"])
def test_a_run_gives_what_a_trace_does(backend):
    for seed in range(60):
        model = qdsp.load(random_graph(seed))
        xs = random_input(model, seed)
        layers = {layer.outputs[0]: number for number, layer in enumerate(model.layers)}
        traces = [model.trace(x, backend=backend) for x in xs]
        for tensor, fused in zip(model.outputs, model.run_batch(xs, backend=backend), strict=True):
            assert_same_bits(fused, np.stack([trace[layers[tensor]] for trace in traces]))
