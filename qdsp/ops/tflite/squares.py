"""The squares that converters make of a layer normalization."""

import numpy as np

from qdsp.arith.steps import Multiply, Subtract
from qdsp.native.arguments import Buffer
from qdsp.ops.checks import broadcast_shape, check_type
from qdsp.ops.definition import Computation, Data, operator
from qdsp.ops.layout import broadcast
from qdsp.ops.plan import Plan
from qdsp.ops.scaling import combine_and_rescale
from qdsp.ops.tflite.arithmetic import aligned
from qdsp.ops.tflite.common import alike, output_stage
from qdsp.registry import Scale
from qdsp.tensor import Tensor

# The bits of fraction that a difference can have if its square is to fit 32 bits.
_HEADROOM = {"int8": 7, "int16": 0}


@operator("SQUARED_DIFFERENCE", runtime="tflite")
def squared_difference(input1: Data, input2: Data, *, output: Tensor) -> Computation:
    first, second, (scale, _) = alike(input1=input1, input2=input2, output=output)
    shape = broadcast_shape(input1=input1, input2=input2)
    bits, common = _HEADROOM[input1.dtype.name], 2 * max(first[0], second[0])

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
