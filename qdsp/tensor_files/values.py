"""Numbers as a file holds them, before they are fitted to a tensor."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qdsp.errors import FormatError
from qdsp.files import reading
from qdsp.tensor import Array, Shape


@dataclass(frozen=True, slots=True)
class OnDisk:
    """A flat array in a file. Slices are read, since a memory map would keep them resident."""

    path: str
    offset: int
    dtype: np.dtype[Any]

    def __getitem__(self, span: slice) -> Array:
        found = np.empty((span.stop - span.start) * self.dtype.itemsize, np.uint8)
        with reading(self.path), Path(self.path).open("rb") as file:
            file.seek(self.offset + span.start * self.dtype.itemsize)
            if file.readinto(found.data) != found.size:
                raise FormatError(f"{self.path} became shorter while it was in use")
        return found.view(self.dtype)


@dataclass(frozen=True, slots=True)
class Values:
    """Numbers in row-major order, with the shape that the file gives them."""

    where: str
    flat: Array | OnDisk
    shape: Shape
    # Text has no type of its own: 3.0 may be a real value or an integer.
    is_text: bool = False
    # For text: each line's number, and how many values have been read at its end.
    lines: tuple[tuple[int, int], ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def locate(self, index: int) -> str:
        """Where a value is, for a message."""
        for number, end in self.lines:
            if index < end:
                return f"{self.where}, line {number}"
        return f"{self.where}, index {[int(i) for i in np.unravel_index(index, self.shape)]}"


def in_memory(where: str, data: Any) -> Values:
    """Values from anything array-like."""
    try:
        array = np.asarray(data)
    except (TypeError, ValueError) as error:
        raise FormatError(f"{where} is not an array of numbers: {error}") from None
    return Values(where, array.reshape(-1), array.shape)


def is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iub"


def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
