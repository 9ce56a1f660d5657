"""NumPy-like expressions that add kernel calls to a plan. ATen's operators are written in them.

Each function plans its work and returns where the result will be: `out` if given, else scratch.
"""

import math
from numbers import Real
from typing import Any

import numpy as np

from qdsp import limits
from qdsp.arith.float_math import IsNonzero
from qdsp.arith.stage import Stage
from qdsp.errors import QdspTypeError, require
from qdsp.kernels.reduce import fold_rows
from qdsp.native.arguments import Buffer, Operand
from qdsp.planner import layout
from qdsp.planner.plan import Plan
from qdsp.tensor import Array, Shape, Tensor

FLOATS = ("float32", "float64")
INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "int64")
NUMBERS = (*FLOATS, *INTEGERS)
NUMBERS_OR_BOOL = (*NUMBERS, "bool")


def check_size(shape: Shape, dtype: Any) -> None:
    """Refuse a result, or an intermediate tensor, that is past the limits of rank and size."""
    require(
        len(shape) <= limits.MAX_RANK and min(shape, default=0) >= 0,
        f"it would make a tensor of shape {shape}; check its sizes",
    )
    extent = math.prod(max(size, 1) for size in shape) * np.dtype(dtype).itemsize
    require(
        extent <= limits.MAX_TENSOR_BYTES,
        f"it would make a tensor of shape {shape}; the limit is {limits.MAX_TENSOR_BYTES} bytes",
    )


def result(shape: Shape, dtype: Any) -> Tensor:
    check_size(shape, dtype)
    return Tensor(shape, np.dtype(dtype))


def scalar(name: str, value: Any, dtype: Any) -> Array:
    """A number as a 0-d array of `dtype`. A fraction is truncated to fit an integer type."""
    if not isinstance(value, Real):
        raise QdspTypeError(f"{name} is {value!r:.80}; give a number")
    if np.dtype(dtype).kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        require(
            value <= high and not value < low,
            f"{name} is {value}; give {low} to {high} for {dtype}",
        )
    with np.errstate(over="ignore"):
        return np.array(value).astype(dtype)


def working_type(plan: Plan, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which the target computes a result of `dtype`."""
    return np.dtype(plan.rules.float_type) if dtype == np.float32 else dtype


def lanes(x: Any) -> Any:
    """The operand as a kernel takes it: booleans become uint8, and other types stay."""
    return x.ravel().view("uint8").reshape(x.shape) if x.dtype.kind == "b" else x


def mapped(plan: Plan, x: Operand, stage: Stage, out: Any = None) -> Any:
    """stage(x), value by value."""
    out = plan.scratch(x.shape, x.dtype) if out is None else out
    if out.size:
        plan.map(lanes(x), (*stage, IsNonzero()) if out.dtype.kind == "b" else stage, lanes(out))
    return out


def converted(plan: Plan, x: Operand, dtype: Any) -> Any:
    """Cast `x`, but not from a float to an integer. A constant is converted once, now."""
    return x if x.dtype == dtype else mapped(plan, x, (), plan.derived(x, x.shape, dtype))


def working(plan: Plan, tensor: Tensor) -> Any:
    """A tensor's operand, in the type that the target computes in."""
    return converted(plan, plan[tensor], working_type(plan, tensor.dtype))


def expanded(plan: Plan, x: Operand, shape: Shape) -> Any:
    """Broadcast as the model runs, so that a number never becomes a large constant."""
    if x.size == math.prod(shape):
        return x.reshape(shape)
    target = plan.scratch(shape, x.dtype)
    layout.copy(plan, x, target, lambda array: np.broadcast_to(array, shape))
    return target


def joined(plan: Plan, left: Operand, join: Any, right: Any, out: Any = None) -> Any:
    """join(left, right), broadcast. `right` is of the type of `left`, or is a number."""
    if isinstance(right, Real):
        right = scalar("a number", right, left.dtype)
    shape = np.broadcast_shapes(left.shape, right.shape)
    out = plan.scratch(shape, left.dtype) if out is None else out
    first, second = ((lanes(expanded(plan, x, shape)), ()) for x in (left, right))
    last = (IsNonzero(),) if out.dtype.kind == "b" else ()
    plan.combine(first, second, join, last, lanes(out))
    return out


def as_rows(plan: Plan, x: Operand, axes: tuple[int, ...]) -> Any:
    """A matrix whose rows run through `axes`, and whose columns through the other axes."""
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    shape = tuple(math.prod(x.shape[axis] for axis in part) for part in (axes, others))
    return layout.transposed(plan, x, *axes, *others).reshape(shape)


def folded(plan: Plan, rows: Operand, join: Any, start: Any, dtype: Any = None) -> Buffer:
    """Reduce each column of a matrix with `join`, in row order, beginning with `start`."""
    out = plan.scratch(rows.shape[1:], dtype or rows.dtype)
    plan.call(fold_rows, lanes(rows), lanes(out).dtype.type(start), (join,), lanes(out))
    return out
