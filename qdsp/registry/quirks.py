"""The names that `Rules.quirks` and `Rules.ignored` can hold, and the operators that honour them.

Each name maps to patterns for operator names, as in a shell. A target that asks another operator
for it gets a warning, because the result would not be what the target meant.
"""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from qdsp.registry.rules import Rules

QUIRKS: dict[str, tuple[str, ...]] = {
    # The difference from the zero point is kept in the input's own type.
    "narrow_difference": ("quantized_relu",),
    # Negative values are rescaled like the others.
    "no_rectifier": ("quantized_relu",),
    # Every window is taken to lie in the padding, so each sum is its bias.
    "bias_only": ("quantized_*conv*",),
    # The scale is the largest Q31 number, just under 1.
    "scale_below_one": ("quantized_*conv*",),
    # Y[K, N] is transposed as if it were [N, K].
    "transpose_by_x_shape": ("quantized_matmul",),
    # The integer tensor's memory is read or written as int16.
    "as_int16": ("quantize_per_tensor", "dequantize_per_tensor"),
    # An int64 tensor is filled as if its items had 32 bits.
    "int32_items": ("aten::full",),
    # The bits of integer operands are taken for float32 values.
    "integers_as_floats": ("aten::add",),
    # The remainder of integers has the sign of the dividend, as in C.
    "truncated_remainder": ("aten::remainder",),
    # Division with the mode "floor" leaves a rounding error in a quotient of floats.
    "unrounded_quotient": ("aten::div",),
    # uint8 operands are read as int8.
    "signed_bytes": ("quantized_*conv*",),
    # The state's zero point is added after saturation, so the state can wrap.
    "late_zero_point": ("SVDF",),
    # The sum starts at minus the input's zero point, instead of at 0.
    "extra_zero_point": ("ADD_N", "CUMSUM"),
    # The cell's input term is scaled by the power of two just below the right factor.
    "power_of_two_cell": ("UNIDIRECTIONAL_SEQUENCE_LSTM",),
    # Each image of a batch is read at the offset that it has in the output.
    "output_batch_stride": ("AVERAGE_POOL_2D", "MAX_POOL_2D"),
    # Along the first axis, only the first slice of the second input is read.
    "first_slice_only": ("SUB",),
    # A right shift by 32 or more takes its count modulo 32.
    "wrapping_shift": ("DIV",),
    # Adding the output's zero point wraps at 32 bits.
    "wrapping_zero_bias": ("QUANTIZE", "xa_nn_elm_requantize_*"),
    # A scaled 64-bit sum wraps at 32 bits before it is clamped.
    "wrapping_product": ("xa_nn_*_sym16s",),
    # Each row takes the result of the fourth row before it as its bias.
    "stale_bias": ("xa_nn_matXvec_*",),
    # The search for the peak starts again after a sample of -32768.
    "forgetful_peak": ("CUSTOM:SignalFftAutoScale",),
    # A frame of zeros is shifted by 15 bits, not by 0.
    "silence_shifts_15": ("CUSTOM:SignalFftAutoScale",),
}

IGNORED: dict[str, tuple[str, ...]] = {
    "dilation": ("quantized_max_pool2d_*",),
    "fused_activation_function": (
        "ADD",
        "SUB",
        "MUL",
        "DIV",
        "FULLY_CONNECTED",
        "*CONV*",
        "*POOL*",
    ),
    # The first output channel's multiplier and shift serve all channels.
    "out_multiplier": ("quantized_linear", "quantized_fully_connected"),
    "weight_zero_point": ("quantized_*conv*", "quantized_linear", "quantized_fully_connected"),
    # The output is taken to be quantized like the input.
    "output_scale": ("RELU", "RELU6"),
    "output_zero_point": ("PAD", "PADV2"),
    "state_zero_point": ("SVDF",),
    "cell_clip": ("UNIDIRECTIONAL_SEQUENCE_LSTM",),
    # The first output channel's weight scale serves all channels.
    "weight_scales": ("FULLY_CONNECTED",),
    # int16 without a bias is summed in 64 bits, even if this option asks for 32.
    "quantized_bias_type": ("FULLY_CONNECTED",),
}


def not_honoured(op: str, rules: Rules) -> Iterator[str]:
    """A sentence for each quirk or ignored argument in `rules` that the operator does not know."""
    for rule, declared in (("quirks", QUIRKS), ("ignored", IGNORED)):
        if asked := getattr(rules, rule):
            known = [name for name, ops in declared.items() if any(fnmatchcase(op, p) for p in ops)]
            for name in sorted(set(asked).difference(known)):
                yield (
                    f"{rule} holds {name!r}, which {op} does not honour; "
                    f"it knows {', '.join(known) or 'none'}"
                )
