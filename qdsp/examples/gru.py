"""A GRU in PyTorch's form, with int8 weights, inputs and state. One kernel calls another."""

from typing import Any

import numpy as np

import qdsp

# The gates' sums have 12 fraction bits, and the state, which lies in -1..1, has 7.
GATE_SCALE, STATE_SCALE = 2.0**-12, 2.0**-7
# The weight[3 * units, inputs], its int32 bias, and the multiplier and shift to GATE_SCALE.
Dense = tuple[np.ndarray, np.ndarray, int, int]


@qdsp.kernel
def gates(dsp: Any, x: np.ndarray, layer: Dense) -> np.ndarray:
    """The reset, update and candidate sums, as floats."""
    weight, bias, multiplier, shift = layer
    y = np.empty(weight.shape[0], np.float32)
    for n in range(y.size):
        total = 0
        for k in range(x.size):
            total += x[k] * weight[n, k]
        scaled = dsp.requantize(dsp.accumulate(total, bias[n]), multiplier, shift, 0, -32768, 32767)
        y[n] = dsp.dequantize(scaled, GATE_SCALE, 0)
    return y


@qdsp.kernel
def gru(dsp: Any, xs: np.ndarray, on_input: Dense, on_state: Dense) -> np.ndarray:
    """The state after each row of `xs`, starting from 0."""
    units = on_state[0].shape[1]
    states = np.zeros((xs.shape[0] + 1, units), np.int8)
    for t in range(xs.shape[0]):
        a, b = gates(dsp, xs[t], on_input), gates(dsp, states[t], on_state)
        for n in range(units):
            reset = 1 / (1 + np.exp(-np.float64(a[n] + b[n])))
            update = 1 / (1 + np.exp(-np.float64(a[units + n] + b[units + n])))
            candidate = np.tanh(a[2 * units + n] + reset * b[2 * units + n])
            old = dsp.dequantize(states[t, n], STATE_SCALE, 0)
            new = (1 - update) * candidate + update * old
            states[t + 1, n] = dsp.quantize(new, STATE_SCALE, 0, -128, 127)
    return states[1:]


def random_layer(rng: np.random.Generator, units: int, inputs: int) -> Dense:
    weight = rng.integers(-127, 128, (3 * units, inputs), np.int8)
    return weight, rng.integers(-5000, 5000, 3 * units, np.int32), 1_518_500_250, -2


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    features = rng.integers(-128, 128, (200, 16), np.int8)
    print(qdsp.compare(gru, features, random_layer(rng, 32, 16), random_layer(rng, 32, 32)))
