"""ExecuTorch's reference kernels. They rescale in float32."""

from dataclasses import replace

import numpy as np

from qdsp.registry import Call, Options, Resolution, Rules
from qdsp.registry.answers import not_modelled

from . import aten

# Revision 2026-08 rounds ties to even and then adds the zero point. Revision 2025-01, and HiFi's
# plain C code in both, add the zero point first and round ties away from zero.
TO_EVEN = Rules(accumulator="wrap", multiplier="float32", precision="float32", floats="float32")
AWAY = replace(TO_EVEN, ties="away", zero_point="before")

# The operators that were also recorded at revision 2025-01.
_RECORDED_EARLY = {
    "quantize_per_tensor",
    "dequantize_per_tensor",
    "requantize",
    "quantized_linear",
    "embedding_2bit",
    "embedding_4bit",
    "embedding_byte",
    "linear_scratch_example",
}
# The operators for which no test holds a recording of upstream's code.
_READ_ONLY = {
    "quantized_add_Scalar",
    "quantized_mul_Scalar",
    "quantized_conv2d_depthwise_nhwc",
    "quantized_transposed_conv",
}
UPGRADE = "build the firmware from a later ExecuTorch, and use revision=2026-08"
USE_8_BITS = "quantize this layer's activations to 8 bits"


def resolve(call: Call, options: Options) -> Resolution:
    if aten.is_plain(call):
        return aten.resolve(call, options)
    early = options["revision"] == "2025-01"
    resolution = Resolution(f"reference {call.op}", "recorded", AWAY if early else TO_EVEN)
    if call.op not in _OPERATORS:
        return not_modelled(resolution)
    if call.op in _READ_ONLY:
        resolution = replace(resolution, evidence="read from source")
    if early and call.op not in _RECORDED_EARLY:
        note = "known only for revision 2026-08, and given the rounding of 2025-01"
        resolution = replace(resolution, evidence="inferred", note=note)
    return _OPERATORS[call.op](resolution, call, early)


def aborts(resolution: Resolution, cause: str, advice: str = "") -> Resolution:
    return resolution.refused(f"upstream aborts on {cause}", advice)


def _as_it_is(resolution: Resolution, call: Call, early: bool) -> Resolution:
    return resolution


def _linear(resolution: Resolution, call: Call, early: bool) -> Resolution:
    if not early:
        return resolution
    if call["src"].dtype == np.int16:
        return aborts(resolution, "int16 at revision 2025-01", UPGRADE)
    if max(call["out_multiplier"].size, call["out_shift"].size) > 1:
        resolution = aborts(resolution, "per-channel multipliers at revision 2025-01", UPGRADE)
    if call.overload == "per_tensor":
        return resolution
    return resolution.with_rules(summation="float32")


def _fully_connected(resolution: Resolution, call: Call, early: bool) -> Resolution:
    if call["src"].dtype != call["weight"].dtype:
        return resolution.undefined(
            "upstream misreads int8 weights as int16 in this operator", USE_8_BITS
        )
    return resolution


def _by_reciprocal(resolution: Resolution, call: Call, early: bool) -> Resolution:
    return resolution.with_rules(multiplier="float32_reciprocal")


def _convolution(resolution: Resolution, call: Call, early: bool) -> Resolution:
    resolution = resolution.with_rules(multiplier="float32_reciprocal", summation="float32")
    if call["weight"].dtype == np.int16:
        return aborts(resolution, "int16 weights here", "quantize the weight to int8")
    if call["input"].dtype == np.int16 and "1d" in call.op:
        cause = "upstream has no int16 form of this operator, and leaves its output unwritten"
        return resolution.refused(cause, USE_8_BITS)
    if call.op == "quantized_conv2d_nchw" and call["weight_zero_point"] > 127:
        cause = "a weight_zero_point above 127 in this layout"
        return aborts(resolution, cause, "use the nhwc layout, or int8")
    if call["input"].ndim == 3 and "2d" in call.op:
        return aten.with_three_axes(resolution, call)
    return resolution


def _transposed_convolution(resolution: Resolution, call: Call, early: bool) -> Resolution:
    resolution = resolution.with_rules(multiplier="float32_reciprocal", summation="float32")
    if call["input"].dtype != np.uint8:
        return aborts(resolution, "int8 in this operator", "use uint8, or leave the layer in float")
    return resolution


def _requantize(resolution: Resolution, call: Call, early: bool) -> Resolution:
    if np.dtype(np.int32) not in (call["input"].dtype, call.outputs[0].dtype):
        return resolution
    advice = "on a device, call dequantize_per_tensor and then quantize_per_tensor"
    return aborts(replace(resolution, evidence="inferred"), "int32 in this operator", advice)


def _mixed_precision(resolution: Resolution, call: Call, early: bool) -> Resolution:
    note = (
        "upstream has no C++ for this operator, so firmware must bring its own kernel; qdsp "
        "follows the Python definition, and the last bits depend on that kernel's order of sums"
    )
    tolerance = "the rounding errors of a float32 sum"
    return replace(resolution, evidence="inferred", note=note, tolerance=tolerance)


def _relu(resolution: Resolution, call: Call, early: bool) -> Resolution:
    if call.overload == "per_tensor" or call["X"].dtype != np.int8 or call["X_zero_point"] >= 0:
        return resolution
    return resolution.reproducing(
        "with array parameters, upstream keeps X - X_zero_point in int8, which turns a difference "
        "above 127 negative",
        "pass numbers to avoid that",
        quirks={"narrow_difference"},
    )


def _layer_norm(resolution: Resolution, call: Call, early: bool) -> Resolution:
    return resolution.with_rules(floats="mixed")


def _average_pool(resolution: Resolution, call: Call, early: bool) -> Resolution:
    resolution = replace(resolution, rules=replace(TO_EVEN, multiplier="float32_reciprocal"))
    if call["input"].dtype == np.int8:
        resolution = aborts(resolution, "int8 in this operator", "pool float32 or uint8 values")
    if call["channel_last"]:
        resolution = resolution.undefined(
            "upstream has no channel-last form of this operator", "use a channel-first input"
        )
    return resolution


def _embedding(resolution: Resolution, call: Call, early: bool) -> Resolution:
    if early and "bfloat16" in (call["weight_scales"].dtype.name, call.outputs[0].dtype.name):
        resolution = aborts(resolution, "bfloat16 at revision 2025-01", UPGRADE)
    if call["indices"].dtype == np.int32:
        if call.op.endswith("byte"):
            return aborts(resolution, "int32 indices in this operator", "give int64 indices")
        if early:
            return aborts(resolution, "int32 indices at revision 2025-01", "give int64 indices")
    return resolution


def _scratch_example(resolution: Resolution, call: Call, early: bool) -> Resolution:
    if call["bias"] is None:
        return resolution.undefined(
            "without a bias, upstream never writes its output", "give a bias of zeros"
        )
    return resolution


CONVOLUTIONS = (
    "quantized_conv2d_nchw",
    "quantized_conv2d_nhwc",
    "quantized_conv1d_ncl",
    "quantized_conv1d_nlc",
    "quantized_depthwise_conv1d_ncl",
    "quantized_depthwise_conv1d_nlc",
)
MIXED_PRECISION = ("quantized_w8a32_linear", "quantized_w8a32_conv", "quantized_w8a32_gru")
EMBEDDINGS = ("embedding_2bit", "embedding_4bit", "embedding_byte", "quantized_embedding_byte")

_OPERATORS = {
    **dict.fromkeys(("quantize_per_tensor", "dequantize_per_tensor"), _as_it_is),
    **dict.fromkeys(("quantized_max_pool2d_nchw", "quantized_max_pool2d_nhwc"), _as_it_is),
    "quantized_matmul": _as_it_is,
    "quantized_linear": _linear,
    "quantized_fully_connected": _fully_connected,
    "requantize": _requantize,
    **dict.fromkeys(("quantized_add", "quantized_add_Scalar"), _by_reciprocal),
    **dict.fromkeys(("quantized_mul", "quantized_mul_Scalar"), _by_reciprocal),
    "quantized_softmax": _by_reciprocal,
    "quantized_relu": _relu,
    "quantized_layer_norm": _layer_norm,
    "avg_pool2d": _average_pool,
    "linear_scratch_example": _scratch_example,
    **dict.fromkeys(CONVOLUTIONS, _convolution),
    "quantized_conv2d_depthwise_nhwc": _convolution,
    "quantized_transposed_conv": _transposed_convolution,
    **dict.fromkeys(MIXED_PRECISION, _mixed_precision),
    **dict.fromkeys(EMBEDDINGS, _embedding),
}
