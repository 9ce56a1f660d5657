"""Arithmetic on each value, or each pair of values, with broadcasting."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from qdsp.arith.requantize_float import Dequantize
from qdsp.arith.stage import PerChannel, Stage
from qdsp.arith.steps import (
    Add,
    Center,
    Maximum,
    Minimum,
    Multiply,
    Subtract,
    Times,
)
from qdsp.errors import require
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops.checks import broadcast_shape, check_type
from qdsp.ops.definition import Computation, Data, operator
from qdsp.ops.tflite.common import ORDERED_TYPES, alike, left_out, output_stage
from qdsp.ops.tflite.reshape_slice import unscaled
from qdsp.ops.tflite.ties import mirrored, mirrored_signs
from qdsp.planner.layout import broadcast
from qdsp.planner.plan import Plan
from qdsp.planner.requantize import combine_and_rescale, rescale, rescale_stage
from qdsp.registry import Rescale, Scale
from qdsp.tensor import Array, Tensor


@operator("ABS", runtime="tflite")
def _abs(input: Data, *, output: Tensor) -> Computation:
    (x_scale, zero_point), (y_scale, _) = alike(input=input, output=output)
    to = output_stage(output, Scale(x_scale, divisor=y_scale))

    def emit(plan: Plan, out: Buffer) -> None:
        x, center, negate = plan[input], Center(zero_point), Times(PerChannel(-1, np.int32))
        combine_and_rescale(
            plan, (x, (center,)), (x, (center, negate)), Maximum(), np.int32, to, out
        )

    return Computation(Tensor(input.shape, input.dtype), emit)


# The bits of fraction that the operands get before they are brought to a common scale.
_HEADROOM = {"int8": 20, "int16": 15}


@operator("ADD", runtime="tflite")
def _add(
    input1: Data, input2: Data, *, fused_activation_function: str, output: Tensor
) -> Computation:
    return _on_common_scale(input1, input2, Add(), fused_activation_function, output)


@operator("SUB", runtime="tflite")
def _sub(
    input1: Data, input2: Data, *, fused_activation_function: str, output: Tensor
) -> Computation:
    return _on_common_scale(input1, input2, Subtract(), fused_activation_function, output)


@operator("MUL", runtime="tflite")
def _mul(
    input1: Data, input2: Data, *, fused_activation_function: str, output: Tensor
) -> Computation:
    first, second, (scale, _) = alike(input1=input1, input2=input2, output=output)
    shape = broadcast_shape(input1=input1, input2=input2)
    to = output_stage(output, Scale(first[0], second[0], scale), fused_activation_function)

    def emit(plan: Plan, out: Buffer) -> None:
        left = broadcast(plan, plan[input1], shape), (Center(first[1]),)
        right = broadcast(plan, plan[input2], shape), (Center(second[1]),)
        combine_and_rescale(plan, left, right, Multiply(), np.int32, to, out)

    return Computation(Tensor(shape, input1.dtype), emit, *left_out(fused_activation_function))


def _on_common_scale(a: Tensor, b: Tensor, join: Any, activation: str, y: Tensor) -> Computation:
    first, second, (y_scale, _) = alike(input1=a, input2=b, output=y)
    shape = broadcast_shape(input1=a, input2=b)
    bits, common = _HEADROOM[a.dtype.name], _common_scale(first[0], second[0])
    from_real = output_stage(y, Scale(divisor=y_scale), activation)
    from_common = output_stage(y, Scale(common, divisor=2**bits * y_scale), activation)

    def emit(plan: Plan, out: Buffer) -> None:
        real = plan.rules.method == "real"
        values, others = plan[a], plan[b]
        if "first_slice_only" in plan.rules.quirks and b.ndim == len(shape) > 0:
            others = others[:1]
        values, others = broadcast(plan, values, shape), broadcast(plan, others, shape)
        if not real and (signs := mirrored_signs(plan.rules, "output")) is not None:
            operands = (values, *first), (others, *second)
            _mirrored_sum(plan, signs, operands, join, common, bits, from_common, out)
            return
        left = values, aligned(plan, *first, common, bits)
        right = others, aligned(plan, *second, common, bits)
        dtype, to = (np.float64, from_real) if real else (np.int32, from_common)
        sign = -1 if isinstance(join, Subtract) else 1
        slopes = (first[0] / y_scale, sign * second[0] / y_scale)
        combine_and_rescale(plan, left, right, join, dtype, to, out, slopes)

    return Computation(Tensor(shape, a.dtype), emit, *left_out(activation))


def _common_scale(first: float, second: float) -> float:
    require(first or second, "both inputs have the scale 0; give one a positive scale")
    return 2 * max(first, second)


def _mirrored_sum(
    plan: Plan,
    signs: Array,
    operands: Sequence[tuple[Operand, float, int]],
    join: Any,
    common: float,
    bits: int,
    to: Rescale,
    out: Buffer,
) -> None:
    """The three rescales in a pass each, since only `Plan.map` can treat positions differently."""

    def one_pass(x: Operand, before: Stage, to: Rescale, out: Buffer) -> None:
        rescale_into = partial(rescale, plan, x, before=before, dtype=np.int32)
        mirrored(plan, signs, to, out, rescale_into)

    left, right = parts = [plan.scratch(out.shape, np.int32) for _ in operands]
    for (x, scale, zero_point), part in zip(operands, parts, strict=True):
        to_common = Rescale.to(np.int32, Scale(scale, divisor=common))
        one_pass(x, (Center(zero_point, bits),), to_common, part)
    plan.combine((left, ()), (right, ()), join, (), left)
    one_pass(left, (), to, out)


def aligned(plan: Plan, scale: float, zero_point: int, common: float, bits: int) -> Stage:
    """To units of `common` with `bits` of fraction, or to reals where the rules want those."""
    if plan.rules.method == "real":
        return (Dequantize(np.int32(zero_point), np.float64(scale)),)
    if bits and 2 * scale == common and not plan.rules.custom:
        # A factor of one half leaves nothing to round.
        return (Center(zero_point, bits - 1),)
    to_common = Rescale.to(np.int32, Scale(scale, divisor=common))
    return (Center(zero_point, bits), *rescale_stage(plan, to_common, np.int32))


# The bits of fraction that a difference can have if its square is to fit 32 bits.
_SQUARE_HEADROOM = {"int8": 7, "int16": 0}


@operator("SQUARED_DIFFERENCE", runtime="tflite")
def squared_difference(input1: Data, input2: Data, *, output: Tensor) -> Computation:
    first, second, (scale, _) = alike(input1=input1, input2=input2, output=output)
    shape = broadcast_shape(input1=input1, input2=input2)
    bits, common = _SQUARE_HEADROOM[input1.dtype.name], _common_scale(first[0], second[0])

    def emit(plan: Plan, out: Buffer) -> None:
        real = plan.rules.method == "real"
        difference = plan.scratch(shape, np.float64 if real else np.int32)
        left, right = (
            (broadcast(plan, plan[x], shape), aligned(plan, *own, common, bits))
            for x, own in ((input1, first), (input2, second))
        )
        plan.combine(left, right, Subtract(), (), difference)
        unit = 1.0 if real else common / 2**bits
        to = output_stage(output, Scale(unit, unit, scale))
        factor = (difference, ())
        combine_and_rescale(plan, factor, factor, Multiply(), difference.dtype, to, out)

    return Computation(Tensor(shape, input1.dtype), emit)


@operator("SQUARE", runtime="tflite", moves_only=True)
def square(x: Data) -> Computation:
    """Converters leave it in float32, where every target rounds the product once."""
    check_type("x", x, "float32")

    def emit(plan: Plan, out: Buffer) -> None:
        plan.combine((plan[x], ()), (plan[x], ()), Multiply(), (), out)

    return Computation(Tensor(x.shape, x.dtype), emit)


def _extreme(a: Tensor, b: Tensor, join: Any, output: Tensor) -> Computation:
    check_type("a", a, *ORDERED_TYPES)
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
