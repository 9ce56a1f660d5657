"""`quantized_linear` with packed weights, against ONNX Runtime's QLinearMatMul."""

import math
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pytest

import qdsp
from benchmarks.work import BACKENDS, Trial, Work, twice_at_once
from benchmarks.work.checks import differs_only_at_ties, round_away, same_bits, saturate
from benchmarks.work.peers import onnx_runtime
from qdsp.tensor import Array

# (M, K, N)
Size = tuple[int, int, int]
SIZES = ((4, 640, 128), (128, 64, 64), (128, 384, 1536), (256, 512, 512), (1024, 1024, 1024))
TYPE_PAIRS = {
    "onnxruntime_u8u8": ("uint8", "uint8"),
    "onnxruntime_u8s8": ("uint8", "int8"),
    "onnxruntime_s8s8": ("int8", "int8"),
}
# As exporters give them: only int8 weights are symmetric.
_X_ZERO = {"int8": -7, "uint8": 121}
_WEIGHT_ZERO = {"int8": 0, "uint8": 131}
_OUT_ZERO = {"int8": 5, "uint8": 133}
_MULTIPLIER = 1_518_500_250


class _Problem(NamedTuple):
    x: Array
    weight: Array
    bias: Array
    sums: Array
    shift: int

    @property
    def scale(self) -> np.float32:
        return np.float32(math.ldexp(_MULTIPLIER, self.shift - 31))


@lru_cache(maxsize=3)
def _problem(size: Size, x_type: str, weight_type: str) -> _Problem:
    """Operands over their whole range, and a scale that leaves few outputs clamped."""
    m, k, n = size
    rng = np.random.default_rng(0)
    x = rng.integers(256, size=(m, k), dtype=np.uint8).view(x_type)
    weight = rng.integers(256, size=(n, k), dtype=np.uint8).view(weight_type)
    # Exact in float64, and far quicker than NumPy's integer product.
    sums = (x - np.float64(_X_ZERO[x_type])) @ (weight - np.float64(_WEIGHT_ZERO[weight_type])).T
    bias = rng.integers(-20_000, 20_000, n, np.int32)
    return _Problem(x, weight, bias, sums.astype(np.int64), -round(math.log2(sums.std() / 48)))


def _expected(problem: _Problem, backend: str, zero_point: int) -> Array:
    sums = problem.sums + problem.bias
    if backend == "reference":
        return round_away(sums.astype(np.float32) * problem.scale + np.float32(zero_point))
    high = (sums * _MULTIPLIER + (1 << 30)) >> 31
    return round_away(np.ldexp(high, problem.shift)) + zero_point


def _qdsp(size: Size, backend: str, dtype: str = "int8", threads: int = 1) -> Trial:
    problem = _problem(size, dtype, dtype)
    operands = (problem.x, qdsp.pack_weight(problem.weight), problem.bias)
    numbers = (_X_ZERO[dtype], _WEIGHT_ZERO[dtype], _MULTIPLIER, problem.shift, _OUT_ZERO[dtype])
    call = partial(qdsp.quantized_linear, *operands, *numbers, backend=backend, threads=threads)
    expected = saturate(_expected(problem, backend, _OUT_ZERO[dtype]), dtype)
    return Trial(call, same_bits(expected), macs=math.prod(size))


def _onnx_runtime(size: Size, x_type: str, weight_type: str, bound: bool = True) -> Trial:
    """QLinearMatMul has no bias to add."""
    problem, one = _problem(size, x_type, weight_type), np.float32(1)
    expected = saturate(np.rint(problem.sums * problem.scale) + _OUT_ZERO[x_type], x_type)
    constants = (
        *(problem.scale, np.array(_X_ZERO[x_type], x_type)),
        *(problem.weight.T.copy(), one, np.array(_WEIGHT_ZERO[weight_type], weight_type)),
        *(one, np.array(_OUT_ZERO[x_type], x_type)),
    )

    def check(actual: Array) -> None:
        if not differs_only_at_ties(actual, expected):
            pytest.skip(f"{x_type} x {weight_type} is not exact on this CPU")

    call = onnx_runtime([("QLinearMatMul", constants)], problem.x, np.empty_like(expected), bound)
    return Trial(call, check, macs=math.prod(size))


def _work(size: Size) -> Work:
    runners = {backend: partial(_qdsp, size, backend) for backend in BACKENDS}
    runners["hifi_uint8"] = partial(_qdsp, size, "hifi", "uint8")
    if size == SIZES[-1]:
        runners["hifi_2_threads"] = partial(_qdsp, size, "hifi", threads=2)
        runners["hifi_twice_at_once"] = partial(twice_at_once, runners["hifi"])
    for name, pair in TYPE_PAIRS.items():
        runners[name] = partial(_onnx_runtime, size, *pair, bound=False)
        runners[f"{name}_bound"] = partial(_onnx_runtime, size, *pair)
    return Work("linear_{}x{}x{}".format(*size), runners)


SHAPES = tuple(map(_work, SIZES))
SMALL_CALL = _work((1, 64, 64))
