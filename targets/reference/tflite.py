"""TFLite Micro's portable kernels. They rescale in fixed point."""

from dataclasses import replace

import numpy as np

from qdsp.registry import Call, Options, Resolution, Rules

DOUBLE = Rules(
    accumulator="wrap",
    left_shift="wrap",
    method="fixed_point",
    rounding="double",
    ties="up_then_away",
    multiplier="q31",
)
SINGLE = replace(DOUBLE, left_shift="unbounded", rounding="single", ties="up")

# How older sources, which multipliers=float32 stands for, derive a multiplier.
_FLOAT32_MULTIPLIERS = {
    "FULLY_CONNECTED": "q31_float32_product",
    "BATCH_MATMUL": "q31_float32_product",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "q31_float32_product",
    **dict.fromkeys(("SUB", "RELU", "LEAKY_RELU", "SVDF", "HARD_SWISH"), "q31_float32"),
}


def resolve(call: Call, options: Options) -> Resolution:
    resolution = Resolution(f"TFLite Micro {call.op}", "recorded", DOUBLE)
    if options["rounding"] == "single":
        resolution = replace(resolution, evidence="read from source", rules=SINGLE)
    if options["multipliers"] == "float32" and call.op in _FLOAT32_MULTIPLIERS:
        resolution = replace(resolution, evidence="read from source")
        resolution = resolution.with_rules(multiplier=_FLOAT32_MULTIPLIERS[call.op])
    refine = _REFINEMENTS.get(call.op)
    return refine(resolution, call) if refine else resolution


def per_channel(call: Call) -> bool:
    return call["filter"].scale is None


def has_wide_sums(call: Call) -> bool:
    """int16 is summed in 64 bits unless the bias is int32."""
    bias = call["bias"]
    return call["input"].dtype == np.int16 and (bias is None or bias.dtype == np.int64)


def _weighted(resolution: Resolution, call: Call) -> Resolution:
    if per_channel(call):
        resolution = resolution.with_rules(multiplier="q31")
    if not has_wide_sums(call):
        return resolution
    factor = call["input"].scale * max(call["filter"].quantization.scales) / call.outputs[0].scale
    if factor >= 128:
        resolution = _past_limit(resolution, factor, 128)
    return _widened(resolution)


def _add_or_subtract(resolution: Resolution, call: Call) -> Resolution:
    factor = max(call["input1"].scale, call["input2"].scale) / call.outputs[0].scale
    limit = 2**19 if call["input1"].dtype == np.int8 else 2**14
    return _past_limit(resolution, factor, limit) if factor >= limit else resolution


def _past_limit(resolution: Resolution, factor: float, limit: int) -> Resolution:
    return resolution.with_defect(
        f"the scales give a factor of {factor:g}, and from {limit} on TFLite Micro may abort or "
        "overflow; qdsp gives the intended value"
    )


def _product(resolution: Resolution, call: Call) -> Resolution:
    return _widened(resolution) if call.outputs[0].dtype == np.int16 else resolution


def _widened(resolution: Resolution) -> Resolution:
    """A 64-bit sum is scaled by a 16-bit multiplier and rounded once, in every build."""
    multiplier = resolution.rules.multiplier.replace("q31", "q15")
    return replace(resolution, rules=SINGLE).with_rules(multiplier=multiplier)


def _depthwise(resolution: Resolution, call: Call) -> Resolution:
    if call["input"].dtype == np.int16 and not has_wide_sums(call):
        resolution = resolution.with_defect(
            "TFLite Micro misreads this int32 bias as int64; qdsp gives the intended value"
        )
    return _weighted(resolution, call)


def _average_pool(resolution: Resolution, call: Call) -> Resolution:
    """An integer division of the raw sum, whatever the build options."""
    rules = Rules(accumulator="wrap", ties="away", zero_point="before")
    return replace(resolution, evidence="recorded", rules=rules)


def _bilinear(resolution: Resolution, call: Call) -> Resolution:
    """Rounds as the average pool does, with positions in fixed point."""
    return _average_pool(resolution, call).with_rules(method="fixed_point")


def _relu6(resolution: Resolution, call: Call) -> Resolution:
    x, y = call["input"], call.outputs[0]
    if (x.scale, x.zero_point) == (y.scale, y.zero_point):
        return resolution
    return resolution.with_rules(ignored=frozenset({"output_scale"})).with_defect(
        "TFLite Micro ignores this output's scale and zero point, which differ from the input's, "
        "and so does this result"
    )


def _quantize(resolution: Resolution, call: Call) -> Resolution:
    if call["input"].dtype != np.float32:
        return resolution
    rules = Rules(ties="away", multiplier="float32_division", precision="float32")
    return replace(resolution, evidence="recorded", rules=rules)


def _svdf(resolution: Resolution, _call: Call) -> Resolution:
    """The state's zero point is added after saturation, so the state can wrap."""
    return resolution.with_rules(quirks=frozenset({"late_zero_point"}))


_REFINEMENTS = {
    "TRANSPOSE_CONV": _product,
    "BATCH_MATMUL": _product,
    "SVDF": _svdf,
    "CONV_2D": _weighted,
    "DEPTHWISE_CONV_2D": _depthwise,
    "FULLY_CONNECTED": _weighted,
    "ADD": _add_or_subtract,
    "SUB": _add_or_subtract,
    "AVERAGE_POOL_2D": _average_pool,
    "RESIZE_BILINEAR": _bilinear,
    "RELU6": _relu6,
    "QUANTIZE": _quantize,
}
