"""The rectifiers: relu, relu6, leaky relu and the absolute value."""

import math

import numpy as np

from qdsp.arith.stage import PerChannel, Stage
from qdsp.arith.steps import (
    INT32_MAX,
    INT32_MIN,
    Add,
    Center,
    Clamp,
    Maximum,
    Offset,
    Subtract,
    Times,
)
from qdsp.native.arguments import Buffer
from qdsp.ops.checks import require
from qdsp.ops.definition import Computation, Data, operator
from qdsp.ops.notes import Branches
from qdsp.ops.plan import Plan
from qdsp.ops.requantizing import requantize
from qdsp.ops.scaling import combine_and_rescale, rescale, rescale_stage
from qdsp.ops.tflite.common import activation_range, alike, output_stage, quantization
from qdsp.registry import Rescale, Scale
from qdsp.tensor import Tensor


@operator("RELU", runtime="tflite")
def _relu(input: Data, *, output: Tensor) -> Computation:
    return _clamped(input, output, "RELU")


@operator("RELU6", runtime="tflite")
def _relu6(input: Data, *, output: Tensor) -> Computation:
    return _clamped(input, output, "RELU6")


def _clamped(input: Tensor, output: Tensor, activation: str) -> Computation:
    x_scale, zero_point = quantization("input", input)
    y_scale, _ = quantization("output", output, input.dtype.name)
    to = output_stage(output, Scale(x_scale, divisor=y_scale), activation)

    def emit(plan: Plan, out: Buffer) -> None:
        if "output_scale" in plan.rules.ignored:
            plan.map(plan[input], (Clamp(*activation_range(activation, input)),), out)
        else:
            requantize(plan, plan[input], zero_point, to, out)

    return Computation(Tensor(input.shape, input.dtype), emit)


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


@operator("LEAKY_RELU", runtime="tflite")
def _leaky_relu(input: Data, *, alpha: float, output: Tensor) -> Computation:
    x_scale, x_zero = quantization("input", input)
    y_scale, y_zero = quantization("output", output, input.dtype.name)
    require(math.isfinite(alpha), f"alpha is {alpha}; give a finite slope")

    def emit(plan: Plan, out: Buffer) -> None:
        def branch(low: int, high: int, slope: float) -> Stage:
            """Gives 0 for the other branch's values. Its range leaves room for the zero point."""
            to = Rescale(Scale(x_scale, slope, y_scale), 0, -(2**30), 2**30)
            return (Center(x_zero), Clamp(low, high), *rescale_stage(plan, to, np.int32))

        x, join = plan[input], Subtract() if alpha < 0 else Add()
        if plan.probing and alpha >= 0:
            for low, high, slope in ((0, INT32_MAX, 1.0), (INT32_MIN, 0, alpha)):
                to = output_stage(output, Scale(x_scale, slope, y_scale))
                rescale(plan, x, to, out, before=(Center(x_zero), Clamp(low, high)), dtype=np.int32)
            plan.notes.append(Branches())
        rising, falling = branch(0, INT32_MAX, 1.0), branch(INT32_MIN, 0, abs(alpha))
        finish = (Offset(PerChannel(y_zero, np.int32)), Clamp(*activation_range("NONE", output)))
        plan.combine((x, rising), (x, falling), join, finish, out)

    return Computation(Tensor(input.shape, input.dtype), emit)
