"""TRANSPOSE_CONV, as one ordinary convolution with an output channel per filter and phase.

Along an axis, output q * stride + phase is the sum over j of x[q - j] * w[j * stride + phase],
so no zeros are inserted and none is multiplied.
"""

import math

import numpy as np

from qdsp.errors import require
from qdsp.limits import MAX_TENSOR_BYTES
from qdsp.native.arguments import Buffer
from qdsp.ops.checks import check_range, check_rank, check_shape, constant, integers
from qdsp.ops.definition import Computation, Data, operator
from qdsp.ops.tflite.common import (
    activation_range,
    alike,
    check_supported,
    place_window,
    weight_scales,
)
from qdsp.planner.accumulate import accumulate
from qdsp.planner.convolution import Convolution
from qdsp.planner.layout import copy, rearranged
from qdsp.planner.plan import Plan
from qdsp.planner.probes import Arrangement
from qdsp.planner.windows import Pair, Window
from qdsp.registry import Rescale, Scale
from qdsp.tensor import Array, Tensor


@operator("TRANSPOSE_CONV", runtime="tflite")
def transpose_conv(
    output_shape: Data,
    filter: Tensor,
    input: Data,
    bias: Tensor | None = None,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
    fused_activation_function: str,
    output: Tensor,
) -> Computation:
    """Like TFLite Micro, this goes by the declared output and never reads `output_shape`."""
    (scale, zero_point), (output_scale, output_zero) = alike(input=input, output=output)
    _check_operands(input, filter, output)
    weights, scales = constant("filter", filter), weight_scales("filter", filter, 0)
    biases = _biases(bias, input, len(weights))
    ends = activation_range(fused_activation_function, output)
    kernel, stride = (filter.shape[1], filter.shape[2]), (stride_h, stride_w)
    top, left = place_window(output, kernel, stride, padding).before
    batch, height, width, filters = output.shape
    taps = _divided(kernel, stride)
    positions = _divided((top + height, left + width), stride)
    window = Window(positions, taps, before=(taps[0] - 1, taps[1] - 1))
    window.check_size(input.shape)
    phases = stride_h * stride_w
    largest = max(batch * math.prod(positions), math.prod(taps) * input.shape[3])
    require(largest * phases * filters <= MAX_TENSOR_BYTES, f"the stride is {stride}; give less")
    grid = (batch, *positions, *stride, filters)
    canvas = (batch, positions[0] * stride_h, positions[1] * stride_w, filters)

    def interleave(array: Array) -> Array:
        return array.reshape(grid).swapaxes(2, 3)

    def crop(array: Array) -> Array:
        return array.reshape(canvas)[:, top : top + height, left : left + width]

    def emit(plan: Plan, out: Buffer) -> None:
        each = np.resize(scales, phases * filters)
        to = Rescale(Scale(scale, each, output_scale), output_zero, *ends)
        operands = (plan[input], zero_point, _by_phase(weights, taps, stride), 0)
        product = Convolution(
            *operands, np.tile(biases, phases), window, wide=out.dtype == np.int16
        )
        results = plan.scratch(product.shape, out.dtype)
        accumulate(plan, product, to, results)
        copy(plan, rearranged(plan, results, interleave), out, crop)
        plan.notes.append(Arrangement(lambda array: crop(interleave(array))))

    return Computation(Tensor(output.shape, input.dtype), emit)


def _check_operands(x: Tensor, weight: Tensor, output: Tensor) -> None:
    check_supported("filter", weight, "int8")
    for name, tensor in {"input": x, "output": output}.items():
        check_rank(name, tensor, "batch, height, width, channels")
    check_rank("filter", weight, "filters, height, width, channels")
    require(x.size and weight.size, f"input is {x.shape} and filter {weight.shape}; give values")
    check_shape("filter", weight, (*weight.shape[:3], x.shape[3]), "for the input's channels")
    shape = (x.shape[0], *output.shape[1:3], weight.shape[0])
    check_shape("output", output, shape, "for the input's batch and the filters")


def _biases(bias: Tensor | None, x: Tensor, filters: int) -> Array:
    if bias is None:
        return np.zeros(filters, np.int64)
    check_supported("bias", bias, "int32", *(("int16", "int64") if x.dtype == np.int16 else ()))
    check_shape("bias", bias, (filters,), "one per filter")
    values = integers("bias", bias)
    check_range("bias", values, -(2**46), 2**46)
    return values


def _divided(sizes: Pair, stride: Pair) -> Pair:
    return -(-sizes[0] // stride[0]), -(-sizes[1] // stride[1])


def _by_phase(weights: Array, taps: Pair, stride: Pair) -> Array:
    """[row phase, column phase, filter] flattened, then the taps in reverse, then the channel."""
    filters, height, width, channels = weights.shape
    padded = np.zeros((filters, taps[0] * stride[0], taps[1] * stride[1], channels), weights.dtype)
    padded[:, :height, :width] = weights
    split = padded.reshape(filters, taps[0], stride[0], taps[1], stride[1], channels)
    ordered = split[:, ::-1, :, ::-1].transpose(2, 4, 0, 1, 3, 5)
    return np.ascontiguousarray(ordered).reshape(-1, *taps, channels)
