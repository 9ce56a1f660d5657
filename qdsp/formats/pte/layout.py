"""How a tensor's type, sizes and dim order are stated, in all of ExecuTorch's files."""

import math
from typing import Any

import numpy as np

from qdsp import limits
from qdsp.formats.flatbuffer import Table, check_limit, corrupt
from qdsp.tensor import Array, Shape


def read_layout(what: str, table: Table, sizes_slot: int, order_slot: int) -> tuple[Shape, Shape]:
    """The logical shape, and the axes from outermost to innermost, or () if that is row-major."""
    check_limit(table.length(sizes_slot), limits.MAX_RANK, f"axes in {what}")
    shape = tuple(table.numbers(sizes_slot, "i4").tolist())
    if any(size < 0 for size in shape):
        raise corrupt(f"its {what} has the shape {shape}")
    order = table.numbers(order_slot, "u1")[: len(shape) + 1].tolist()
    if order and sorted(order) != list(range(len(shape))):
        raise corrupt(f"its {what} of shape {shape} has the dim order {order}")
    # Where an axis of one item stands in the order makes no difference to the bytes.
    significant = [axis for axis in order if shape[axis] > 1]
    return shape, () if significant == sorted(significant) else tuple(order)


def check_extent(what: str, shape: Shape, dtype: np.dtype[Any]) -> None:
    # An empty axis must not hide absurd sizes on the others.
    extent = math.prod(max(size, 1) for size in shape) * dtype.itemsize
    check_limit(extent, limits.MAX_TENSOR_BYTES, f"bytes in {what} of shape {shape}")


def decoded(stored: Array, shape: Shape, dtype: np.dtype[Any], dim_order: Shape) -> Array:
    """A view, in the logical shape, of the tensor that the bytes `stored` start with."""
    size, order = math.prod(shape) * dtype.itemsize, dim_order or range(len(shape))
    if size > stored.size:
        raise corrupt(f"its constant of shape {shape} needs {size} bytes and has {stored.size}")
    in_memory = stored[:size].view(dtype).reshape([shape[axis] for axis in order])
    return in_memory.transpose(np.argsort(order).tolist())
