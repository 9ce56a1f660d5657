"""From floats to the arguments that the operators take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qdsp.errors import QdspTypeError, require
from qdsp.ops.checks import as_dtype, check_range
from qdsp.ops.direct.arrays import as_array
from qdsp.tensor import Array

_SMALLEST_SCALE = float(np.finfo(np.float32).tiny)


def quantize_tensor_multiplier(requantize_scale_tensor: ArrayLike) -> tuple[Any, Any]:
    """The int32 (multiplier, shift) for which scale = multiplier * 2^(shift - 31).

    Both have the shape of the argument. As in ExecuTorch, the scale is first rounded to float32.
    For a linear layer it is input scale * weight scale / output scale.
    """
    given = as_array("requantize_scale_tensor", requantize_scale_tensor)
    with np.errstate(over="ignore"):
        scale = given.astype(np.float32)
    bad = given[~(np.isfinite(scale) & (scale > 0))]
    require(
        not bad.size,
        f"requantize_scale_tensor holds {bad[:1].tolist()}; give positive scales that fit float32",
    )
    fraction, shift = np.frexp(scale)
    return (fraction.astype(np.float64) * 2.0**31).astype(np.int32), shift.astype(np.int32)


def choose_qparams(
    x: ArrayLike, dtype: DTypeLike = "int8", symmetric: bool = False
) -> tuple[float, int]:
    """The (scale, zero point) that fit the values of `x`, and 0, into an integer type.

    With `symmetric`, the zero point is 0, or the middle of an unsigned type. The scale is a float32
    value, and is 1 if all of `x` is 0.
    """
    limits = np.iinfo(as_dtype("dtype", dtype, "int8", "uint8", "int16", "uint16", "int32"))
    values = as_array("x", x).astype(np.float64)
    bad = values[~(np.abs(values) <= np.finfo(np.float32).max)]
    require(not bad.size, f"x holds {bad[:1].tolist()}; give finite values that fit float32")
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    middle = (limits.min + limits.max + 1) // 2
    if symmetric:
        step = max(-low, high) / (limits.max - middle)
    else:
        step = (high - low) / (limits.max - limits.min)
    scale = float(np.float32(max(step, _SMALLEST_SCALE))) if step else 1.0
    if symmetric or not step:
        return scale, middle
    return scale, min(limits.min + round(-low / scale), limits.max)


def pack_4bit(values: ArrayLike) -> Array:
    """Pack integers in -8..7 along the last axis, for `embedding_4bit`.

    The first of each pair goes in the HIGH nibble, as in ExecuTorch. ONNX and TFLite put it in the
    low nibble, so their tables must be unpacked first.
    """
    return _pack(values, bits=4, shifts=(4, 0))


def pack_2bit(values: ArrayLike) -> Array:
    """Pack integers in -2..1 along the last axis, the first in the lowest bits."""
    return _pack(values, bits=2, shifts=(0, 2, 4, 6))


def _pack(values: ArrayLike, bits: int, shifts: tuple[int, ...]) -> Array:
    array, half, count = as_array("values", values), 1 << bits - 1, len(shifts)
    if array.size and array.dtype.kind not in "iu":
        raise QdspTypeError(f"values has type {array.dtype}; give integers")
    require(
        array.ndim and array.shape[-1] % count == 0,
        f"values has shape {array.shape}; give a last axis that is a multiple of {count}",
    )
    check_range("values", array, -half, half - 1)
    packed = np.zeros((*array.shape[:-1], array.shape[-1] // count), np.uint8)
    for position, shift in enumerate(shifts):
        packed |= (array[..., position::count].astype(np.int8) + half).view(np.uint8) << shift
    return packed
