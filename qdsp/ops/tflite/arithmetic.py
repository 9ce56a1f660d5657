"""Addition, subtraction and multiplication, with broadcasting."""

from typing import Any

import numpy as np

from qdsp.arith.floating import Dequantize
from qdsp.arith.stage import Stage
from qdsp.arith.steps import Add, Center, Multiply, Subtract
from qdsp.native.arguments import Buffer
from qdsp.ops.checks import broadcast_shape
from qdsp.ops.definition import Computation, Data, operator
from qdsp.ops.layout import broadcast
from qdsp.ops.plan import Plan
from qdsp.ops.scaling import combine_and_rescale, rescale_stage
from qdsp.ops.tflite.common import alike, output_stage
from qdsp.registry import Rescale, Scale
from qdsp.tensor import Tensor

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

    return Computation(Tensor(shape, input1.dtype), emit)


def _on_common_scale(a: Tensor, b: Tensor, join: Any, activation: str, y: Tensor) -> Computation:
    first, second, (y_scale, _) = alike(input1=a, input2=b, output=y)
    shape = broadcast_shape(input1=a, input2=b)
    bits, common = _HEADROOM[a.dtype.name], 2 * max(first[0], second[0])
    from_real = output_stage(y, Scale(divisor=y_scale), activation)
    from_common = output_stage(y, Scale(common, divisor=2**bits * y_scale), activation)

    def emit(plan: Plan, out: Buffer) -> None:
        real = plan.rules.method == "real"
        left = broadcast(plan, plan[a], shape), aligned(plan, *first, common, bits)
        right = broadcast(plan, plan[b], shape), aligned(plan, *second, common, bits)
        dtype, to = (np.float64, from_real) if real else (np.int32, from_common)
        combine_and_rescale(plan, left, right, join, dtype, to, out)

    return Computation(Tensor(shape, a.dtype), emit)


def aligned(plan: Plan, scale: float, zero_point: int, common: float, bits: int) -> Stage:
    """To units of `common` with `bits` of fraction, or to reals where the rules want those."""
    if plan.rules.method == "real":
        return (Dequantize(np.int32(zero_point), np.float64(scale)),)
    if bits and 2 * scale == common and not plan.rules.custom:
        # A factor of one half leaves nothing to round.
        return (Center(zero_point, bits - 1),)
    to_common = Rescale.to(np.int32, Scale(scale, divisor=common))
    return (Center(zero_point, bits), *rescale_stage(plan, to_common, np.int32))
