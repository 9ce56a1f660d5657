"""Checks the arrays that users give a model, one sample or many."""

import contextlib
import mmap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qdsp.errors import QdspTypeError, QdspValueError
from qdsp.ops.arrays import as_array, as_data
from qdsp.ops.checks import check_range
from qdsp.tensor import Array, Shape, Tensor


def check_count(tensors: Sequence[Tensor], values: Sequence[Any]) -> None:
    if len(values) != len(tensors):
        raise QdspTypeError(
            f"the model has {len(tensors)} input(s) and got {len(values)}; give one array for each"
        )


def fits(shape: Shape, tensor: Tensor) -> bool:
    """Whether that is the tensor's shape, with or without a batch axis of 1."""
    return tensor.shape in (shape, (1, *shape))


def one_sample(number: int, tensor: Tensor, value: Any) -> Array:
    name = f"input {number}"
    array = _typed(name, tensor, value)
    if not fits(array.shape, tensor):
        hint = ", or call run_batch" if fits(array.shape[1:], tensor) else ""
        raise QdspValueError(f"{name} has shape {array.shape}; give {tensor.shape}{hint}")
    return array


def _typed(name: str, tensor: Tensor, value: Any) -> Array:
    """Wider integers are accepted if their values fit. Floats are never rounded to integers."""
    array = as_array(name, value) if tensor.dtype == np.float64 else as_data(name, value)
    if array.dtype == tensor.dtype:
        return array
    # One byte type in place of the other is far more often a mistake than a choice.
    if {array.dtype.kind, tensor.dtype.kind} <= set("iu") and array.itemsize > 1:
        limits = np.iinfo(tensor.dtype)
        check_range(name, array, limits.min, limits.max, f", the range of {tensor.dtype}")
        return array.astype(tensor.dtype)
    hint = ""
    if array.dtype.kind == "f" and tensor.scale:
        hint = f", quantized with scale {tensor.scale} and zero point {tensor.zero_point}"
    raise QdspTypeError(f"{name} has type {array.dtype}; give {tensor.dtype}{hint}")


class Batch:
    """Many samples of each input. Whatever has a shape and can be sliced is read in chunks."""

    def __init__(self, tensors: Sequence[Tensor], values: Sequence[Any]) -> None:
        check_count(tensors, values)
        self._tensors = tensors
        self._values = [
            value if hasattr(value, "shape") else as_array(f"input {number}", value)
            for number, value in enumerate(values)
        ]
        for number, (tensor, value) in enumerate(zip(tensors, self._values, strict=True)):
            shape = tuple(value.shape)
            if not (shape and fits(shape[1:], tensor)):
                raise QdspValueError(
                    f"input {number} has shape {shape}; give {('samples', *tensor.shape)}"
                )
        counts = [value.shape[0] for value in self._values]
        if len(set(counts)) != 1:
            raise QdspValueError(f"the inputs have {counts} samples; give each the same number")
        self.count: int = counts[0]

    def read(self, rows: slice) -> list[Array]:
        """Those samples of each input, as [sample, *shape]."""
        count = len(range(self.count)[rows])
        return [
            _typed(f"input {number}", tensor, _take(value, rows)).reshape(count, *tensor.shape)
            for number, (tensor, value) in enumerate(zip(self._tensors, self._values, strict=True))
        ]

    def chunks(self, size: int) -> Iterator[slice]:
        for first in range(0, self.count, size):
            yield slice(first, min(first + size, self.count))


def _take(value: Any, rows: slice) -> Any:
    """value[rows]. The pages of a mapped file are let go, or all of it would end up resident."""
    owner = value
    while isinstance(getattr(owner, "base", None), np.ndarray):
        owner = owner.base
    # A copy-on-write map would lose its changes with its pages.
    if not isinstance(owner, np.memmap) or owner.mode == "c":
        return value[rows]
    chunk = value[rows].copy()
    if isinstance(owner.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        with contextlib.suppress(OSError):  # Locked pages cannot be let go.
            owner.base.madvise(mmap.MADV_DONTNEED)
    return chunk
