"""Softmax and the normalization layers, on floats."""

import math
from typing import Any

import numpy as np

from qdsp.arith.float_math import Div, Exp, Greatest, Log, Reciprocal, SquareRoot
from qdsp.arith.steps import Add, Multiply, Subtract
from qdsp.errors import require
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops.aten.reductions import mean_of, named_axes, reduced
from qdsp.ops.checks import as_axis, check_shape, check_type
from qdsp.ops.definition import Computation, Data, Ints, operator
from qdsp.planner import layout
from qdsp.planner.expressions import (
    FLOATS,
    as_rows,
    converted,
    folded,
    joined,
    mapped,
    result,
    working,
    working_type,
)
from qdsp.planner.plan import Plan
from qdsp.planner.softmax import float_softmax
from qdsp.tensor import Array, Shape, Tensor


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
    axes = named_axes(input, (dim,))

    def emit(plan: Plan, out: Buffer) -> None:
        def along_axis(x: Operand, join: Any, start: float) -> Buffer:
            return folded(plan, as_rows(plan, x, axes), join, start).reshape(reduced(x.shape, axes))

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


def _last_axes(input: Tensor, normalized_shape: Ints) -> Ints:
    axes = tuple(range(input.ndim - len(normalized_shape), input.ndim))
    require(
        axes and input.shape[-len(axes) :] == normalized_shape and all(normalized_shape),
        f"normalized_shape is {normalized_shape}; give the last axes of {input.shape}, none empty",
    )
    return axes


def _moments(plan: Plan, rows: Operand, dtype: Any) -> tuple[Any, Any]:
    """Each column's mean and variance, in `dtype` from the sums on."""
    mean, mean_square = (
        joined(plan, converted(plan, folded(plan, x, Add(), 0), dtype), Div(), rows.shape[0])
        for x in (rows, joined(plan, rows, Multiply(), rows))
    )
    return mean, joined(plan, mean_square, Subtract(), joined(plan, mean, Multiply(), mean))


def _inverse_deviation(plan: Plan, variance: Operand, eps: float, dtype: Any) -> Any:
    """Upstream takes this step in float64."""
    raised = joined(plan, converted(plan, variance, np.float64), Add(), eps)
    return mapped(plan, raised, (SquareRoot(), Reciprocal()), plan.scratch(raised.shape, dtype))


def _with_statistics(input: Tensor, shape: Shape) -> tuple[Tensor, ...]:
    return tuple(result(each, input.dtype) for each in (input.shape, shape, shape))


@operator("aten::native_layer_norm")
def _layer_norm(
    input: Data, normalized_shape: Ints, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Computation:
    axes = _last_axes(input, normalized_shape)
    _check_parameters(input, normalized_shape, weight=weight, bias=bias)

    def emit(plan: Plan, out: Buffer, mean_out: Buffer, inverse_out: Buffer) -> None:
        x = working(plan, input)
        mean, variance = _moments(plan, as_rows(plan, x, axes), x.dtype)
        deviation = mapped(plan, joined(plan, variance, Add(), eps), (SquareRoot(),))
        centered = joined(plan, x, Subtract(), mean.reshape(mean_out.shape))
        standard = joined(plan, centered, Div(), deviation.reshape(mean_out.shape))
        _affine(plan, standard, weight, bias, normalized_shape, out)
        mapped(plan, mean, (), mean_out)
        mapped(plan, deviation, (Reciprocal(),), inverse_out)

    return Computation(_with_statistics(input, reduced(input.shape, axes)), emit)


@operator("aten::native_group_norm")
def _group_norm(
    input: Data,
    weight: Tensor | None,
    bias: Tensor | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> Computation:
    require(
        input.shape[:2] == (N, C)
        and input.size == N * C * HxW
        and min(C, HxW, group) > 0
        and C % group == 0,
        f"input has shape {input.shape}; give [{N}, {C}, ...] in {group} equal groups, none empty",
    )
    _check_parameters(input, (C,), weight=weight, bias=bias)

    def emit(plan: Plan, out: Buffer, mean_out: Buffer, inverse_out: Buffer) -> None:
        x, per_group = working(plan, input).reshape((N, group, C // group, HxW)), (N, group, 1, 1)
        # After the two sums, upstream works in float64.
        mean, variance = _moments(plan, as_rows(plan, x, (2, 3)), np.float64)
        inverse = _inverse_deviation(plan, variance, eps, np.float64).reshape(per_group)
        gamma, beta = (
            np.full((), default)
            if tensor is None
            else converted(plan, plan[tensor], np.float64).reshape((group, C // group, 1))
            for tensor, default in ((weight, 1.0), (bias, 0.0))
        )
        gain = joined(plan, inverse, Multiply(), gamma)
        shift = joined(plan, gain, Multiply(), mean.reshape(per_group))
        scaled = joined(plan, converted(plan, x, np.float64), Multiply(), gain)
        joined(plan, scaled, Subtract(), joined(plan, shift, Subtract(), beta), out)
        mapped(plan, mean, (), mean_out)
        mapped(plan, inverse, (), inverse_out)

    return Computation(_with_statistics(input, (N, group)), emit)


@operator("aten::rms_norm")
def _rms_norm(
    input: Data, normalized_shape: Ints, weight: Tensor | None, eps: float | None
) -> Computation:
    axes = _last_axes(input, normalized_shape)
    _check_parameters(input, normalized_shape, weight=weight)
    floor = float(np.finfo(input.dtype).eps) if eps is None else eps

    def emit(plan: Plan, out: Buffer) -> None:
        x = working(plan, input)
        squares = as_rows(plan, joined(plan, x, Multiply(), x), axes)
        power = joined(plan, mean_of(plan, squares), Add(), floor)
        gain = mapped(plan, power, (SquareRoot(), Reciprocal())).reshape(reduced(x.shape, axes))
        _affine(plan, joined(plan, x, Multiply(), gain), weight, None, normalized_shape, out)

    return Computation(result(input.shape, input.dtype), emit)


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
    statistics = {"running_mean": running_mean, "running_var": running_var}
    _check_parameters(input, _channels(input), weight=weight, bias=bias, **statistics)

    def emit(plan: Plan, out: Buffer, *empty: Buffer) -> None:
        x = working(plan, input)
        inverse = _inverse_deviation(plan, plan[running_var], eps, x.dtype)
        _normalize_channels(plan, x, working(plan, running_mean), inverse, weight, bias, out)

    return Computation(_with_statistics(input, (0,)), emit)


@operator("aten::_native_batch_norm_legit")
def _instance_norm(
    input: Data, weight: Tensor | None, bias: Tensor | None, *settings: Any, overload: str
) -> Computation:
    """A batch norm by the input's own statistics, which is how an instance norm is exported."""
    require(
        overload == "no_stats" and len(settings) == 3 and isinstance(eps := settings[-1], float),
        "it updates running statistics; call .eval() on the module before the export",
    )
    _check_parameters(input, _channels(input), weight=weight, bias=bias)

    def emit(plan: Plan, out: Buffer, mean_out: Buffer, inverse_out: Buffer) -> None:
        x = working(plan, input)
        mean, variance = _moments(plan, as_rows(plan, x, (0, *range(2, input.ndim))), x.dtype)
        inverse = _inverse_deviation(plan, variance, eps, x.dtype)
        _normalize_channels(plan, x, mean, inverse, weight, bias, out)
        mapped(plan, mean, (), mean_out)
        mapped(plan, inverse, (), inverse_out)

    return Computation(_with_statistics(input, _channels(input)), emit)


def _channels(input: Tensor) -> Shape:
    require(input.ndim >= 2, f"input has shape {input.shape}; give [batch, channels, ...]")
    return input.shape[1:2]


def _normalize_channels(
    plan: Plan,
    x: Operand,
    mean: Operand,
    inverse: Operand,
    weight: Tensor | None,
    bias: Tensor | None,
    out: Buffer,
) -> None:
    shape = (x.shape[1], *[1] * (len(x.shape) - 2))
    centered = joined(plan, x, Subtract(), mean.reshape(shape))
    standard = joined(plan, centered, Multiply(), inverse.reshape(shape))
    _affine(plan, standard, weight, bias, shape, out)
