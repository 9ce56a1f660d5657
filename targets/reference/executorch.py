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


def resolve(call: Call, options: Options) -> Resolution:
    if aten.is_plain(call):
        return aten.resolve(call)
    early = options["revision"] == "2025-01"
    resolution = Resolution(f"reference {call.op}", "recorded", AWAY if early else TO_EVEN)
    if call.op not in _OPERATORS:
        return not_modelled(resolution)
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
        return aborts(resolution, "int16 at revision 2025-01")
    if max(call["out_multiplier"].size, call["out_shift"].size) > 1:
        resolution = aborts(resolution, "per-channel multipliers at revision 2025-01")
    if call.overload == "per_tensor":
        return resolution
    return resolution.with_rules(summation="float32")


def _fully_connected(resolution: Resolution, call: Call, early: bool) -> Resolution:
    if call["src"].dtype != call["weight"].dtype:
        return resolution.undefined("upstream misreads int8 weights as int16 in this operator")
    return resolution


def _by_reciprocal(resolution: Resolution, call: Call, early: bool) -> Resolution:
    return resolution.with_rules(multiplier="float32_reciprocal")


def _convolution(resolution: Resolution, call: Call, early: bool) -> Resolution:
    resolution = resolution.with_rules(multiplier="float32_reciprocal", summation="float32")
    if call["weight"].dtype == np.int16 or (call["input"].dtype == np.int16 and "1d" in call.op):
        return aborts(resolution, f"int16 inputs with {call['weight'].dtype} weights here")
    if call.op == "quantized_conv2d_nchw" and call["weight_zero_point"] > 127:
        return aborts(resolution, "a weight_zero_point above 127 in this layout")
    return resolution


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
        resolution = aborts(resolution, "int8 in this operator")
    if call["channel_last"]:
        resolution = resolution.undefined("upstream has no channel-last form of this operator")
    return resolution


def _embedding(resolution: Resolution, call: Call, early: bool) -> Resolution:
    if early and "bfloat16" in (call["weight_scales"].dtype.name, call.outputs[0].dtype.name):
        resolution = aborts(resolution, "bfloat16 at revision 2025-01")
    if call["indices"].dtype == np.int32:
        if call.op.endswith("byte"):
            return aborts(resolution, "int32 indices in this operator")
        if early:
            return aborts(resolution, "int32 indices at revision 2025-01")
    return resolution


def _scratch_example(resolution: Resolution, call: Call, early: bool) -> Resolution:
    if call["bias"] is None:
        return resolution.undefined("without a bias, upstream never writes its output")
    return resolution


CONVOLUTIONS = (
    "quantized_conv2d_nchw",
    "quantized_conv2d_nhwc",
    "quantized_conv1d_ncl",
    "quantized_conv1d_nlc",
    "quantized_depthwise_conv1d_ncl",
    "quantized_depthwise_conv1d_nlc",
)
EMBEDDINGS = ("embedding_2bit", "embedding_4bit", "embedding_byte", "quantized_embedding_byte")

_OPERATORS = {
    **dict.fromkeys(("quantize_per_tensor", "dequantize_per_tensor", "requantize"), _as_it_is),
    **dict.fromkeys(("quantized_max_pool2d_nchw", "quantized_max_pool2d_nhwc"), _as_it_is),
    "quantized_matmul": _as_it_is,
    "quantized_linear": _linear,
    "quantized_fully_connected": _fully_connected,
    "quantized_add": _by_reciprocal,
    "quantized_mul": _by_reciprocal,
    "quantized_softmax": _by_reciprocal,
    "quantized_relu": _relu,
    "quantized_layer_norm": _layer_norm,
    "avg_pool2d": _average_pool,
    "linear_scratch_example": _scratch_example,
    **dict.fromkeys(CONVOLUTIONS, _convolution),
    **dict.fromkeys(EMBEDDINGS, _embedding),
}
