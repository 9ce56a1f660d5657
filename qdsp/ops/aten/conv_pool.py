"""Convolution and pooling of channel-first floats."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qdsp.arith.float_math import Div
from qdsp.arith.steps import Add
from qdsp.errors import UnsupportedError, require
from qdsp.kernels.reduce import find_maxima
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops.aten.matmul import check_floats
from qdsp.ops.checks import check_rank, check_shape
from qdsp.ops.definition import Computation, Data, Ints, operator
from qdsp.ops.executorch.geometry import pair, window_over
from qdsp.planner import layout
from qdsp.planner.accumulate import sums
from qdsp.planner.convolution import Convolution
from qdsp.planner.expressions import check_size, folded, joined, result, working
from qdsp.planner.plan import Plan
from qdsp.planner.windows import Window
from qdsp.tensor import Array, Shape, Tensor


def _window(
    image: Shape, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool = False
) -> Window:
    """`image` ends with a height and a width."""
    require(all(image), f"input has shape {image}; give one with no empty axis")
    planes, taps = math.prod(image[:-2]), pair("kernel_size", kernel, 1)
    window = window_over((planes, *image[-2:], 1), taps, stride, padding, dilation, ceil_mode)
    check_size((planes, *taps, *window.out), np.float32)
    return window


@operator("aten::convolution")
def _convolution(
    input: Data,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Computation:
    if transposed or input.ndim not in (3, 4):
        raise UnsupportedError(
            "qdsp runs float convolutions only in 1-D or 2-D, and not transposed"
        )
    check_floats(input, weight=weight, bias=bias)
    batch, channels = input.shape[:2]
    require(
        weight.ndim == input.ndim
        and groups > 0
        and weight.shape[1] * groups == channels
        and weight.shape[0] % groups == 0,
        f"weight has shape {weight.shape}; give one for {channels} channels in {groups} groups",
    )
    if bias is not None:
        check_shape("bias", bias, weight.shape[:1], "one value per output channel")
    image, kernel = input.shape, weight.shape[2:]
    if input.ndim == 3:
        image, kernel = (batch, channels, 1, image[2]), (1, *kernel)
        stride, padding, dilation = (1, *stride), (0, *padding), (1, *dilation)
    window = _window(image, kernel, stride, padding, dilation)
    outputs = weight.shape[0]

    def emit(plan: Plan, out: Buffer) -> None:
        x, filters = (
            layout.transposed(plan, working(plan, tensor).reshape(shape), 0, 2, 3, 1)
            for tensor, shape in ((input, image), (weight, (*weight.shape[:2], *kernel)))
        )
        product = Convolution(x, 0, filters, 0, None, window, channel_major=True)
        totals = plan.scratch(product.shape, x.dtype)
        sums(plan, product, x.dtype, (), totals)
        offset = 0 if bias is None else working(plan, bias).reshape((outputs, 1, 1))
        joined(plan, layout.transposed(plan, totals, 0, 3, 1, 2), Add(), offset, out)

    return Computation(result((batch, outputs, *window.out[4 - input.ndim :]), input.dtype), emit)


@operator("conv1d", "conv2d")
def _cadence_convolution(
    input: Data,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
) -> Computation:
    return _convolution.define(input, weight, bias, stride, padding, dilation, False, (), groups)


def _pool_window(
    input: Tensor, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
) -> Window:
    check_floats(input)
    require(input.ndim in (3, 4), f"input has shape {input.shape}; give [C, H, W] or [B, C, H, W]")
    window = _window(input.shape, kernel_size, stride or kernel_size, padding, dilation, ceil_mode)
    require(
        all(window.inside(axis, input.shape[axis - 2]).all() for axis in (0, 1)),
        f"padding is {padding}; give less, so that every window meets the image",
    )
    return window


def _taps_as_rows(plan: Plan, x: Operand, window: Window) -> Any:
    """A matrix with a row for each tap and a column for each window. Padding holds 0."""
    height, width = x.shape[-2:]
    planes = x.size // (height * width)
    padded = plan.scratch((planes, window.padded(0, height), window.padded(1, width)), x.dtype)
    (top, left), (down, across), gaps = window.before, window.stride, window.dilation
    spans = [gap * (taps - 1) + 1 for gap, taps in zip(gaps, window.kernel, strict=True)]

    def view(array: Array) -> Array:
        cells = sliding_window_view(array, spans, (1, 2))[:, ::down, ::across]
        cells = cells[:, : window.out[0], : window.out[1], :: gaps[0], :: gaps[1]]
        return cells.transpose(3, 4, 0, 1, 2)

    layout.fill(plan, padded, 0)
    inside = np.s_[:, top : top + height, left : left + width]
    layout.copy(plan, x.reshape((planes, height, width)), padded, into=lambda array: array[inside])
    shape = (math.prod(window.kernel), planes * math.prod(window.out))
    return layout.rearranged(plan, padded, view).reshape(shape)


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
