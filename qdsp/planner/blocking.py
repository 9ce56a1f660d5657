"""Cuts a convolution into blocks whose sums stay in cache until the output stage reads them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from qdsp.arith.stage import Pipeline
from qdsp.kernels.elementwise import BYTES_AT_ONCE
from qdsp.native.arguments import Buffer
from qdsp.planner.plan import Plan
from qdsp.simd.vector import LANES
from qdsp.tensor import Array

_SUMS_PER_BLOCK = 4096
# Fewer rows would not repay bringing the weights into cache.
_LEAST_ROWS = 24
# This bounds the time that planning takes.
_MOST_BLOCKS = 256


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def whole_tiles(rows: Array, height: int) -> Array:
    """Repeat the first row to fill the last tile."""
    return np.concatenate([rows, np.full(-rows.size % height, rows[0])])


def blocks(
    plan: Plan, outputs: int, height: int, dtype: Any, pipeline: Pipeline, out: Buffer
) -> Iterator[tuple[slice, Buffer]]:
    """Yield rows and room for their sums. Once the caller has planned those, plan the stage."""
    count = out.size // outputs
    size = max(_SUMS_PER_BLOCK // outputs, _LEAST_ROWS, count // _MOST_BLOCKS)
    # A block holds whole tiles and, if that takes few rows, a multiple of BYTES_AT_ONCE sums.
    unit = math.lcm(height, BYTES_AT_ONCE // math.gcd(BYTES_AT_ONCE, outputs))
    size = round_up(min(round_up(size, unit) if unit <= size else size, count), height)
    sums = plan.scratch((size * outputs + 4 * LANES,), dtype)
    for first in range(0, count, size):
        last = min(first + size, count)
        with plan.scope():
            yield slice(first, last), sums
        plan.map(sums, pipeline, out[first * outputs : last * outputs])
