"""Matrix products of floats. Each sum runs in order from 0, and a bias is added last."""

import math
from typing import Any

from qdsp.arith.steps import Add, Multiply
from qdsp.errors import require
from qdsp.kernels.matmul import multiply_matrices
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops.checks import broadcast_shape, check_rank, check_shape, check_type
from qdsp.ops.definition import Computation, Data, operator
from qdsp.planner import layout
from qdsp.planner.expressions import FLOATS, joined, mapped, result, working
from qdsp.planner.plan import Plan
from qdsp.tensor import Tensor


def check_floats(input: Tensor, **others: Tensor | None) -> None:
    check_type("input", input, *FLOATS)
    for name, tensor in others.items():
        if tensor is not None:
            check_type(name, tensor, input.dtype.name)


def product(plan: Plan, left: Operand, right: Operand, out: Any = None) -> Any:
    """left[..., M, K] @ right[..., K, N], with equal leading axes."""
    shape = (*left.shape[:-1], right.shape[-1])
    out = plan.scratch(shape, left.dtype) if out is None else out
    plan.call(multiply_matrices, left, right, *shape[-2:], out)
    return out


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
        mapped(plan, product(plan, working(plan, input), working(plan, mat2)), (), out)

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
        sums = product(plan, working(plan, input), working(plan, mat2))
        first, second = (
            x if factor == 1 else joined(plan, x, Multiply(), factor)
            for x, factor in ((sums, alpha), (working(plan, bias), beta))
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
        rows = working(plan, input).reshape((math.prod(leading), depth))
        sums = product(plan, rows, layout.transposed(plan, working(plan, weight), 1, 0))
        joined(plan, sums, Add(), 0 if bias is None else working(plan, bias), out)

    return Computation(result((*leading, weight.shape[0]), input.dtype), emit)
