"""Kernels whose indices are known only as the model runs, and so are checked here."""

from numba import njit

from qdsp.simd.jit import KERNEL
from qdsp.tensor import Array


@njit(**KERNEL)
def flatten_indices(indices: Array, sizes: Array, fault: Array, out: Array) -> None:
    """From one index per axis of `sizes` to a flat one. A bad index sets `fault` to (1, it)."""
    for row in range(out.size):
        flat = 0
        for axis in range(sizes.size):
            index = indices[row * sizes.size + axis]
            if not 0 <= index < sizes[axis]:
                fault[0], fault[1], index = 1, index, 0
            flat = flat * sizes[axis] + index
        out[row] = flat


@njit(**KERNEL)
def move_block(
    whole: Array,
    block: Array,
    shape: Array,
    block_shape: Array,
    starts: Array,
    writes: bool,
    moved: Array,
) -> None:
    """Copy a block out of `whole`, or into it if `writes`.

    Each start is clamped so that the block lies inside, and `moved` counts those that had to be.
    """
    for axis in range(shape.size):
        moved[0] += not 0 <= starts[axis] <= shape[axis] - block_shape[axis]
    length = block_shape[-1]
    for first in range(0, block.size, length):
        at, stride, rest = 0, 1, first
        for axis in range(shape.size - 1, -1, -1):
            start = max(min(starts[axis], shape[axis] - block_shape[axis]), 0)
            at += (start + rest % block_shape[axis]) * stride
            stride, rest = stride * shape[axis], rest // block_shape[axis]
        for i in range(length):
            if writes:
                whole[at + i] = block[first + i]
            else:
                block[first + i] = whole[at + i]
