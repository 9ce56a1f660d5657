"""Kernels that several tests share, so that each is compiled once."""

import numpy as np

import qdsp
from qdsp.registry import Resolution, Target


@qdsp.kernel
def dense(dsp, x, w, bias, x_zero_point, multiplier, shift, zero_point):
    y = np.empty((x.shape[0], w.shape[0]), np.int8)
    for m in range(x.shape[0]):
        for n in range(w.shape[0]):
            total = 0
            for k in range(x.shape[1]):
                total += (x[m, k] - x_zero_point) * w[n, k]
            acc = dsp.accumulate(total, bias[n])
            y[m, n] = dsp.requantize(acc, multiplier, shift, zero_point, -128, 127)
    return y


def operands(rows=40, depth=24, outputs=16, seed=0):
    rng = np.random.default_rng(seed)
    x, w = (rng.integers(-128, 128, (n, depth), np.int8) for n in (rows, outputs))
    return x, w, rng.integers(-9999, 9999, outputs, np.int32)


def built_in(x, w, bias, x_zero_point, *stage, **more):
    return qdsp.quantized_linear(x, w, bias, x_zero_point, 0, *stage, **more)


def target_with(rules, evidence="definition"):
    class Own(Target):
        def resolve(self, call, options):
            return Resolution("own", evidence, rules)

    qdsp.register_target("own", Own)
    return "own"
