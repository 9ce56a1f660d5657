"""float32 SOFTMAX, LOG_SOFTMAX and L2_NORMALIZATION, each along the last axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qdsp.arith.float_math import Div, Exp, Limit, Log, SquareRoot
from qdsp.arith.stage import Stage
from qdsp.arith.steps import Add, Multiply, Subtract
from qdsp.arith.tflite_float import KeepGreater, Square
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops.checks import check_rank
from qdsp.ops.definition import Computation, Data, operator
from qdsp.ops.tflite.unquantized.common import check_kernel
from qdsp.planner.expressions import as_rows, folded, joined, mapped, working
from qdsp.planner.plan import Plan
from qdsp.planner.softmax import float_softmax
from qdsp.tensor import Tensor


def _per_row(plan: Plan, x: Operand, join: Any, start: float, stage: Stage = ()) -> Buffer:
    """stage(each row reduced with `join`), with a last axis of length 1."""
    totals = folded(plan, as_rows(plan, x, (len(x.shape) - 1,)), join, start)
    return mapped(plan, totals, stage, totals).reshape((*x.shape[:-1], 1))


def _below_largest(plan: Plan, x: Operand) -> Buffer:
    return joined(plan, x, Subtract(), _per_row(plan, x, KeepGreater(), -np.inf))


def log_softmax_rows(plan: Plan, x: Operand, out: Buffer) -> None:
    distances = _below_largest(plan, x)
    logarithm = _per_row(plan, mapped(plan, distances, (Exp(),)), Add(), 0, (Log(),))
    joined(plan, distances, Subtract(), logarithm, out)


def l2_normalize_rows(plan: Plan, x: Operand, out: Buffer) -> None:
    root = (SquareRoot(), Limit(1e-6, np.inf))
    joined(plan, x, Div(), _per_row(plan, mapped(plan, x, (Square(),)), Add(), 0, root), out)


def _by_row(x: Tensor, rows: Callable[[Plan, Operand, Buffer], None]) -> Computation:
    """The output needs the very shape of x: TFLite Micro finds the rows from both shapes."""
    check_kernel(("float32",), x=x)
    check_rank("x", x, "..., depth")

    def emit(plan: Plan, out: Buffer) -> None:
        rows(plan, working(plan, x), out)

    return Computation(Tensor(x.shape, x.dtype), emit)


@operator("SOFTMAX", runtime="tflite", form="float32")
def softmax(x: Data, *, beta: float) -> Computation:
    def rows(plan: Plan, values: Operand, out: Buffer) -> None:
        if beta != 1:
            values = joined(plan, _below_largest(plan, values), Multiply(), beta)
        shares = plan.scratch(values.shape, values.dtype)
        float_softmax(plan, values, (), shares)
        plan.map(shares, (), out)

    return _by_row(x, rows)


@operator("LOG_SOFTMAX", runtime="tflite", form="float32")
def log_softmax(x: Data) -> Computation:
    return _by_row(x, log_softmax_rows)


@operator("L2_NORMALIZATION", runtime="tflite", form="float32")
def l2_normalization(x: Data) -> Computation:
    return _by_row(x, l2_normalize_rows)
