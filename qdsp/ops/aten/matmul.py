"""Matrix products of floats. Each sum runs in order from 0, and a bias is added last."""

import math
from typing import Any

from qdsp.arith.steps import Add, Multiply
from qdsp.errors import require
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops.checks import broadcast_shape, check_rank, check_shape, check_type
from qdsp.ops.definition import Computation, Data, operator
from qdsp.planner import layout
from qdsp.planner.accumulate import sums
from qdsp.planner.control_flow import each_row
from qdsp.planner.convolution import Convolution
from qdsp.planner.expressions import FLOATS, joined, result, working
from qdsp.planner.plan import Plan
from qdsp.tensor import Tensor


def check_floats(input: Tensor, **others: Tensor | None) -> None:
    check_type("input", input, *FLOATS)
    for name, tensor in others.items():
        if tensor is not None:
            check_type(name, tensor, input.dtype.name)


def linear_sums(plan: Plan, x: Operand, weight: Operand, out: Buffer | None = None) -> Buffer:
    """x[..., K] times weight[N, K], summed in the type of `x`."""
    out = out or plan.scratch((*x.shape[:-1], weight.shape[0]), x.dtype)
    sums(plan, Convolution.linear(x, 0, weight, 0, None), x.dtype, (), out)
    return out


def _transposed(plan: Plan, matrices: Tensor) -> Any:
    return layout.rearranged(plan, working(plan, matrices), lambda array: array.swapaxes(-1, -2))


def _product_of(input: Tensor, mat2: Tensor) -> Tensor:
    check_floats(input, mat2=mat2)
    check_rank("input", input, "..., M, K")
    check_rank("mat2", mat2, "..., K, N")
    expected = (*input.shape[:-2], input.shape[-1], mat2.shape[-1])
    check_shape("mat2", mat2, expected, f"to go with an input of shape {input.shape}")
    return result((*input.shape[:-1], mat2.shape[-1]), input.dtype)


@operator("aten::mm", "aten::bmm")
def _matmul(input: Data, mat2: Data) -> Computation:
    def emit(plan: Plan, out: Buffer) -> None:
        operands = working(plan, input), _transposed(plan, mat2), out
        count = math.prod(input.shape[:-2])
        left, right, results = (x.reshape((count, *x.shape[-2:])) for x in operands)
        if count == 1:
            linear_sums(plan, left[0], right[0], out)
            return
        with each_row(plan, (left, right), results) as matrices:
            linear_sums(plan, *matrices)

    return Computation(_product_of(input, mat2), emit)


@operator("aten::addmm")
def _addmm(bias: Data, input: Data, mat2: Data, beta: float, alpha: float) -> Computation:
    output = _product_of(input, mat2)
    check_floats(input, bias=bias)
    require(
        broadcast_shape(bias=bias, product=output) == output.shape,
        f"bias has shape {bias.shape}; give one that broadcasts to {output.shape}",
    )

    def emit(plan: Plan, out: Buffer) -> None:
        product = linear_sums(plan, working(plan, input), _transposed(plan, mat2))
        first, second = (
            x if factor == 1 else joined(plan, x, Multiply(), factor)
            for x, factor in ((product, alpha), (working(plan, bias), beta))
        )
        joined(plan, first, Add(), second, out)

    return Computation(output, emit)


# `fully_connected` is Cadence's name for a linear of one row.
@operator("aten::linear", "fully_connected")
def _linear(input: Data, weight: Tensor, bias: Tensor | None) -> Computation:
    check_floats(input, weight=weight, bias=bias)
    check_rank("input", input, "..., K")
    check_rank("weight", weight, "N, K")
    *leading, depth = input.shape
    check_shape("weight", weight, (weight.shape[0], depth), "as wide as the input")
    if bias is not None:
        check_shape("bias", bias, weight.shape[:1], "one value per row of weight")

    def emit(plan: Plan, out: Buffer) -> None:
        product = linear_sums(plan, working(plan, input), working(plan, weight))
        joined(plan, product, Add(), 0 if bias is None else working(plan, bias), out)

    return Computation(result((*leading, weight.shape[0]), input.dtype), emit)
