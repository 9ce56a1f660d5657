"""Every tile remainder and the extreme operands. test_instruction_sets.py repeats this per set."""

import itertools

import numpy as np
import pytest

import qdsp
from tests.executorch.calls import HIFI, check, convolution_tensors, example, noise
from tests.support import DATA, assert_same_bits

MULTIPLIER = 1_518_500_250


def assert_linear(x, weight, x_zero, weight_zero, shift):
    """The bias cancels the first row's sums, so that an error of 1 in them shows at shift 0."""
    sums = (x.astype(np.int64) - x_zero) @ (weight.astype(np.int64) - weight_zero).T
    bias = (50 - sums[0]).astype(np.int32)
    high = ((sums + bias) * MULTIPLIER + 2**30) >> 31
    scaled = np.sign(high) * ((np.abs(high) + (1 << shift >> 1)) >> shift)
    limits = np.iinfo(x.dtype)
    expected = (scaled + 100).clip(limits.min, limits.max).astype(x.dtype)
    numbers = (x_zero, weight_zero, MULTIPLIER, -shift, 100)
    assert_same_bits(qdsp.quantized_linear(x, weight, bias, *numbers, backend="hifi"), expected)


@pytest.mark.parametrize(("dtype", "weight_zero"), [(np.int8, 0), (np.uint8, 131)])
def test_every_remainder(dtype, weight_zero):
    sizes = [
        *itertools.product(range(1, 26), [7], [5, 17, 33, 65]),
        *itertools.product([1, 13], range(1, 19), [35]),
        *itertools.product([1, 13], [6], range(1, 131)),
    ]
    for seed, (rows, depth, outputs) in enumerate(sizes):
        x, weight = noise((rows, depth), dtype, seed), noise((outputs, depth), dtype, seed + 1)
        assert_linear(x, weight, 3, weight_zero, 10)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("rows", [1, 13])
def test_extreme_operands(dtype, rows):
    ends = (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    for x, weight, x_zero, weight_zero in itertools.product(ends, ends, (*ends, 0), (*ends, 0)):
        operands = np.full((rows, 1027), x, dtype), np.full((35, 1027), weight, dtype)
        assert_linear(*operands, x_zero, weight_zero, 0)


@pytest.mark.parametrize(("channels", "groups"), [(3, 1), (8, 8), (35, 35)])
@pytest.mark.parametrize("stride", [1, 2])
def test_convolution(channels, groups, stride):
    op, outputs = "quantized_conv2d_nchw", max(groups, 19 * (groups == 1))
    tensors = convolution_tensors(op, 1, channels, outputs, groups, (5, 7), (3, 3))
    check(op, HIFI, example(op, **tensors, padding=[1, 1], stride=[stride] * 2))


def test_a_recorded_network():
    with np.load(DATA / "executorch" / "kws_dscnn.npz") as recorded:
        model = qdsp.load(DATA / "executorch" / "kws_dscnn.pte")
        assert_same_bits(model.run_batch(recorded["input_0"]), recorded["output_0"])
