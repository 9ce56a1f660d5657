"""Operators that choose by comparing: MINIMUM, MAXIMUM, ARG_MIN, ARG_MAX and PRELU."""

from dataclasses import replace
from typing import Any

import numpy as np

from qdsp.arith.stage import PerChannel
from qdsp.arith.steps import Add, Center, Clamp, Maximum, Minimum, Multiply, Offset
from qdsp.kernels.extremes import first_extreme
from qdsp.native.arguments import Buffer
from qdsp.ops.checks import as_axis, broadcast_shape, check_type, require
from qdsp.ops.definition import Computation, Data, operator
from qdsp.ops.layout import broadcast, rearranged
from qdsp.ops.notes import Branches
from qdsp.ops.plan import Plan
from qdsp.ops.scaling import combine_and_rescale, rescale, rescale_stage
from qdsp.ops.tflite.common import quantization
from qdsp.ops.tflite.rearranging import unscaled
from qdsp.registry import Rescale, Scale
from qdsp.tensor import Tensor

_ORDERED = ("int8", "int16", "int32", "int64", "float32")


def _extreme(a: Tensor, b: Tensor, join: Any, output: Tensor) -> Computation:
    check_type("a", a, *_ORDERED)
    check_type("b", b, a.dtype.name)
    shape = broadcast_shape(a=a, b=b)

    def emit(plan: Plan, out: Buffer) -> None:
        left, right = (broadcast(plan, plan[tensor], shape) for tensor in (a, b))
        plan.combine((left, ()), (right, ()), join, (), out)

    return Computation(Tensor(shape, a.dtype), emit, *unscaled((a, b), (output,)))


@operator("MINIMUM", runtime="tflite", moves_only=True)
def minimum(a: Data, b: Data, *, output: Tensor) -> Computation:
    return _extreme(a, b, Minimum(), output)


@operator("MAXIMUM", runtime="tflite", moves_only=True)
def maximum(a: Data, b: Data, *, output: Tensor) -> Computation:
    return _extreme(a, b, Maximum(), output)


def _position(x: Tensor, axis: int, largest: bool, output: Tensor) -> Computation:
    check_type("x", x, *_ORDERED)
    check_type("the output", output, "int32", "int64")
    axis = as_axis("axis", axis, x.ndim)
    require(x.ndim and x.shape[axis], f"x has shape {x.shape}; give values along axis {axis}")

    def emit(plan: Plan, out: Buffer) -> None:
        rows = rearranged(plan, plan[x], lambda array: np.moveaxis(array, axis, -1))
        plan.call(first_extreme, rows, x.shape[axis], largest, out)

    known = x.dtype.name in ("int8", "float32") and output.dtype == np.int32
    lacking = f"TFLite Micro has no kernel from {x.dtype} to {output.dtype}, and would fail"
    result = Tensor(x.shape[:axis] + x.shape[axis + 1 :], output.dtype)
    return Computation(result, emit, *([] if known else [lacking]))


@operator("ARG_MIN", runtime="tflite", moves_only=True)
def arg_min(x: Data, axis: int, *, output: Tensor) -> Computation:
    return _position(x, axis, False, output)


@operator("ARG_MAX", runtime="tflite", moves_only=True)
def arg_max(x: Data, axis: int, *, output: Tensor) -> Computation:
    return _position(x, axis, True, output)


@operator("PRELU", runtime="tflite")
def prelu(x: Data, alpha: Data, *, output: Tensor) -> Computation:
    """The two branches are rescaled apart and added, since one of them is always 0."""
    scale, zero_point = quantization("x", x)
    alpha_scale, alpha_zero = quantization("alpha", alpha, "int8")
    output_scale, output_zero = quantization("the output", output, x.dtype.name)
    shape, limits = broadcast_shape(x=x, alpha=alpha), np.iinfo(x.dtype)
    ends = (limits.min - output_zero, limits.max - output_zero)
    rising = Rescale(Scale(scale, divisor=output_scale), 0, *ends)
    falling = replace(rising, scale=Scale(scale, alpha_scale, output_scale))

    def emit(plan: Plan, out: Buffer) -> None:
        values, slopes = (broadcast(plan, plan[tensor], shape) for tensor in (x, alpha))
        positive = (Center(zero_point), Clamp(0, 2**16))
        factors = (
            (values, (Center(zero_point), Clamp(-(2**16), 0))),
            (slopes, (Center(alpha_zero),)),
        )
        if plan.probing:
            up, down = (Rescale.to(x.dtype, to.scale, output_zero) for to in (rising, falling))
            rescale(plan, values, up, out, before=positive, dtype=np.int32)
            combine_and_rescale(plan, *factors, Multiply(), np.int32, down, out)
            plan.notes.append(Branches())
        below = plan.scratch(shape, np.int32)
        plan.combine(*factors, Multiply(), rescale_stage(plan, falling, np.int32), below)
        above = (*positive, *rescale_stage(plan, rising, np.int32))
        last = (Offset(PerChannel(output_zero, np.int32)),)
        plan.combine((values, above), (below, ()), Add(), last, out)

    return Computation(Tensor(shape, x.dtype), emit)
