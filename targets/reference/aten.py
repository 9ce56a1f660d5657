"""ExecuTorch's portable kernels for the plain PyTorch operators. They compute in float32."""

from dataclasses import replace

from qdsp.registry import Call, Resolution, Rules
from qdsp.registry.answers import not_modelled

_RULES = Rules(multiplier="float32_reciprocal", precision="float32", floats="float32")

# Operators that only move, make or pick values, so that every correct kernel gives the same bits.
# A test holds the first group against a recording of the real runtime.
_RECORDED_EXACT = {
    *("view_copy", "et_view", "squeeze_copy", "unsqueeze_copy", "_clone_dim_order"),
    *("permute_copy", "transpose_copy", "slice_copy", "select_copy", "split_with_sizes_copy"),
    *("cat", "expand_copy", "repeat", "flip", "constant_pad_nd", "full", "full_like", "arange"),
    *("scalar_tensor", "_to_dim_order_copy", "neg", "abs", "relu", "hardtanh", "clamp", "where"),
    *("maximum", "minimum", "gt", "le", "max", "amax", "argmax", "max_pool2d_with_indices"),
    *("index", "index_select", "upsample_nearest2d", "logical_and", "logical_or"),
}
EXACT = _RECORDED_EXACT | {
    *("alias_copy", "detach_copy", "lift_fresh_copy", "clone", "t_copy", "_to_copy", "_cat_nop"),
    *("_slice_copy_nop", "_select_copy_nop", "eq", "ne", "lt", "ge", "logical_not", "any", "amin"),
    *("embedding", "transposed_im2row"),
}
_RECORDED = _RECORDED_EXACT | {
    *("add", "sub", "mul", "div", "sqrt", "leaky_relu", "mean", "_softmax", "avg_pool2d", "addmm"),
    *("convolution", "_native_batch_norm_legit_no_training", "native_group_norm", "var"),
    *("_adaptive_avg_pool2d", "quantize_per_tensor", "dequantize_per_tensor"),
}
_USE_C_LIBRARY = {
    *("exp", "log", "log1p", "pow", "tanh", "sigmoid", "gelu", "elu", "_softmax", "_log_softmax"),
}
KNOWN = {
    *(EXACT | _RECORDED | _USE_C_LIBRARY),
    *("sum", "rsqrt", "reciprocal", "mm", "bmm", "linear", "native_layer_norm", "rms_norm"),
    *("conv1d", "conv2d", "fully_connected", "_softmax_f32_f32"),
}
# Cadence's exporter emits these for floats, under names with no namespace.
_CADENCE_FLOATS = {"conv1d", "conv2d", "fully_connected", "_softmax_f32_f32", "transposed_im2row"}


def is_plain(call: Call) -> bool:
    return "::" in call.op or call.op in _CADENCE_FLOATS


def short_name(call: Call) -> str:
    return call.op.rpartition("::")[2]


def resolve(call: Call) -> Resolution:
    name = short_name(call)
    resolution = Resolution(f"portable {call.op}", "recorded", _RULES)
    if name not in KNOWN:
        return not_modelled(resolution)
    if name not in _RECORDED:
        note = "" if name in EXACT else "no recording confirms the last bits"
        resolution = replace(resolution, evidence="inferred", note=note)
    if name.removesuffix("_f32_f32") in _USE_C_LIBRARY:
        return replace(resolution, note="the last bits depend on the C library")
    return resolution
