"""Comparisons, logical and bitwise operators, and choices by a condition."""

from typing import Any

import numpy as np

from qdsp.arith.bitwise import And, Or, Xor
from qdsp.arith.float_math import Compare
from qdsp.kernels.elementwise import choose
from qdsp.native.arguments import Buffer
from qdsp.ops.aten.elementwise import as_tensor, binary
from qdsp.ops.checks import broadcast_shape, check_type
from qdsp.ops.definition import Computation, Data, operator
from qdsp.planner.expressions import (
    FLOATS,
    INTEGERS,
    NUMBERS_OR_BOOL,
    converted,
    expanded,
    joined,
    lanes,
    result,
)
from qdsp.planner.plan import Plan
from qdsp.tensor import Tensor

_COMPARISONS = {
    "eq": Compare(False, True, False, False),
    "ne": Compare(True, False, True, True),
    "lt": Compare(True, False, False, False),
    "le": Compare(True, True, False, False),
    "gt": Compare(False, False, True, False),
    "ge": Compare(False, True, True, False),
}


def _define_comparison(name: str, join: Any) -> None:
    @operator(f"aten::{name}")
    def _comparison(input: Data, other: Any) -> Computation:
        return binary(input, join, other, _compared_as(input, other), bool)


def _compared_as(*operands: Any) -> np.dtype[Any]:
    """As in PyTorch, a float with axes outranks one without, and that outranks a number."""
    floats = [x for x in operands if isinstance(x, Tensor) and x.dtype.kind == "f"]
    if floats:
        ranked = max(floats, key=lambda x: (x.ndim > 0, x.dtype.itemsize))
        check_type("input", ranked, *FLOATS)
        return ranked.dtype
    return np.dtype("float32" if any(isinstance(x, float) for x in operands) else "int64")


def _define_logic(name: str, join: Any) -> None:
    @operator(f"aten::logical_{name}")
    def _logical(input: Data, other: Data) -> Computation:
        for what, tensor in (("input", input), ("other", other)):
            check_type(what, tensor, *NUMBERS_OR_BOOL)

        def emit(plan: Plan, out: Buffer) -> None:
            x, y = (converted(plan, plan[side], out.dtype) for side in (input, other))
            joined(plan, x, join, y, out)

        return Computation(result(broadcast_shape(input=input, other=other), bool), emit)

    @operator(f"aten::bitwise_{name}")
    def _bitwise(input: Data, other: Any, *, output: Tensor) -> Computation:
        check_type("its output", output, *INTEGERS, "bool")
        if type(other) is int and output.dtype.kind != "b":
            # A mask such as 0xF0 for int8 keeps its low bits.
            other = np.int64(other).astype(output.dtype).item()
        return binary(input, join, other, output.dtype, output.dtype)


for _name, _step in _COMPARISONS.items():
    _define_comparison(_name, _step)
_define_logic("and", And())
_define_logic("or", Or())
_define_logic("xor", Xor())


@operator("aten::isnan")
def _is_nan(input: Data) -> Computation:
    return binary(input, _COMPARISONS["ne"], input, _compared_as(input), bool)


@operator("aten::logical_not")
def _logical_not(input: Data) -> Computation:
    return binary(input, _COMPARISONS["eq"], 0, _compared_as(input), bool)


@operator("aten::bitwise_not")
def _bitwise_not(input: Data) -> Computation:
    check_type("input", input, *INTEGERS, "bool")
    ones = np.array(-1).astype(input.dtype).item()
    return binary(input, Xor(), ones, input.dtype, input.dtype)


@operator("aten::where", "where_Scalar")
def _where(condition: Data, input: Any, other: Any, *, output: Tensor) -> Computation:
    check_type("condition", condition, "bool", "uint8")
    check_type("its output", output, *NUMBERS_OR_BOOL)
    sides = as_tensor("input", input, output.dtype), as_tensor("other", other, output.dtype)
    shape = broadcast_shape(condition=condition, input=sides[0], other=sides[1])

    def emit(plan: Plan, out: Buffer) -> None:
        operands = plan[condition], *(converted(plan, plan[side], out.dtype) for side in sides)
        plan.call(choose, *(lanes(expanded(plan, x, shape)) for x in operands), lanes(out))

    return Computation(result(shape, output.dtype), emit)


@operator("aten::masked_fill")
def _masked_fill(input: Data, mask: Data, value: Any) -> Computation:
    return _where.define(mask, value, input, output=input)
