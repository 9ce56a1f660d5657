"""LOGISTIC, TANH, HARD_SWISH and RSQRT, each as a table over every input value."""

from collections.abc import Callable

import numpy as np

from qdsp.arith.recurrent import CountOutside
from qdsp.arith.steps import INT32_MAX, Center, Lookup
from qdsp.native.arguments import Buffer
from qdsp.ops.definition import Computation, Data, operator
from qdsp.ops.plan import Plan
from qdsp.ops.scaling import rescale
from qdsp.ops.tflite import tables
from qdsp.ops.tflite.common import alike, quantization
from qdsp.registry import Rescale, Rules, Scale
from qdsp.tensor import Array, Tensor

# From inputs less their zero point, and their scale, to outputs.
Approximation = Callable[[Array, float, Rules], Array]

_NEGATIVE = "value(s) are negative, on which TFLite Micro fails; qdsp gave the type's maximum"


def _curve(
    x: Tensor, output: Tensor, real: Callable[[Array], Array], fixed: Approximation, *warnings: str
) -> Computation:
    (scale, zero_point), (output_scale, output_zero) = alike(x=x, output=output)
    to = Rescale.to(x.dtype, Scale(divisor=output_scale), output_zero)

    def emit(plan: Plan, out: Buffer) -> None:
        centered = tables.every_value(x.dtype) - zero_point
        if plan.rules.method == "real":
            table = real(centered * scale)
            rescale(plan, plan[x], to, out, before=(Lookup(table, to.low),), dtype=table.dtype)
        else:
            table = np.clip(fixed(centered, scale, plan.rules), to.low, to.high).astype(x.dtype)
            plan.map(plan[x], (Lookup(table, to.low),), out)

    return Computation(Tensor(x.shape, x.dtype), emit, *warnings)


def _assumes(output: Tensor, bits: int, zero_point: int) -> tuple[str, ...]:
    scale, declared = quantization("the output", output)
    if declared == zero_point and tables.power_of_two(scale) == -bits:
        return ()
    return (
        f"the output has scale {scale:g} and zero point {declared}, but TFLite Micro's kernel can "
        f"only write 2^-{bits} and {zero_point}",
    )


def _sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


@operator("LOGISTIC", runtime="tflite")
def logistic(x: Data, *, output: Tensor) -> Computation:
    if x.dtype == np.int8:
        return _curve(x, output, _sigmoid, tables.logistic_int8, *_assumes(output, 8, -128))
    return _curve(x, output, _sigmoid, tables.logistic_int16, *_assumes(output, 15, 0))


@operator("TANH", runtime="tflite")
def tanh(x: Data, *, output: Tensor) -> Computation:
    if x.dtype == np.int8:
        return _curve(x, output, np.tanh, tables.tanh_int8, *_assumes(output, 7, 0))
    return _curve(x, output, np.tanh, tables.tanh_int16, *_assumes(output, 15, 0))


@operator("HARD_SWISH", runtime="tflite")
def hard_swish(x: Data, *, output: Tensor) -> Computation:
    input_scale, _ = quantization("x", x, "int8")
    output_scale, output_zero = quantization("the output", output)

    def fixed(centered: Array, scale: float, rules: Rules) -> Array:
        return tables.hard_swish_int8(centered, scale, output_scale, rules) + output_zero

    too_fine = "TFLite Micro refuses an output scale 128 times finer than the input's"
    warnings = [too_fine] if input_scale >= 128 * output_scale else []
    if output_scale >= 512 * input_scale:
        warnings = ["TFLite Micro's 16-bit shift overflows at so coarse an output scale"]
    return _curve(x, output, lambda v: v * np.clip(v + 3, 0, 6) / 6, fixed, *warnings)


@operator("RSQRT", runtime="tflite")
def rsqrt(x: Data, *, output: Tensor) -> Computation:
    _, zero_point = quantization("x", x)
    output_scale, output_zero = quantization("the output", output)

    def fixed(centered: Array, scale: float, rules: Rules) -> Array:
        return tables.rsqrt(centered, scale, output_scale, rules) + output_zero

    curve = _curve(x, output, lambda v: np.maximum(v, 1e-200) ** -0.5, fixed)

    def emit(plan: Plan, out: Buffer) -> None:
        negative = CountOutside(0, INT32_MAX, plan.counter("domain", _NEGATIVE))
        plan.map(plan[x], (Center(zero_point), negative), plan.scratch(x.shape, np.int32))
        curve.emit(plan, out)

    return Computation(curve.outputs, emit)
