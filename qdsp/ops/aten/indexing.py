"""Operators that pick values by a table of positions."""

import math
from typing import Any

import numpy as np

from qdsp.errors import UnsupportedError, require
from qdsp.native.arguments import Buffer
from qdsp.ops.checks import as_axis, check_range, check_rank, check_type, constant
from qdsp.ops.definition import Computation, Data, Ints, operator
from qdsp.ops.executorch.geometry import pair
from qdsp.planner import layout
from qdsp.planner.expressions import check_size, result, scalar
from qdsp.planner.plan import Plan
from qdsp.tensor import Array, Tensor


def _taken(input: Tensor, axis: int, indices: Tensor) -> Computation:
    check_type("indices", indices, "int32", "int64")
    shape = (*input.shape[:axis], *indices.shape, *input.shape[axis + 1 :])
    return Computation(
        result(shape, input.dtype),
        lambda plan, out: layout.take(plan, plan[input], axis, plan[indices], out),
    )


@operator("aten::embedding", moves_only=True)
def _embedding(weight: Tensor, indices: Data, *training_settings: Any) -> Computation:
    check_rank("weight", weight, "rows, columns")
    return _taken(weight, 0, indices)


@operator("aten::index_select", moves_only=True)
def _index_select(input: Data, dim: int, index: Data) -> Computation:
    check_rank("input", input, "..., N")
    check_rank("index", index, "N")
    return _taken(input, as_axis("dim", dim, input.ndim), index)


@operator("aten::index", moves_only=True)
def _index(input: Data, indices: Any) -> Computation:
    """input[:, index]. The exporter also writes reflecting and replicating pads this way."""
    items = indices if isinstance(indices, tuple) else ()
    given = [(axis, item) for axis, item in enumerate(items) if item is not None]
    if len(given) != 1 or not isinstance(given[0][1], Tensor):
        raise UnsupportedError("qdsp indexes by one tensor at a time; index each axis in turn")
    axis, index = given[0]
    require(axis < input.ndim, f"it indexes axis {axis} of {input.shape}; give fewer indices")
    if index.value is not None and index.dtype.name in ("int32", "int64"):
        size = input.shape[axis]
        check_range("indices", index.value, -size, size - 1)
        index = Tensor(index.shape, index.dtype, value=np.asarray(index.value % max(size, 1)))
    return _taken(input, axis, index)


@operator("aten::upsample_nearest2d", moves_only=True)
def _upsample_nearest(
    input: Data, output_size: Any, scale_factors: Any, *, output: Tensor
) -> Computation:
    check_rank("input", input, "B, C, H, W")
    check_rank("its output", output, "B, C, H, W")
    require(all(input.shape[2:]), f"input has shape {input.shape}; give a height and a width")
    check_size(output.shape[2:], np.int64)
    factors = (None, None) if scale_factors is None else scale_factors
    require(
        isinstance(factors, tuple)
        and len(factors) == 2
        and all(f is None or (isinstance(f, float) and 2**-31 < f < 2**31) for f in factors),
        f"scale_factors is {scale_factors!r:.80}; give two positive numbers",
    )

    def sources(size: int, count: int, factor: float | None) -> Array:
        # Upstream finds them in float32.
        step = np.float32(1 / factor if factor else size / count)
        return np.minimum((np.arange(count, dtype=np.float32) * step).astype(np.int64), size - 1)

    def emit(plan: Plan, out: Buffer) -> None:
        batch, channels, height, width = input.shape
        rows, columns = map(sources, input.shape[2:], output.shape[2:], factors)
        planes = plan[input].reshape((batch * channels, height * width))
        layout.take(plan, planes, 1, np.add.outer(rows * width, columns), out)

    return Computation(result((*input.shape[:2], *output.shape[2:]), input.dtype), emit)


@operator("transposed_im2row", moves_only=True)
def _transposed_im2row(
    input: Data,
    kernel_size: Ints,
    dilation: Ints,
    padding: Ints,
    stride: Ints,
    output_padding: Ints,
    in_zero_point: Tensor,
    channel_last: bool = False,
) -> Computation:
    """What each output of a transposed convolution reads, as a row for a linear layer."""
    require(input.ndim in (3, 4) and input.size, f"input has shape {input.shape}; give an image")
    batch, *space = input.shape
    channels = space.pop(-1 if channel_last else 0)
    sizes = (1, *space)[-2:]
    kernel, gaps = pair("kernel_size", kernel_size, 1), pair("dilation", dilation, 1)
    steps, pads = pair("stride", stride, 1), pair("padding", padding, 0)
    extra = pair("output_padding", output_padding, 0)
    counts = [
        (sizes[k] - 1) * steps[k] - 2 * pads[k] + gaps[k] * (kernel[k] - 1) + extra[k] + 1
        for k in (0, 1)
    ]
    check_size((*counts, *kernel), np.int64)
    require(in_zero_point.size == 1, f"in_zero_point has {in_zero_point.size} values; give one")
    filler = scalar("in_zero_point", constant("in_zero_point", in_zero_point).item(), input.dtype)
    cells, positions, taps = math.prod(sizes), math.prod(counts), math.prod(kernel)

    def sources(k: int) -> Array:
        """[output, tap]: the cell that it reads along an axis, or -1 if it falls on none."""
        spread = np.arange(counts[k])[:, None] + pads[k] - gaps[k] * np.arange(kernel[k])[::-1]
        cell, between = np.divmod(spread, steps[k])
        return np.where((between == 0) & (cell >= 0) & (cell < sizes[k]), cell, -1)

    def emit(plan: Plan, out: Buffer) -> None:
        row, column = sources(0)[:, None, :, None], sources(1)[None, :, None, :]
        # One more cell than the image has holds the zero point.
        table = plan.scratch((cells + 1, batch, channels), input.dtype)
        layout.fill(plan, table, filler)
        x = plan[input].reshape(
            (batch, *((cells, channels) if channel_last else (channels, cells)))
        )
        order = (1, 0, 2) if channel_last else (2, 0, 1)
        layout.copy(plan, x, table, lambda a: a.transpose(order), into=lambda a: a[:cells])
        patches = plan.scratch((positions, taps, batch, channels), input.dtype)
        indices = np.where((row < 0) | (column < 0), cells, row * sizes[1] + column)
        layout.gather(plan, table, indices, patches)
        axes = (2, 0, 1, 3) if channel_last else (2, 0, 3, 1)
        layout.copy(plan, patches, out, lambda array: array.transpose(axes))

    return Computation(result((batch, positions, taps * channels), input.dtype), emit)
