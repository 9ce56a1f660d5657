"""Pooling of channel-first floats."""

import math
from typing import Any

import numpy as np

from qdsp.arith.float_math import Div
from qdsp.arith.steps import Add
from qdsp.errors import UnsupportedError, require
from qdsp.kernels.reduce import find_maxima
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops.aten.matmul import check_floats
from qdsp.ops.checks import check_rank
from qdsp.ops.definition import Computation, Data, Ints, operator
from qdsp.ops.executorch.geometry import pair, window_over
from qdsp.planner.canvas import Canvas
from qdsp.planner.expressions import check_size, folded, joined, result, working
from qdsp.planner.plan import Plan
from qdsp.planner.windows import Window
from qdsp.tensor import Array, Tensor


def _pool_window(
    input: Tensor, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
) -> Window:
    check_floats(input)
    require(input.ndim in (3, 4), f"input has shape {input.shape}; give [C, H, W] or [B, C, H, W]")
    require(input.size, f"input has shape {input.shape}; give one with no empty axis")
    planes, taps = math.prod(input.shape[:-2]), pair("kernel_size", kernel_size, 1)
    lists = (stride or kernel_size, padding, dilation)
    window = window_over((planes, *input.shape[-2:], 1), taps, *lists, ceil_mode)
    check_size((planes, *taps, *window.out), np.float32)
    require(
        all(window.inside(axis, input.shape[axis - 2]).all() for axis in (0, 1)),
        f"padding is {padding}; give less, so that every window meets the image",
    )
    return window


def _taps_as_rows(plan: Plan, x: Operand, window: Window) -> Any:
    """A matrix with a row for each tap and a column for each window. Padding holds 0."""
    canvas = Canvas((math.prod(x.shape[:-2]), *x.shape[-2:], 1), window)
    patches, taps = canvas.patches(plan, x, 0, (4, 5, 0, 1, 2, 3)), math.prod(window.kernel)
    return patches.reshape((taps, patches.size // taps))


@operator("aten::max_pool2d_with_indices")
def _max_pool(
    input: Data, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
) -> Computation:
    window = _pool_window(input, kernel_size, stride, padding, dilation, ceil_mode)
    *leading, height, width = input.shape

    def emit(plan: Plan, out: Buffer, indices: Buffer) -> None:
        row, column = window.cells(0).T[:, None, :, None], window.cells(1).T[None, :, None, :]
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        labels = np.where(inside, row * width + column, -1)
        plan.call(find_maxima, _taps_as_rows(plan, plan[input], window), labels, out, indices)

    shape = (*leading, *window.out)
    return Computation((result(shape, input.dtype), result(shape, np.int64)), emit)


@operator("aten::avg_pool2d")
def _average_pool(
    input: Data,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Computation:
    window = _pool_window(input, kernel_size, stride, padding, (1,), ceil_mode)
    require(divisor_override != 0, "divisor_override is 0; give another number, or None")

    def counted(axis: int) -> Array:
        size = input.shape[axis - 2]
        if count_include_pad:
            return (window.cells(axis) < size + window.before[axis]).sum(axis=1)
        return window.inside(axis, size)

    def emit(plan: Plan, out: Buffer) -> None:
        totals = folded(plan, _taps_as_rows(plan, working(plan, input), window), Add(), 0)
        divisor = divisor_override or np.outer(counted(0), counted(1)).astype(totals.dtype)
        joined(plan, totals.reshape(out.shape), Div(), divisor, out)

    return Computation(result((*input.shape[:-2], *window.out), input.dtype), emit)


@operator("aten::_adaptive_avg_pool2d")
def _adaptive_average_pool(input: Data, output_size: Ints) -> Computation:
    check_rank("input", input, "..., H, W")
    sizes = list(zip(input.shape[-2:], pair("output_size", output_size, 1), strict=True))
    if any(size % count for size, count in sizes):
        raise UnsupportedError(f"output_size is {output_size}; use one that divides the input's")
    kernel = tuple(size // count for size, count in sizes)
    return _average_pool.define(input, kernel, kernel, (0,), False, True, None)
