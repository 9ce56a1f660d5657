"""Arithmetic on pairs of values, with broadcasting. int32 wraps."""

from typing import Any

import numpy as np

from qdsp.arith import tflite_float
from qdsp.arith.float_math import Div
from qdsp.arith.stage import Stage
from qdsp.arith.steps import Add, Cast, Multiply, Subtract
from qdsp.native.arguments import Buffer
from qdsp.ops.definition import Computation, Data, operator
from qdsp.ops.tflite.unquantized.common import (
    Activation,
    broadcast_pair,
    check_kernel,
    pair_result,
    pairwise,
)
from qdsp.planner.plan import Plan
from qdsp.tensor import Tensor

ZERO_DIVISOR = "divisor(s) are 0, on which TFLite Micro stops; qdsp divided by 1 there"


def _define_with_activation(name: str, join: Any, dtype: str) -> None:
    # Targets differ in whether an int32 ADD applies its activation.
    @operator(name, runtime="tflite", form=dtype, moves_only=dtype == "int32" and name != "ADD")
    def arithmetic(
        input1: Data, input2: Data, *, fused_activation_function: str, output: Tensor
    ) -> Computation:
        activation = Activation(fused_activation_function, dtype)
        return pairwise(input1, input2, join, (), output, activation)


for _name, _join in {"ADD": Add(), "SUB": Subtract(), "MUL": Multiply()}.items():
    _define_with_activation(_name, _join, "float32")
    _define_with_activation(_name, _join, "int32")
_define_with_activation("DIV", Div(), "float32")


@operator("DIV", runtime="tflite", form="int32", moves_only=True)
def integer_div(
    input1: Data, input2: Data, *, fused_activation_function: str, output: Tensor
) -> Computation:
    """Rounds toward zero. In float64 the quotient of two int32 values truncates exactly."""
    check_kernel(("int32",), input1=input1, input2=input2)
    widen, activation = Cast(np.float64(0)), Activation(fused_activation_function, np.int32)

    def emit(plan: Plan, out: Buffer) -> None:
        left, right = broadcast_pair(plan, input1, input2)
        nonzero = tflite_float.ReplaceZero(plan.event("domain", ZERO_DIVISOR))
        last = (activation.step(plan),)
        plan.combine((left, (widen,)), (right, (nonzero, widen)), Div(), last, out)

    return Computation(pair_result(input1, input2, output, np.int32), emit)


@operator("SQUARED_DIFFERENCE", runtime="tflite", form="float32")
def squared_difference(input1: Data, input2: Data, *, output: Tensor) -> Computation:
    return pairwise(input1, input2, Subtract(), (tflite_float.Square(),), output)


operator("SQUARED_DIFFERENCE", runtime="tflite", form="int32", moves_only=True)(
    squared_difference.define
)


@operator("PRELU", runtime="tflite", form="float32")
def prelu(x: Data, alpha: Data, *, output: Tensor) -> Computation:
    return pairwise(x, alpha, tflite_float.Prelu(), (), output)


def _floor_division(a: Tensor, b: Tensor, join: Any, stage: Stage, output: Tensor) -> Computation:
    """In float64, as TFLite Micro divides. A remainder is exact in either type."""
    check_kernel(("float32",), input1=a, input2=b, output=output)
    widen = Cast(np.float64(0))

    def emit(plan: Plan, out: Buffer) -> None:
        left, right = broadcast_pair(plan, a, b)
        plan.combine((left, (widen,)), (right, (widen,)), join, stage, out)

    return Computation(pair_result(a, b, output, np.float32), emit)


@operator("FLOOR_DIV", runtime="tflite")
def floor_div(input1: Data, input2: Data, *, output: Tensor) -> Computation:
    return _floor_division(input1, input2, Div(), (tflite_float.Floor(),), output)


@operator("FLOOR_MOD", runtime="tflite")
def floor_mod(input1: Data, input2: Data, *, output: Tensor) -> Computation:
    return _floor_division(input1, input2, tflite_float.FloorMod(), (), output)
