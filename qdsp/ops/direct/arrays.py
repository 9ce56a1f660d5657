"""Brings users' arrays into the one form that kernels take."""

from typing import Any

import numpy as np

from qdsp.errors import QdspTypeError, QdspValueError
from qdsp.tensor import Array, Tensor, named_dtype

# The bits of `array.flags.num` for C-contiguous and aligned: quicker to test than two flags.
READABLE = 0x101


def as_array(name: str, value: Any) -> Array:
    """A C-contiguous, aligned array in the machine's byte order; a copy only where needed."""
    if type(value).__module__.partition(".")[0] == "torch" and hasattr(value, "detach"):
        value = value.detach()
        if str(value.dtype) == "torch.bfloat16":
            value = value.float().numpy().astype(named_dtype("bfloat16"))
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise QdspValueError(f"{name} has masked values; fill them first")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise QdspTypeError(f"{name} is no array ({error}); give a NumPy array") from None
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise QdspTypeError(f"{name} is {value!r:.60}, of type {array.dtype}; give real numbers")
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    return np.require(array, dtype, ("C", "A"))


def as_data(name: str, value: Any) -> Array:
    """`as_array`, with float64 rounded to float32: the only wide float that a device has."""
    array = as_array(name, value)
    if array.dtype != np.float64:
        return array
    with np.errstate(over="ignore"):
        return array.astype(np.float32)


def check_out(name: str, out: Any, result: Tensor) -> None:
    if not isinstance(out, np.ndarray):
        raise QdspTypeError(f"{name} is a {type(out).__name__}; give a NumPy array")
    if out.dtype != result.dtype:
        raise QdspTypeError(f"{name} has type {out.dtype}; give {result.dtype}, the result's type")
    if out.shape != result.shape:
        raise QdspValueError(
            f"{name} has shape {out.shape}; give {result.shape}, the result's shape"
        )
    if not out.flags.writeable:
        raise QdspValueError(f"{name} is read-only; give a writable array")
