"""Chooses the register tile of a convolution."""

import math
from typing import Any

import numpy as np

from qdsp.planner.blocking import round_up
from qdsp.planner.convolution import Convolution
from qdsp.simd.isa import ISA
from qdsp.simd.tile import Tile
from qdsp.tensor import Array

# The shapes, as (rows, panels), for CPUs with many registers and with few. Each one that a model
# uses is compiled, so unfused plans take only the first two.
_MANY_REGISTERS = ((6, 2), (8, 1), (4, 3), (4, 4))
_FEW_REGISTERS = ((6, 1),)
_ONE_ROW = (1, 4)


def choose_tile(conv: Convolution, sums: Any, depth: int, fusing: bool) -> Tile:
    positions = math.prod(conv.shape[:3])
    if sums.itemsize == 8:
        return Tile(4 if ISA.sums > 8 else 2, 1, depth, conv.groups > 1)
    if conv.groups > 1:
        # The taps are interleaved a whole line at a time, which gives `depth` panels.
        rows = 1 if positions <= 2 else min(ISA.sums // depth, 4)
        return Tile(rows, depth, depth, depthwise=True)
    shapes = _MANY_REGISTERS if ISA.sums > 8 else _FEW_REGISTERS
    tiles = [Tile(*shape, depth) for shape in (*(shapes if fusing else shapes[:2]), _ONE_ROW)]
    steps = -(-conv.depth // depth)
    return min(tiles, key=lambda tile: _cost(tile, positions, conv.outputs, steps))


def _cost(tile: Tile, rows: int, columns: int, steps: int) -> float:
    """Roughly the cycles of a core that does two multiplies and two loads in each."""
    vectors = tile.rows * tile.panels
    step = max(vectors, tile.rows + tile.panels, 8) / 2 + (tile.rows + tile.panels) / 16
    tiles = -(-rows // tile.rows) * -(-columns // tile.columns)
    return tiles * (steps * step + 3 * vectors + tile.rows + 4)


def pixels_per_row(conv: Convolution, tile: Tile) -> int:
    """How many neighbouring pixels one row of a depthwise tile takes, to fill its lanes.

    With a stride of 1 their channels lie end to end, in the input as in the output.
    """
    if not tile.depthwise or conv.window.stride[1] > 1:
        return 1
    batch, height, width, channels = conv.shape

    def cost(count: int) -> float:
        rows = round_up(batch * height * -(-width // count), tile.rows)
        # Each column of tiles also loads weights of its own.
        return (rows + 2) * round_up(count * channels, tile.columns)

    return min(range(1, min(width, tile.columns) + 1), key=cost)


def whole_tiles(table: Array, tile: Tile) -> Array:
    """Repeat the last row to fill the last tile."""
    return np.concatenate([table, np.full(-table.size % tile.rows, table[-1])])
