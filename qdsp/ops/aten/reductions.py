"""Reductions along axes, and the operators that normalize by one. Sums run in row-major order."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from qdsp.arith.real import Exp, Greatest, Least, Log, Quotient, Reciprocal, SquareRoot
from qdsp.arith.steps import Add, Multiply, Subtract
from qdsp.kernels.floats import find_maxima
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops import layout
from qdsp.ops.aten.operands import (
    FLOATS,
    NUMBERS,
    NUMBERS_OR_BOOL,
    as_rows,
    converted,
    folded,
    joined,
    mapped,
    result,
    working,
    working_type,
)
from qdsp.ops.checks import as_axis, check_shape, check_type, require
from qdsp.ops.definition import Computation, Data, Ints, operator
from qdsp.ops.plan import Plan
from qdsp.ops.softmax import float_softmax
from qdsp.tensor import Array, Shape, Tensor


def _axes(input: Tensor, dim: Ints | None) -> Ints:
    """No axes at all mean every axis."""
    named = {as_axis("dim", axis, input.ndim) for axis in dim or ()}
    require(len(named) == len(dim or ()), f"dim is {dim}; name each axis at most once")
    return tuple(axis for axis in range(input.ndim) if axis in named or not named)


def _reduced(shape: Shape, axes: Ints, keepdim: Any = True) -> Shape:
    return tuple(
        1 if k in axes else size for k, size in enumerate(shape) if keepdim or k not in axes
    )


def _reduction(
    input: Tensor, dim: Ints | None, keepdim: Any, dtype: Any, emit: Callable[..., Any]
) -> Computation:
    """`emit(plan, rows, out)` reduces each column of a matrix."""
    axes = _axes(input, dim)
    return Computation(
        result(_reduced(input.shape, axes, keepdim), dtype),
        lambda plan, out: emit(plan, as_rows(plan, plan[input], axes), out),
    )


def _mean_of(plan: Plan, rows: Operand, out: Buffer | None = None) -> Any:
    total = folded(plan, rows, Add(), 0, working_type(plan, rows.dtype))
    return joined(plan, total, Quotient(), rows.shape[0], out)


@operator("aten::mean")
def _mean(input: Data, dim: Any, keepdim: Any, dtype: Any, *, overload: str) -> Computation:
    check_type("input", input, *FLOATS)
    # That overload has only a type after the input, and takes every axis.
    axes = None if overload == "dtype" else dim
    require(
        axes is None or (isinstance(axes, tuple) and all(type(axis) is int for axis in axes)),
        f"dim is {dim!r:.80}; give a list of axes",
    )
    return _reduction(input, axes, keepdim, input.dtype, _mean_of)


@operator("aten::sum")
def _sum(
    input: Data, dim: Ints | None, keepdim: bool, dtype: Any, *, output: Tensor
) -> Computation:
    check_type("input", input, *NUMBERS_OR_BOOL)
    check_type("its output", output, *(FLOATS if input.dtype.kind == "f" else NUMBERS))

    def emit(plan: Plan, rows: Operand, out: Buffer) -> None:
        mapped(plan, folded(plan, rows, Add(), 0, working_type(plan, out.dtype)), (), out)

    return _reduction(input, dim, keepdim, output.dtype, emit)


def _extreme(input: Tensor, dim: Ints, keepdim: bool, join: Any, end: str) -> Computation:
    """Fold from the given end of the type's range."""
    check_type("input", input, *NUMBERS)
    _check_not_empty(input)
    ends = {"min": -math.inf, "max": math.inf}
    start = ends[end] if input.dtype.kind == "f" else getattr(np.iinfo(input.dtype), end)

    def emit(plan: Plan, rows: Operand, out: Buffer) -> None:
        mapped(plan, folded(plan, rows, join, start), (), out)

    return _reduction(input, dim, keepdim, input.dtype, emit)


def _check_not_empty(input: Tensor) -> None:
    require(input.size, f"input has shape {input.shape}; give at least one value")


@operator("aten::amax")
def _amax(input: Data, dim: Ints, keepdim: bool) -> Computation:
    return _extreme(input, dim, keepdim, Greatest(), "min")


@operator("aten::amin")
def _amin(input: Data, dim: Ints, keepdim: bool) -> Computation:
    return _extreme(input, dim, keepdim, Least(), "max")


@operator("aten::any")
def _any(input: Data, dim: Ints | None, keepdim: bool = False) -> Computation:
    check_type("input", input, *NUMBERS_OR_BOOL)
    require(dim != (), "dim is empty; give at least one axis, or None")

    def emit(plan: Plan, rows: Operand, out: Buffer) -> None:
        mapped(plan, folded(plan, converted(plan, rows, np.dtype(bool)), Greatest(), 0), (), out)

    return _reduction(input, dim, keepdim, bool, emit)


@operator("aten::argmax")
def _argmax(input: Data, dim: Ints | None, keepdim: bool) -> Computation:
    check_type("input", input, *NUMBERS)
    _check_not_empty(input)

    def emit(plan: Plan, rows: Operand, out: Buffer) -> None:
        maxima = plan.scratch(out.shape, rows.dtype)
        plan.call(find_maxima, rows, np.arange(rows.shape[0]), maxima, out)

    return _reduction(input, dim, keepdim, np.int64, emit)


@operator("aten::_softmax", "_softmax_f32_f32")
def _softmax(input: Data, dim: int, half_to_float: bool | None) -> Computation:
    check_type("input", input, *FLOATS)
    axis, shape = as_axis("dim", dim, input.ndim), input.shape or (1,)

    def swapped(array: Array) -> Array:
        return array.swapaxes(axis, -1)

    def emit(plan: Plan, out: Buffer) -> None:
        x = layout.rearranged(plan, plan[input].reshape(shape), swapped)
        shares = plan.scratch(x.shape, working_type(plan, x.dtype))
        float_softmax(plan, x, (), shares)
        layout.copy(plan, converted(plan, shares, out.dtype), out, swapped)

    return Computation(result(input.shape, input.dtype), emit)


@operator("aten::_log_softmax")
def _log_softmax(input: Data, dim: int, half_to_float: bool) -> Computation:
    check_type("input", input, *FLOATS)
    axes = _axes(input, (dim,))

    def emit(plan: Plan, out: Buffer) -> None:
        def along_axis(x: Operand, join: Any, start: float) -> Buffer:
            return folded(plan, as_rows(plan, x, axes), join, start).reshape(
                _reduced(x.shape, axes)
            )

        x = working(plan, input)
        shifted = joined(plan, x, Subtract(), along_axis(x, Greatest(), -math.inf))
        total = along_axis(mapped(plan, shifted, (Exp(),)), Add(), 0)
        joined(plan, shifted, Subtract(), mapped(plan, total, (Log(),)), out)

    return Computation(result(input.shape, input.dtype), emit)


def _check_parameters(input: Tensor, shape: Shape, **parameters: Tensor | None) -> None:
    check_type("input", input, *FLOATS)
    for name, tensor in parameters.items():
        if tensor is not None:
            check_type(name, tensor, input.dtype.name)
            check_shape(name, tensor, shape, "one value for each that is normalized")


def _affine(
    plan: Plan, x: Operand, weight: Tensor | None, bias: Tensor | None, shape: Shape, out: Buffer
) -> None:
    gain, offset = (
        default if tensor is None else working(plan, tensor).reshape(shape)
        for tensor, default in ((weight, 1), (bias, 0))
    )
    joined(plan, joined(plan, x, Multiply(), gain), Add(), offset, out)


@operator("aten::native_layer_norm")
def _layer_norm(
    input: Data, normalized_shape: Ints, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Computation:
    axes = tuple(range(input.ndim - len(normalized_shape), input.ndim))
    require(
        axes and input.shape[-len(axes) :] == normalized_shape and all(normalized_shape),
        f"normalized_shape is {normalized_shape}; give the last axes of {input.shape}, none empty",
    )
    _check_parameters(input, normalized_shape, weight=weight, bias=bias)
    per_row = _reduced(input.shape, axes)

    def emit(plan: Plan, out: Buffer, mean_out: Buffer, inverse_out: Buffer) -> None:
        x = working(plan, input)
        rows = as_rows(plan, x, axes)
        mean = _mean_of(plan, rows)
        mean_square = _mean_of(plan, joined(plan, rows, Multiply(), rows))
        variance = joined(plan, mean_square, Subtract(), joined(plan, mean, Multiply(), mean))
        deviation = mapped(plan, joined(plan, variance, Add(), eps), (SquareRoot(),))
        centered = joined(plan, x, Subtract(), mean.reshape(per_row))
        normalized = joined(plan, centered, Quotient(), deviation.reshape(per_row))
        _affine(plan, normalized, weight, bias, normalized_shape, out)
        mapped(plan, mean, (), mean_out)
        mapped(plan, deviation, (Reciprocal(),), inverse_out)

    return Computation(tuple(result(s, input.dtype) for s in (input.shape, per_row, per_row)), emit)


@operator("aten::_native_batch_norm_legit_no_training")
def _batch_norm(
    input: Data,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    momentum: float,
    eps: float,
) -> Computation:
    require(input.ndim >= 2, f"input has shape {input.shape}; give [batch, channels, ...]")
    statistics = {"running_mean": running_mean, "running_var": running_var}
    _check_parameters(input, input.shape[1:2], weight=weight, bias=bias, **statistics)
    per_channel = (input.shape[1], *[1] * (input.ndim - 2))

    def emit(plan: Plan, out: Buffer, *empty: Buffer) -> None:
        x = working(plan, input)
        # Upstream takes this one step in float64.
        variance = joined(plan, converted(plan, plan[running_var], np.float64), Add(), eps)
        inverse = plan.scratch(per_channel, x.dtype)
        mapped(plan, variance, (SquareRoot(), Reciprocal()), inverse)
        centered = joined(plan, x, Subtract(), working(plan, running_mean).reshape(per_channel))
        _affine(plan, joined(plan, centered, Multiply(), inverse), weight, bias, per_channel, out)

    return Computation(tuple(result(s, input.dtype) for s in (input.shape, (0,), (0,))), emit)
