"""Pooling, and the mean over axes."""

import math

import numpy as np

from qdsp.arith.steps import Clamp, Maximum
from qdsp.native.arguments import Buffer, Operand
from qdsp.ops.accumulate import accumulate
from qdsp.ops.checks import as_axis, check_rank, require
from qdsp.ops.definition import Computation, Data, Ints, operator
from qdsp.ops.layout import transposed
from qdsp.ops.multipliers import derive
from qdsp.ops.plan import Plan
from qdsp.ops.product import Product
from qdsp.ops.scaling import rescale
from qdsp.ops.tflite.common import activation_range, alike, output_stage, place_window, quantization
from qdsp.ops.windows import Window, reduce
from qdsp.registry import Rescale, Rules, Scale
from qdsp.tensor import Tensor

# Within this, TFLite Micro takes two scales as equal.
_SCALE_TOLERANCE = 1e-6


def _register_pool(name: str, averages: bool) -> None:
    @operator(name, runtime="tflite")
    def pool(
        input: Data,
        *,
        padding: str,
        stride_h: int,
        stride_w: int,
        filter_height: int,
        filter_width: int,
        fused_activation_function: str,
        output: Tensor,
    ) -> Computation:
        scale, zero_point = quantization("input", input)
        y_scale, y_zero = quantization("output", output, input.dtype.name)
        require(
            abs(y_scale - scale) <= _SCALE_TOLERANCE and y_zero == zero_point,
            f"output has scale {y_scale:g} and zero point {y_zero}; give the input's, {scale:g} "
            f"and {zero_point}, since pooling does not rescale",
        )
        check_rank("input", input, "batch, height, width, channels")
        window = place_window(input, (filter_height, filter_width), (stride_h, stride_w), padding)
        low, high = activation_range(fused_activation_function, output)

        def emit(plan: Plan, out: Buffer) -> None:
            if averages:
                _average(plan, plan[input], window, zero_point, low, high, out)
            else:
                least = input.dtype.type(np.iinfo(input.dtype).min)
                largest = reduce(plan, plan[input], window, Maximum(), least, least)
                plan.map(largest, (Clamp(low, high),), out)

        shape = (input.shape[0], *window.out, input.shape[3])
        return Computation(Tensor(shape, input.dtype), emit)


_register_pool("AVERAGE_POOL_2D", averages=True)
_register_pool("MAX_POOL_2D", averages=False)


def _window_sums(x: Operand, zero_point: int, window: Window) -> Product:
    """A depthwise convolution with ones, which brings the accumulator's rules with it."""
    ones = np.ones((x.shape[3], *window.kernel, 1), np.int8)
    return Product(x, zero_point, ones, 0, None, window)


def _average(
    plan: Plan, x: Operand, window: Window, zero_point: int, low: int, high: int, out: Buffer
) -> None:
    product = _window_sums(x, zero_point, window)
    cells = np.outer(window.inside(0, x.shape[1]), window.inside(1, x.shape[2])).ravel()
    if (cells == cells[0]).all():
        accumulate(plan, product, Rescale(Scale(divisor=cells[0]), zero_point, low, high), out)
        return
    # At the edges fewer cells count, so each value of an image has a divisor of its own.
    sums = plan.scratch(out.shape, np.int64)
    accumulate(plan, product, None, sums)
    scale = Scale(divisor=np.repeat(cells, x.shape[3]))
    rescale(plan, sums, Rescale(scale, zero_point, low, high), out)


@operator("MEAN", runtime="tflite")
def _mean(input: Data, axes: Ints, *, keep_dims: bool, output: Tensor) -> Computation:
    (x_scale, zero_point), (y_scale, _) = alike(input=input, output=output)
    require(input.ndim, "input is a scalar; give a tensor with axes")
    reduced = sorted({as_axis("an axis", axis, input.ndim) for axis in axes})
    kept = [axis for axis in range(input.ndim) if axis not in reduced]
    count = math.prod(input.shape[axis] for axis in reduced)
    require(count, f"input has shape {input.shape}; give at least one value to average")
    ones = tuple(size if axis in kept else 1 for axis, size in enumerate(input.shape))
    shape = ones if keep_dims else tuple(input.shape[axis] for axis in kept)

    def emit(plan: Plan, out: Buffer) -> None:
        x = transposed(plan, plan[input], *reduced, *kept).reshape((1, count, 1, out.size))
        to = output_stage(output, _mean_scale(x_scale, y_scale, count, plan.rules))
        accumulate(plan, _window_sums(x, zero_point, Window((1, 1), (count, 1))), to, out)

    return Computation(Tensor(shape, input.dtype), emit)


def _mean_scale(x_scale: float, y_scale: float, count: int, rules: Rules) -> Scale:
    """In fixed point, TFLite divides the finished multiplier by the count, rounding down."""
    multiplier = derive(Scale(x_scale, divisor=y_scale), rules)
    if multiplier.mantissa is None or multiplier.bits != 31:
        return Scale(x_scale, divisor=y_scale * count)
    mantissa, shift = multiplier.mantissa.item(), multiplier.shift.item()
    extra = min(count.bit_length() - 1, 31 + shift)
    return Scale.from_fixed((mantissa << extra) // count, shift - extra)
