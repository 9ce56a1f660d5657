"""Plans the calls of the kernel `convolve` for a Convolution that has one group or is depthwise."""

from dataclasses import replace
from typing import Any

import numpy as np

from qdsp.arith.fused import ScaleInFloats, ScaleTiesUp
from qdsp.arith.requantize_fixed import DoubleRounding, RoundAndNarrow, ScaleKeepingRoundBit
from qdsp.arith.requantize_float import FloatRoundAndNarrow, FusedGain, Gain, RoundToEven
from qdsp.arith.stage import PerChannel, Stage, spread
from qdsp.arith.steps import Clamp, Offset
from qdsp.kernels.conv import convolve, sum_windows
from qdsp.native.arguments import Buffer, Operand, aligned_copy
from qdsp.planner.blocking import blocks, round_up
from qdsp.planner.convolution import Convolution
from qdsp.planner.elementwise import narrowing_of
from qdsp.planner.layout import broadcast
from qdsp.planner.packing import Encoding, column_terms, encodings, pack_weights
from qdsp.planner.plan import Plan
from qdsp.planner.tiling import choose_tile, pixels_per_row, whole_tiles
from qdsp.planner.windows import Window, pad
from qdsp.simd.tile import Tile
from qdsp.tensor import Array

# Steps that are short enough to unroll over a tile. None of them counts anything, so it does no
# harm that tiles overlap and have surplus lanes.
_FUSIBLE = (
    *(ScaleInFloats, ScaleTiesUp, DoubleRounding, ScaleKeepingRoundBit, RoundAndNarrow),
    *(Gain, FusedGain, FloatRoundAndNarrow, RoundToEven, Offset, Clamp),
)


def plan_convolve(plan: Plan, conv: Convolution, dtype: Any, stage: Stage, out: Buffer) -> None:
    """out = stage(conv), summed in `dtype`."""
    conv = _along_width(_one_output_per_channel(plan, conv))
    x_encoding, weight_encoding, depth = encodings(conv, dtype)
    # The order of the taps matters only to floats.
    conv = replace(conv, channel_major=conv.channel_major and dtype.kind == "f")
    tile = choose_tile(conv, dtype, depth, plan.fusing)
    pixels = pixels_per_row(conv, tile)
    row_size = pixels * conv.outputs
    # The output channel of each lane, in every column of tiles.
    outputs = (np.arange(0, row_size, tile.columns)[:, None] + tile.channels).ravel() % conv.outputs
    run = _run_length(conv, tile)
    weights = pack_weights(plan, conv, weight_encoding, tile, run, pixels)
    starts = column_terms(plan, conv, x_encoding, outputs, dtype)
    steps = weights.size // (outputs.size * depth)
    fused = not stage or (plan.fusing and all(isinstance(step, _FUSIBLE) for step in stage))
    narrowing = (fused and narrowing_of(stage, out.dtype)) or ()
    in_registers = _by_lane(stage[:-1] if narrowing else stage if fused else (), outputs)
    out = out.view(np.uint8) if narrowing else out
    pipeline = spread(stage)

    positions = _first_pixels(conv, pixels)
    inputs = _Inputs(plan, conv, x_encoding, tile)
    result_bytes = out.dtype.itemsize if fused else dtype.itemsize
    row_bytes = row_size * result_bytes + inputs.pixel_bytes * pixels
    done = 0
    for block in blocks(positions.size, row_bytes, tile.rows):
        chosen = whole_tiles(positions[block], tile)
        x, windows, grid = inputs.read(chosen)
        runs = _run_starts(conv, grid, run)
        row_terms: Any = ()
        if weight_encoding.zero:
            row_terms = plan.scratch(windows.shape, dtype)
            plan.call(sum_windows, x, windows, runs, run, -weight_encoding.zero, row_terms)
        targets = chosen * conv.outputs
        first, end = targets[0], targets[-1] + row_size
        result = out[first:] if fused else plan.scratch((end - first,), dtype)
        products = (x, windows, _taps(conv, grid, run, tile), steps, weights, starts, row_terms)
        work = windows.size * weights.size // tile.columns
        plan.call(
            convolve, tile, *products, in_registers, narrowing, targets - first, result, work=work
        )
        if not fused:
            plan.map(result[done - first :], pipeline, out[done:end])
        done = end


def _one_output_per_channel(plan: Plan, conv: Convolution) -> Convolution:
    """With a depth multiplier, each output gets its own copy of its input channel."""
    if conv.groups in (1, conv.outputs):
        return conv
    x = conv.x.reshape((*conv.x.shape, 1))
    x = broadcast(plan, x, (*conv.x.shape, conv.outputs // conv.groups))
    return replace(conv, x=x.reshape((*x.shape[:3], conv.outputs)))


def _along_width(conv: Convolution) -> Convolution:
    """An image of one column is seen as one row, whose pixels a tile can read side by side."""
    (batch, height, width, channels), window = conv.x.shape, conv.window
    if window.padded(1, width) != 1:
        return conv
    x = conv.x.reshape((batch, width, height, channels))
    weight = conv.weight.reshape((conv.outputs, 1, window.kernel[0], conv.weight.shape[3]))
    turned = Window(*(pair[::-1] for pair in vars(window).values()))
    return replace(conv, x=x, weight=weight, window=turned)


def _first_pixels(conv: Convolution, pixels: int) -> Array:
    """The output pixel that each row of a tile starts at. An image row's last two may overlap."""
    batch, height, width, _ = conv.shape
    across = np.minimum(np.arange(0, width, pixels), width - pixels)
    return (np.arange(batch * height)[:, None] * width + across).ravel()


def _run_length(conv: Convolution, tile: Tile) -> int:
    """How many taps in a row can be cut into groups: those that are neighbours in the input."""
    if tile.depthwise or tile.depth == 1:
        return max(conv.depth, 1)
    return max(conv.x.shape[3] * (conv.window.kernel[1] if conv.window.dilation[1] == 1 else 1), 1)


def _all_taps(conv: Convolution, grid: Array) -> Array:
    taps = grid[:, :, None] + np.arange(conv.weight.shape[3])
    return (taps.transpose(2, 0, 1) if conv.channel_major else taps).ravel()


def _run_starts(conv: Convolution, grid: Array, run: int) -> Array:
    return _all_taps(conv, grid)[::run]


def _taps(conv: Convolution, grid: Array, run: int, tile: Tile) -> Array:
    """Where each step reads: at one offset, or in a depthwise tile at one for each product."""
    taps = _all_taps(conv, grid)
    if tile.depthwise:
        return np.resize(taps, round_up(taps.size, tile.depth))
    return taps.reshape(-1, run)[:, :: tile.depth].ravel()


def _by_lane(stage: Stage, outputs: Array) -> Stage:
    """The steps, with each PerChannel field's values for those outputs."""

    def expand(field: Any) -> Any:
        if not isinstance(field, PerChannel):
            return field
        return aligned_copy(field.values[outputs % field.values.size])

    return tuple(type(step)(*map(expand, step)) for step in stage)


class _Inputs:
    """The encoded and padded input, for one block of output pixels after another."""

    def __init__(self, plan: Plan, conv: Convolution, encoding: Encoding, tile: Tile) -> None:
        self._plan, self._x, self._encoding = plan, conv.x, encoding
        self.pixel_bytes = conv.x.shape[3] * np.dtype(encoding.dtype).itemsize
        # Rows that are simply the input's are converted block by block, while they are in cache.
        pointwise = conv.window == Window((conv.x.shape[1], conv.x.shape[2])) and not tile.depthwise
        same = (conv.x.dtype, 0) == encoding[:2]
        self._as_it_is = same and conv.x.shape[3] % tile.depth == 0
        # But a pass can remove one whole copy of an earlier layer's output.
        removable = plan.fusing and isinstance(conv.x, Buffer) and conv.x.is_scratch
        in_blocks = pointwise and (self._as_it_is or not removable)
        self._whole = None if in_blocks else pad(plan, conv.x, conv.window, *encoding)

    def read(self, pixels: Array) -> tuple[Operand, Array, Array]:
        """The array, each pixel's window in it, and the offsets of the window's cells."""
        if self._whole:
            return self._whole.x, self._whole.rows[pixels], self._whole.taps
        *space, channels = self._x.shape
        part = self._x.reshape((int(np.prod(space)), 1, 1, channels))[pixels[0] : pixels[-1] + 1]
        if not self._as_it_is:
            part = pad(self._plan, part, Window((1, 1)), *self._encoding).x
        return part, (pixels - pixels[0]) * channels, np.zeros((1, 1), np.int64)
