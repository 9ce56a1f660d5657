"""Layer norm and softmax. Both dequantize, work along the last axis, and quantize."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qdsp.arith.statistics import Float32Statistics, Float64Statistics, MixedStatistics
from qdsp.errors import require
from qdsp.kernels.normalization import layer_norm
from qdsp.native.arguments import Buffer
from qdsp.ops.checks import BYTES, as_axis, check_range, check_rank, check_shape, check_type
from qdsp.ops.definition import Computation, Data, Ints, operator
from qdsp.ops.direct import run
from qdsp.ops.direct.binding import public
from qdsp.ops.executorch.quantization import check_quantization, quantize_to
from qdsp.planner.plan import Plan
from qdsp.planner.requantize import dequantize_stage, rescale
from qdsp.planner.softmax import float_softmax
from qdsp.registry import BackendLike
from qdsp.tensor import Array, Tensor

_STATISTICS = {"float64": Float64Statistics, "mixed": MixedStatistics, "float32": Float32Statistics}


@public
def quantized_layer_norm(
    input: ArrayLike,
    in_scale: ArrayLike,
    in_zero_point: ArrayLike,
    normalized_shape: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
    output_scale: ArrayLike | None = None,
    output_zero_point: ArrayLike = 0,
    *,
    backend: BackendLike = None,
    out: Array | None = None,
) -> Array:
    """Normalize an int8 or uint8 input, with float32 `weight` and `bias`.

    As upstream, it works over the last axis whatever `normalized_shape` says. Any other shape
    warns, and of a weight or bias of that shape only the first row is used. `output_scale` is
    required.
    """
    args = (input, in_scale, in_zero_point, normalized_shape, weight, bias, eps)
    return run(_layer_norm, (*args, output_scale, output_zero_point), backend, out)


@operator("quantized_layer_norm")
def _layer_norm(
    input: Data,
    in_scale: float,
    in_zero_point: int,
    normalized_shape: Ints,
    weight: Data,
    bias: Data | None,
    eps: float,
    output_scale: float,
    output_zero_point: int,
    *,
    overload: str,
) -> Computation:
    check_type("input", input, *BYTES)
    check_rank("input", input, "..., N")
    length = input.shape[-1]
    for name, tensor in (("weight", weight), ("bias", bias or weight)):
        check_type(name, tensor, "float32")
        if not (tensor.shape == normalized_shape == input.shape[-tensor.ndim :] and tensor.size):
            check_shape(name, tensor, (length,), "the length of the last axis")
    check_quantization("in_", in_scale, in_zero_point, input.dtype)
    require(0 <= eps < np.inf, f"eps is {eps}; give a finite number that is not negative")
    to = quantize_to("output_", output_scale, output_zero_point, input.dtype)
    if overload != "per_tensor":
        in_scale = float(np.float32(in_scale))

    def as_real(plan: Plan, tensor: Tensor | None) -> Any:
        values = np.zeros(length, np.float32) if tensor is None else plan[tensor].ravel()[:length]
        if values.dtype == plan.rules.float_type:
            return values
        real = plan.derived(values, values.shape, plan.rules.float_type)
        plan.map(values, (), real)
        return real

    def emit(plan: Plan, out: Buffer) -> None:
        statistics = (_STATISTICS[plan.rules.floats](in_scale, eps, length),)
        dequantize = dequantize_stage(plan.rules, in_scale, in_zero_point)
        real = plan.scratch(input.shape, plan.rules.float_type)
        affine = (as_real(plan, weight), as_real(plan, bias))
        source = (plan[input], in_zero_point, statistics, dequantize)
        plan.call(layer_norm, *source, *affine, plan.event("squares"), real)
        rescale(plan, real, to, out)

    warning = f"normalized_shape is {list(normalized_shape)}, but only the last axis is normalized"
    warnings = [] if normalized_shape == (length,) else [warning]
    return Computation(Tensor(input.shape, input.dtype), emit, *warnings)


@public
def quantized_softmax(
    input: ArrayLike,
    mask: ArrayLike | None = None,
    dim: int = -1,
    mask_type: int = 0,
    pos: ArrayLike | None = None,
    in_scale: ArrayLike | None = None,
    in_zero_point: ArrayLike = 0,
    out_scale: ArrayLike | None = None,
    out_zero_point: ArrayLike = 0,
    *,
    backend: BackendLike = None,
    out: Array | None = None,
) -> Array:
    """Softmax of an int8, uint8 or int16 input over its last axis. Both scales are required.

    With `mask_type` 1, row r keeps columns 0 to pos[0] + r; an empty `pos` masks nothing. As
    upstream, `mask` is unused.
    """
    scaling = (in_scale, in_zero_point, out_scale, out_zero_point)
    return run(_softmax, (input, mask, dim, mask_type, pos, *scaling), backend, out)


@operator("quantized_softmax")
def _softmax(
    input: Data,
    mask: Any,
    dim: int,
    mask_type: int,
    pos: Data | None,
    in_scale: float,
    in_zero_point: int,
    out_scale: float,
    out_zero_point: int,
) -> Computation:
    check_type("input", input, *BYTES, "int16")
    check_rank("input", input, "..., N")
    require(
        as_axis("dim", dim, input.ndim) == input.ndim - 1, f"dim is {dim}; give -1, the last axis"
    )
    check_range("mask_type", mask_type, 0, 1)
    require(not mask_type or pos, "pos is missing; with mask_type 1, give a position")
    causal = pos if mask_type and pos and pos.size else None
    if causal:
        check_type("pos", causal, "int64", "int32", "int16")
    check_quantization("in_", in_scale, in_zero_point, input.dtype)
    to = quantize_to("out_", out_scale, out_zero_point, input.dtype)

    def emit(plan: Plan, out: Buffer) -> None:
        real = plan.scratch(input.shape, plan.rules.float_type)
        before = dequantize_stage(plan.rules, in_scale, in_zero_point)
        position, narrow = plan[causal] if causal else None, real.dtype == np.float32
        float_softmax(plan, plan[input], before, real, by_reciprocal=narrow, position=position)
        rescale(plan, real, to, out)

    return Computation(Tensor(input.shape, input.dtype), emit)
