"""The quantize and dequantize of programs that were exported without Cadence's passes."""

from dataclasses import replace
from typing import Any

import numpy as np

from qdsp.ops.checks import as_dtype, check_range, check_type, check_zero_point
from qdsp.ops.definition import Computation, Data, operator
from qdsp.ops.executorch.quantization import NARROW_TYPES, check_quantization, quantize_to
from qdsp.planner.requantize import dequantize_stage, rescale
from qdsp.tensor import Tensor


@operator("quantized_decomposed::quantize_per_tensor")
def _quantize(
    input: Data, scale: float, zero_point: int, quant_min: int, quant_max: int, dtype: Any
) -> Computation:
    """Unlike Cadence's operator of this name, it clamps to `quant_min` and `quant_max`."""
    check_type("input", input, "float32")
    output = Tensor(input.shape, as_dtype("dtype", dtype, *NARROW_TYPES))
    whole = quantize_to("", scale, zero_point, output.dtype)
    check_zero_point("quant_min", quant_min, output.dtype)
    check_range("quant_max", quant_max, quant_min, whole.high)
    to = replace(whole, low=quant_min, high=quant_max)
    return Computation(output, lambda plan, out: rescale(plan, plan[input], to, out))


@operator("quantized_decomposed::dequantize_per_tensor")
def _dequantize(input: Data, scale: float, zero_point: int, *unused: Any) -> Computation:
    check_type("input", input, *NARROW_TYPES)
    check_quantization("", scale, zero_point, input.dtype)
    return Computation(
        Tensor(input.shape, np.dtype(np.float32)),
        lambda plan, out: plan.map(
            plan[input], dequantize_stage(plan.rules, scale, zero_point), out
        ),
    )
