"""One output per input value, with broadcasting. The file states the type of each result."""

import math
from typing import Any

import numpy as np

from qdsp.arith import float_math
from qdsp.arith.stage import Stage
from qdsp.arith.steps import Add, Cast, Clamp, Multiply, Subtract
from qdsp.errors import UnsupportedError, require
from qdsp.kernels.elementwise import choose
from qdsp.native.arguments import Buffer
from qdsp.ops.checks import broadcast_shape, check_type
from qdsp.ops.definition import Computation, Data, operator
from qdsp.planner.expressions import (
    FLOATS,
    NUMBERS,
    NUMBERS_OR_BOOL,
    converted,
    expanded,
    joined,
    lanes,
    mapped,
    result,
    scalar,
    working_type,
)
from qdsp.planner.plan import Plan
from qdsp.tensor import Tensor

_CURVES: dict[str, Stage] = {
    "exp": (float_math.Exp(),),
    "log": (float_math.Log(),),
    "log1p": (float_math.LogOfOnePlus(),),
    "reciprocal": (float_math.Reciprocal(),),
    "rsqrt": (float_math.SquareRoot(), float_math.Reciprocal()),
    "sigmoid": (float_math.Sigmoid(),),
    "sqrt": (float_math.SquareRoot(),),
    "tanh": (float_math.Tanh(),),
}
_GELUS = {"none": float_math.Gelu(), "tanh": float_math.TanhGelu()}
# How each joins its operands, and the types that it can give.
_JOINS = {
    "add": (Add(), NUMBERS_OR_BOOL),
    "sub": (Subtract(), NUMBERS),
    "mul": (Multiply(), NUMBERS_OR_BOOL),
    "div": (float_math.Div(), FLOATS),
    "pow": (float_math.Power(), FLOATS),
    "maximum": (float_math.Greatest(), NUMBERS_OR_BOOL),
    "minimum": (float_math.Least(), NUMBERS_OR_BOOL),
}
_COMPARISONS = {
    "eq": float_math.Compare(False, True, False, False),
    "ne": float_math.Compare(True, False, True, True),
    "lt": float_math.Compare(True, False, False, False),
    "le": float_math.Compare(True, True, False, False),
    "gt": float_math.Compare(False, False, True, False),
    "ge": float_math.Compare(False, True, True, False),
}


def _operand(name: str, value: Any, dtype: np.dtype[Any]) -> Tensor:
    """A tensor or a number, which must be convertible to `dtype` without truncation."""
    if not isinstance(value, Tensor):
        return Tensor((), dtype, value=scalar(name, value, dtype))
    check_type(name, value, *(t for t in NUMBERS_OR_BOOL if dtype.kind == "f" or t not in FLOATS))
    return value


def _unary(input: Tensor, stage: Stage, output: Tensor, *types: str) -> Computation:
    check_type("its output", output, *types)
    _operand("input", input, output.dtype)

    def emit(plan: Plan, out: Buffer) -> None:
        mapped(plan, plan[input], (Cast(working_type(plan, out.dtype).type(0)), *stage), out)

    return Computation(result(input.shape, output.dtype), emit)


def _binary(
    input: Any, join: Any, other: Any, common: np.dtype[Any], dtype: Any, alpha: Any = 1
) -> Computation:
    """join(input, alpha * other) in the type `common`, giving `dtype`."""
    left, right = _operand("input", input, common), _operand("other", other, common)
    factor = scalar("alpha", alpha, common)

    def emit(plan: Plan, out: Buffer) -> None:
        x, y, gain = (
            converted(plan, converted(plan, operand, common), working_type(plan, common))
            for operand in (plan[left], plan[right], factor)
        )
        joined(plan, x, join, y if factor == 1 else joined(plan, y, Multiply(), gain), out)

    return Computation(result(broadcast_shape(input=left, other=right), dtype), emit)


def _define_curve(name: str, stage: Stage) -> None:
    @operator(f"aten::{name}")
    def _curve(input: Data, *, output: Tensor) -> Computation:
        return _unary(input, stage, output, *FLOATS)


def _define_join(name: str, join: Any, types: tuple[str, ...]) -> None:
    @operator(f"aten::{name}")
    def _join(input: Any, other: Any, alpha: Any = 1, *, output: Tensor) -> Computation:
        if name == "div" and alpha not in (1, None):
            raise UnsupportedError(f"rounding_mode is {alpha!r}; export it without one")
        check_type("its output", output, *types)
        return _binary(
            input, join, other, output.dtype, output.dtype, 1 if name == "div" else alpha
        )


def _define_logical(name: str, join: Any) -> None:
    @operator(f"aten::logical_{name}")
    def _logical(input: Data, other: Data) -> Computation:
        for what, tensor in (("input", input), ("other", other)):
            check_type(what, tensor, *NUMBERS_OR_BOOL)

        def emit(plan: Plan, out: Buffer) -> None:
            x, y = (converted(plan, plan[side], out.dtype) for side in (input, other))
            joined(plan, x, join, y, out)

        return Computation(result(broadcast_shape(input=input, other=other), bool), emit)


def _define_comparison(name: str, join: Any) -> None:
    @operator(f"aten::{name}")
    def _comparison(input: Data, other: Any) -> Computation:
        return _binary(input, join, other, _compared_as(input, other), bool)


def _compared_as(*operands: Any) -> np.dtype[Any]:
    """As in PyTorch, a float with axes outranks one without, and that outranks a number."""
    floats = [x for x in operands if isinstance(x, Tensor) and x.dtype.kind == "f"]
    if floats:
        ranked = max(floats, key=lambda x: (x.ndim > 0, x.dtype.itemsize))
        check_type("input", ranked, *FLOATS)
        return ranked.dtype
    return np.dtype("float32" if any(isinstance(x, float) for x in operands) else "int64")


for _name, _stage in _CURVES.items():
    _define_curve(_name, _stage)
for _name, _row in _JOINS.items():
    _define_join(_name, *_row)
for _name, _step in _COMPARISONS.items():
    _define_comparison(_name, _step)
_define_logical("and", float_math.Least())
_define_logical("or", float_math.Greatest())


@operator("aten::neg")
def _neg(input: Data) -> Computation:
    check_type("input", input, *NUMBERS)
    minus_one = Tensor((), np.dtype(np.int8), value=np.array(-1, np.int8))
    return _binary(input, Multiply(), minus_one, input.dtype, input.dtype)


@operator("aten::abs")
def _abs(input: Data) -> Computation:
    check_type("input", input, *NUMBERS)
    if input.dtype.kind == "f":
        return _unary(input, (float_math.Abs(),), input, *FLOATS)
    sign = -1 if input.dtype.kind == "i" else 1

    def emit(plan: Plan, out: Buffer) -> None:
        joined(
            plan,
            plan[input],
            float_math.Greatest(),
            joined(plan, plan[input], Multiply(), sign),
            out,
        )

    return Computation(result(input.shape, input.dtype), emit)


@operator("aten::logical_not")
def _logical_not(input: Data) -> Computation:
    return _binary(input, _COMPARISONS["eq"], 0, _compared_as(input), bool)


@operator("aten::gelu")
def _gelu(input: Data, approximate: Any) -> Computation:
    require(approximate in _GELUS, f"approximate is {approximate!r:.80}; give 'none' or 'tanh'")
    return _unary(input, (_GELUS[approximate],), input, *FLOATS)


@operator("aten::elu")
def _elu(input: Data, alpha: float, scale: float, input_scale: float) -> Computation:
    return _unary(input, (float_math.Elu(alpha, scale, input_scale),), input, *FLOATS)


@operator("aten::leaky_relu")
def _leaky_relu(input: Data, negative_slope: float) -> Computation:
    return _unary(input, (float_math.LeakyRelu(negative_slope),), input, *FLOATS)


@operator("aten::clamp", "aten::hardtanh", "aten::relu")
def _clamp(input: Data, min: Any = 0, max: Any = None, *, output: Tensor) -> Computation:
    """aten::relu passes no limits, and so gets the defaults."""
    check_type("its output", output, *NUMBERS)
    dtype = output.dtype
    ends = (
        (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    low, high = (
        scalar(name, end if value is None else value, dtype)[()]
        for name, value, end in zip(("min", "max"), (min, max), ends, strict=True)
    )
    return _unary(input, (float_math.Limit(low, high),), output, *NUMBERS)


@operator("aten::where")
def _where(condition: Data, input: Data, other: Data, *, output: Tensor) -> Computation:
    check_type("condition", condition, "bool", "uint8")
    check_type("its output", output, *NUMBERS_OR_BOOL)
    sides = _operand("input", input, output.dtype), _operand("other", other, output.dtype)
    shape = broadcast_shape(condition=condition, input=input, other=other)

    def emit(plan: Plan, out: Buffer) -> None:
        operands = plan[condition], *(converted(plan, plan[side], out.dtype) for side in sides)
        plan.call(choose, *(lanes(expanded(plan, x, shape)) for x in operands), lanes(out))

    return Computation(result(shape, output.dtype), emit)


@operator("aten::_to_copy", "dim_order_ops::_to_dim_order_copy", moves_only=True)
def _to_copy(input: Data, *settings: Any, output: Tensor) -> Computation:
    check_type("input", input, *NUMBERS_OR_BOOL)
    check_type("its output", output, *NUMBERS_OR_BOOL)
    stage: Stage = ()
    if input.dtype.kind == "f" and output.dtype.kind in "iu":
        # C leaves a float outside the integer type undefined. Here it saturates.
        limits = np.iinfo(output.dtype)
        high = min(float(limits.max), math.nextafter(2.0**63, 0))
        stage = (Cast(np.float64(0)), Clamp(float(limits.min), high), Cast(np.int64(0)))
    return Computation(
        result(input.shape, output.dtype), lambda plan, out: mapped(plan, plan[input], stage, out)
    )
