"""The quantize and dequantize of programs that were exported without Cadence's passes."""

from dataclasses import replace
from typing import Any

import numpy as np

from qdsp.arith.float_math import Div, Reciprocal
from qdsp.arith.steps import Add, Clamp, Multiply, Subtract
from qdsp.native.arguments import Buffer
from qdsp.ops.checks import (
    as_axis,
    as_dtype,
    check_range,
    check_rank,
    check_scale,
    check_shape,
    check_type,
    check_zero_point,
)
from qdsp.ops.definition import Computation, Data, operator
from qdsp.ops.executorch.quantization import NARROW_TYPES, check_quantization, quantize_to
from qdsp.planner.expressions import FLOATS, converted, joined, mapped, result, working
from qdsp.planner.plan import Plan
from qdsp.planner.requantize import dequantize_stage, rescale
from qdsp.registry import Rescale, Scale
from qdsp.tensor import Shape, Tensor

# Past this many steps, a value is clamped whatever its zero point is.
_FAR = 2**18


@operator("quantized_decomposed::quantize_per_tensor")
def _quantize(
    input: Data, scale: float, zero_point: int, quant_min: int, quant_max: int, dtype: Any
) -> Computation:
    """Unlike Cadence's operator of this name, it clamps to `quant_min` and `quant_max`."""
    check_type("input", input, "float32")
    output = Tensor(input.shape, as_dtype("dtype", dtype, *NARROW_TYPES))
    whole = quantize_to("", scale, zero_point, output.dtype)
    check_zero_point("quant_min", quant_min, output.dtype)
    check_range("quant_max", quant_max, quant_min, whole.high)
    to = replace(whole, low=quant_min, high=quant_max)
    return Computation(output, lambda plan, out: rescale(plan, plan[input], to, out))


@operator("quantized_decomposed::dequantize_per_tensor")
def _dequantize(input: Data, scale: float, zero_point: int, *unused: Any) -> Computation:
    check_type("input", input, *NARROW_TYPES)
    check_quantization("", scale, zero_point, input.dtype)
    return Computation(
        Tensor(input.shape, np.dtype(np.float32)),
        lambda plan, out: plan.map(
            plan[input], dequantize_stage(plan.rules, scale, zero_point), out
        ),
    )


def _channel_shape(input: Tensor, scales: Tensor, zero_points: Tensor | None, axis: int) -> Shape:
    """The shape in which the checked parameters broadcast against `input`."""
    check_rank("input", input, "..., N")
    axis = as_axis("axis", axis, input.ndim)
    check_type("scales", scales, *FLOATS)
    if zero_points is not None:
        check_type("zero_points", zero_points, "int32", "int64")
    for name, tensor in (("scales", scales), ("zero_points", zero_points or scales)):
        check_shape(name, tensor, (input.shape[axis],), f"one value per index of axis {axis}")
    if scales.value is not None and scales.size:
        for scale in (scales.value.min(), scales.value.max()):
            check_scale("scales", float(scale))
    return (input.shape[axis], *[1] * (input.ndim - axis - 1))


@operator("quantized_decomposed::quantize_per_channel")
def _quantize_per_channel(
    input: Data,
    scales: Tensor,
    zero_points: Tensor,
    axis: int,
    quant_min: int,
    quant_max: int,
    dtype: Any,
) -> Computation:
    """The parameters may be computed by earlier layers, so they are not part of the stage."""
    check_type("input", input, "float32")
    output = Tensor(input.shape, as_dtype("dtype", dtype, *NARROW_TYPES))
    shape = _channel_shape(input, scales, zero_points, axis)
    check_zero_point("quant_min", quant_min, output.dtype)
    check_range("quant_max", quant_max, quant_min, np.iinfo(output.dtype).max)

    def emit(plan: Plan, out: Buffer) -> None:
        x = working(plan, input)
        steps = converted(plan, plan[scales], x.dtype).reshape(shape)
        if plan.rules.multiplier == "float32_reciprocal":
            scaled = joined(plan, x, Multiply(), mapped(plan, steps, (Reciprocal(),)))
        else:
            scaled = joined(plan, x, Div(), steps)
        rounded = plan.scratch(input.shape, np.int32)
        with plan.inner():
            rescale(plan, scaled, Rescale(Scale(), 0, -_FAR, _FAR), rounded)
        offsets = converted(plan, plan[zero_points], np.int32).reshape(shape)
        mapped(plan, joined(plan, rounded, Add(), offsets), (Clamp(quant_min, quant_max),), out)

    return Computation(output, emit)


@operator("quantized_decomposed::dequantize_per_channel")
def _dequantize_per_channel(
    input: Data, scales: Tensor, zero_points: Tensor | None, axis: int, *unused: Any
) -> Computation:
    check_type("input", input, *NARROW_TYPES, "int32")
    shape = _channel_shape(input, scales, zero_points, axis)

    def emit(plan: Plan, out: Buffer) -> None:
        x, real = converted(plan, plan[input], np.int64), plan.rules.float_type
        if zero_points is not None:
            offsets = converted(plan, plan[zero_points], np.int64).reshape(shape)
            x = joined(plan, x, Subtract(), offsets)
        steps = converted(plan, plan[scales], real).reshape(shape)
        joined(plan, converted(plan, x, real), Multiply(), steps, out)

    return Computation(result(input.shape, np.float32), emit)
