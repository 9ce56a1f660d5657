"""Checks that operators share. Each error names the argument, its value and the fix."""

import math
from typing import Any

import numpy as np

from qdsp.arith.steps import INT32_MAX, INT32_MIN
from qdsp.errors import QdspTypeError, QdspValueError, UnsupportedError, require
from qdsp.tensor import Array, Shape, Tensor, named_dtype

BYTES = ("int8", "uint8")

# ExecuTorch's ScalarType. 22 is Bits16, which holds uint16.
SCALAR_TYPES = {
    0: "uint8",
    1: "int8",
    2: "int16",
    3: "int32",
    4: "int64",
    5: "float16",
    6: "float32",
    7: "float64",
    11: "bool",
    15: "bfloat16",
    22: "uint16",
    27: "uint16",
}

_FLOAT32 = np.finfo(np.float32)


def either(names: tuple[str, ...]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}" if len(names) > 1 else names[0]


def check_type(name: str, tensor: Tensor, *allowed: str) -> None:
    if tensor.dtype.name not in allowed:
        raise QdspTypeError(f"{name} has type {tensor.dtype}; give {either(allowed)}")


def check_rank(name: str, tensor: Tensor, axes: str) -> None:
    """`axes` names the expected axes, as in "N, K". A leading "..." allows any more."""
    count = axes.count(",") + 1
    fits = tensor.ndim >= count - 1 if axes.startswith("...") else tensor.ndim == count
    require(fits, f"{name} has shape {tensor.shape}; give [{axes}]")


def check_shape(name: str, tensor: Tensor, shape: Shape, reason: str) -> None:
    require(tensor.shape == shape, f"{name} has shape {tensor.shape}; give {shape}, {reason}")


def check_range(name: str, value: Any, low: int, high: int, reason: str = "") -> None:
    """`value` is an integer or an array of them."""
    for extreme in (value.min(), value.max()) if getattr(value, "size", 0) else np.ravel(value):
        require(low <= extreme <= high, f"{name} is {extreme}; give {low} to {high}{reason}")


def check_zero_point(name: str, value: int, dtype: Any) -> None:
    limits = np.iinfo(dtype)
    check_range(name, value, limits.min, limits.max, f", the range of {limits.dtype}")


def check_scale(name: str, value: float) -> None:
    require(math.isfinite(value) and value > 0, f"{name} is {value}; give a positive, finite scale")
    require(
        1 / float(_FLOAT32.max) < value <= float(_FLOAT32.max) and np.float32(value) > 2.0**-128,
        f"{name} is {value}; give a scale that fits float32, and whose inverse does",
    )


def check_multiplier(multiplier: Any, shift: Any) -> None:
    check_range("out_multiplier", multiplier, INT32_MIN, INT32_MAX)
    check_range("out_shift", shift, -31, 31)


def constant(name: str, tensor: Tensor) -> Array:
    if tensor.value is None:
        raise UnsupportedError(f"{name} is computed as the model runs; export it as a constant")
    return tensor.value


def integers(name: str, tensor: Tensor) -> Array:
    """The values of a constant of any integer type, as int64."""
    if tensor.dtype.kind not in "iu" and tensor.size:
        raise QdspTypeError(f"{name} has type {tensor.dtype}; give integers")
    values = constant(name, tensor)
    check_range(name, values, -(2**63), 2**63 - 1)
    return values.astype(np.int64)


def as_dtype(name: str, value: Any, *allowed: str) -> np.dtype[Any]:
    """`value` is a NumPy or torch type, its name, or ExecuTorch's code for it."""
    try:
        text = SCALAR_TYPES[value] if type(value) is int else str(value).removeprefix("torch.")
        dtype = named_dtype(text) if text in allowed else np.dtype(value)
    except (KeyError, TypeError, ValueError, SyntaxError):
        dtype = None
    if value is None or dtype is None or dtype.name not in allowed:
        raise QdspTypeError(
            f"{name} is {value if dtype is None else dtype}; give {either(allowed)}"
        )
    return np.dtype(dtype.name)


def as_axis(name: str, axis: int, rank: int) -> int:
    """A possibly negative axis, counted from the front. A scalar counts as having one axis."""
    rank = max(rank, 1)
    check_range(name, axis, -rank, rank - 1, f" for {rank} axes")
    return axis % rank


def broadcast_shape(**tensors: Tensor) -> Shape:
    try:
        return np.broadcast_shapes(*(tensor.shape for tensor in tensors.values()))
    except ValueError:
        shapes = " and ".join(f"{name} has shape {t.shape}" for name, t in tensors.items())
        raise QdspValueError(f"{shapes}; give shapes that broadcast") from None
