"""Expands TFLite Micro's Huffman-coded weights."""

from typing import Any

import numpy as np
from numba import njit

from qdsp.simd.jit import INLINE, KERNEL
from qdsp.tensor import Array


@njit(**INLINE)
def _peek(codes: Array, position: int, count: int) -> int:
    """Up to 16 bits, the top bit of each byte first. Past the end they are 0."""
    window: Any = 0
    for at in range(position >> 3, (position >> 3) + 3):
        window = window << 8 | (np.int64(codes[at]) if at < codes.size else 0)
    return window >> 24 - (position & 7) - count & (1 << count) - 1


@njit(**KERNEL)
def huffman_decode(
    codes: Array, table: Array, value_bits: int, first_width: int, done: Array, out: Array
) -> None:
    """An entry of `table` holds a flag for a final entry, a 4-bit count and a value.

    `done[0]` gets the number of values decoded before a code left the table or the data.
    """
    position, value_mask = 0, (1 << value_bits) - 1
    for number in range(out.size):
        width, index = first_width, 0
        while True:
            index += _peek(codes, position, width)
            if index >= table.size or position > 8 * codes.size:
                return
            entry = table[index]
            if entry >> value_bits + 4:
                break
            position += width
            width, index = (entry >> value_bits & 15) + 1, index + (entry & value_mask)
        position += entry >> value_bits & 15
        if position > 8 * codes.size:
            return
        out[number], done[0] = entry & value_mask, number + 1
