"""Quantize, dequantize and requantize, against ONNX Runtime and torch.

qdsp and ONNX Runtime write into an array that exists. torch has no such form.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

import qdsp
from benchmarks.work import BACKENDS, Trial, Work
from benchmarks.work.checks import Check, differs_only_at_ties, round_away, same_bits, saturate
from benchmarks.work.peers import onnx_runtime, torch_on_one_thread
from qdsp.tensor import Array

PEERS = ("onnxruntime", "torch")
_SIZES = {"1M": 1 << 20, "16M": 1 << 24}
# A scale, which float32 holds exactly, and a zero point.
_INPUT = (float(np.float32(0.0237)), -11)
_OUTPUT = (float(np.float32(0.0311)), 6)


@lru_cache(maxsize=1)
def _input(name: str, size: int) -> Array:
    rng = np.random.default_rng(0)
    if name == "quantize":
        return rng.standard_normal(size, np.float32)
    return rng.integers(-128, 128, size, np.int8)


@lru_cache(maxsize=2)
def _expected(name: str, size: int, backend: str = "hifi") -> Array:
    x = _input(name, size)
    if name != "quantize":
        x = (x.astype(np.float32) - _INPUT[1]) * _INPUT[0]
    if name == "dequantize":
        return x
    scaled, zero_point = x * np.float32(1 / _OUTPUT[0]), _OUTPUT[1]
    if (name, backend) == ("quantize", "hifi"):
        return saturate(round_away(scaled) + zero_point, np.int8)
    return saturate(round_away(scaled + zero_point), np.int8)


def _qdsp(name: str, size: int, backend: str) -> Trial:
    x, expected = _input(name, size), _expected(name, size, backend)
    calls: dict[str, Callable[..., Array]] = {
        "quantize": partial(qdsp.quantize_per_tensor, x, *_OUTPUT),
        "dequantize": partial(qdsp.dequantize_per_tensor, x, *_INPUT),
        "requantize": partial(qdsp.requantize, x, *_INPUT, *_OUTPUT),
    }
    call = partial(calls[name], backend=backend, out=np.empty_like(expected))
    return Trial(call, same_bits(expected))


def _peer_check(name: str, size: int) -> Check:
    expected = _expected(name, size)

    def check(actual: Any) -> None:
        quantized = getattr(actual, "is_quantized", False)
        assert differs_only_at_ties(
            np.asarray(actual.int_repr() if quantized else actual), expected
        )

    return same_bits(expected) if name == "dequantize" else check


def _onnx_runtime(name: str, size: int) -> Trial:
    read = ("DequantizeLinear", (np.float32(_INPUT[0]), np.int8(_INPUT[1])))
    write = ("QuantizeLinear", (np.float32(_OUTPUT[0]), np.int8(_OUTPUT[1])))
    chain = {"quantize": [write], "dequantize": [read], "requantize": [read, write]}[name]
    call = onnx_runtime(chain, _input(name, size), np.empty_like(_expected(name, size)))
    return Trial(call, _peer_check(name, size))


def _torch(name: str, size: int) -> Trial:
    torch = torch_on_one_thread()
    x = torch.from_numpy(_input(name, size))
    if name != "quantize":
        x = torch._make_per_tensor_quantized_tensor(x, *_INPUT)
    calls = {
        "quantize": lambda: torch.quantize_per_tensor(x, *_OUTPUT, torch.qint8),
        "dequantize": x.dequantize,
        "requantize": lambda: torch.quantize_per_tensor(x.dequantize(), *_OUTPUT, torch.qint8),
    }
    return Trial(calls[name], _peer_check(name, size))


def _work(name: str, label: str) -> Work:
    size = _SIZES[label]
    runners = {backend: partial(_qdsp, name, size, backend) for backend in BACKENDS}
    runners["onnxruntime"] = partial(_onnx_runtime, name, size)
    runners["torch"] = partial(_torch, name, size)
    return Work(f"{name}_{label}", runners)


CONVERSIONS = tuple(
    _work(name, label) for name in ("quantize", "dequantize", "requantize") for label in _SIZES
)
