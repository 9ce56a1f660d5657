"""Looks up and dequantizes rows of a packed table."""

import numpy as np
from numba import njit

from qdsp.arith.stage import Position, Stage, apply
from qdsp.simd.jit import KERNEL
from qdsp.simd.memory import load, load_whole, store, store_whole
from qdsp.simd.vector import LANES, cast
from qdsp.tensor import Array


@njit(**KERNEL)
def dequantize_rows(
    table: Array,
    row_bytes: int,
    indices: Array,
    fault: Array,
    split: Stage,
    unpacked: Array,
    values: Array,
    offset: int,
    scales: Array,
    zero_points: Array,
    stage: Stage,
    out: Array,
) -> None:
    """out = stage((value - offset - zero point) * scale), in the type of `scales`.

    `scales` and `zero_points` hold the groups of the indexed rows, in order. `unpacked` and
    `values` are one scratch row, seen with one item per packed byte and with one per value.
    Nothing is read or written if `fault` says that an index is out of range.
    """
    if fault[0]:
        return
    groups = scales.size // indices.size
    group_size = out.size // scales.size
    at = Position(0, LANES)
    for number in range(indices.size):
        first = indices[number] * row_bytes
        for i in range(0, row_bytes, LANES):
            store_whole(unpacked, i, apply(split, load(table, first + i), at))
        for group in range(groups):
            which = number * groups + group
            scale, zero_point = scales[which], zero_points[which]
            for i in range(0, group_size, LANES):
                value = cast(load_whole(values, group * group_size + i), np.int32) - offset
                real = (cast(value, scales) - zero_point) * scale
                store(out, which * group_size + i, apply(stage, real, at))
