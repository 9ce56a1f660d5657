"""Which code TFLite Micro's HiFi build runs. In each function the first match wins."""

from dataclasses import replace

import numpy as np

from qdsp.registry import Call, Options, Resolution
from qdsp.registry.answers import Row
from qdsp.tensor import Tensor

from ..reference import tflite_integer as reference
from .fixed_point import QUANTIZE
from .nnlib import requantize
from .tflite_calls import on_nnlib, portable, same_arithmetic, unknown

_INTENDED = "qdsp gives the intended value"
_NO_ACTIVATION_UNIT = "a build that uses sigmoid and tanh instructions gives other values"
_VECTOR_FLOATS = "a core without a vector float unit runs the reference kernel"


def _kind(tensor: Tensor) -> str:
    """nnlib's name for a signed type."""
    return f"asym{8 * tensor.dtype.itemsize}s"


def _dilated(call: Call) -> bool:
    return max(call["dilation_h_factor"], call["dilation_w_factor"]) > 1


def _convolution(call: Call, options: Options) -> Resolution:
    x, weight = call["input"], call["filter"]
    if weight.dtype != np.int8 or weight.shape[3] != x.shape[3]:
        return unknown(call, options)
    pointwise = weight.shape[1:3] == (1, 1)
    function = f"conv2d_{'pointwise' if pointwise else 'std'}_per_chan_sym8s"
    if x.dtype == np.int8:
        if _dilated(call):
            return portable(call, options)
        resolution = on_nnlib(f"{function}xasym8s", call, options)
    elif not reference.has_wide_sums(call):
        return portable(call, options)
    elif _dilated(call) or call["bias"] is None:
        return unknown(call, options)
    else:
        resolution = same_arithmetic(f"{function}xsym16s", call, options)
    if pointwise and call.outputs[0].shape[1:3] != x.shape[1:3]:
        return resolution.with_defect(
            "HiFi drops the stride of a 1x1 convolution and would write past the output; "
            + _INTENDED
        )
    return resolution


def _depthwise(call: Call, options: Options) -> Resolution:
    if call["input"].dtype == np.int16:
        return (portable if options["core"] == "hifi4" else unknown)(call, options)
    if call["filter"].dtype != np.int8:
        return unknown(call, options)
    if _dilated(call) or call["bias"] is None:
        return portable(call, options)
    return on_nnlib("conv2d_depthwise_per_chan_sym8sxasym8s", call, options)


def _fully_connected(call: Call, options: Options) -> Resolution:
    if call["input"].dtype == np.int16:
        resolution = portable(call, options)
    elif call["filter"].dtype != np.int8 or call["filter"].zero_point:
        resolution = unknown(call, options)
    else:
        function = "fully_connected_sym8sxasym8s_asym8s"
        resolution = on_nnlib(function, call, options, left_shift="saturate")
        if (options["core"], options["rounding"]) == ("hifi5", "double"):
            note = "some HiFi 5 paths send the first rounding's ties down, which is not modelled"
            resolution = replace(resolution, evidence="inferred", note=note)
    if reference.per_channel(call):
        return resolution.with_defect(
            f"HiFi derives a single multiplier for these per-channel weights; {_INTENDED}, "
            "which the device will not, so quantize them per tensor"
        )
    return resolution


def _add_or_subtract(call: Call, options: Options) -> Resolution:
    kind = _kind(call["input1"])
    function = f"elm_{call.op.lower()}_broadcast_4D_{kind}x{kind}_{kind}"
    resolution = same_arithmetic(function, call, options)
    # The portable kernel's one defect, a factor too large for it, is nnlib's limit too.
    if (call.op, kind) == ("ADD", "asym8s") and resolution.defects:
        return resolution.with_rejection(f"nnlib rejects the shift of this output; {_INTENDED}")
    return resolution


def _pool(call: Call, options: Options) -> Resolution:
    """Only HiFi 5 calls nnlib, whose average equals the reference's there."""
    x, averages = call["input"], call.op == "AVERAGE_POOL_2D"
    if options["core"] == "hifi4" or x.dtype != np.int8:
        return portable(call, options)
    resolution = same_arithmetic("avgpool_8" if averages else "maxpool_8", call, options)
    if averages and (call["filter_height"] > x.shape[1] or call["filter_width"] > x.shape[2]):
        resolution = resolution.with_rejection(
            f"nnlib rejects a window larger than the input; {_INTENDED}"
        )
    if x.shape[0] > 1 and x.shape != call.outputs[0].shape:
        return resolution.with_defect(
            f"HiFi 5 pools only the first of a batch rightly; {_INTENDED}"
        )
    return resolution


def _leaky_relu(call: Call, options: Options) -> Resolution:
    if call["input"].dtype != np.int16:
        return portable(call, options)
    function = "vec_leaky_relu_asym16s_asym16s"
    if call["alpha"] < 0:
        resolution = same_arithmetic(function, call, options)
        return resolution.with_rejection(f"nnlib rejects a negative alpha; {_INTENDED}")
    return on_nnlib(function, call, options, left_shift="saturate", ties="down_then_away")


def _quantize(call: Call, options: Options) -> Resolution:
    x, y = call["input"], call.outputs[0]
    if x.dtype == np.float32 and y.dtype.name in ("int8", "int16"):
        note = f"the tie rule is inferred; {_VECTOR_FLOATS}"
        return Resolution(f"xa_nn_elm_quantize_f32_{_kind(y)}", "inferred", QUANTIZE, note)
    targets = {"int8": ("int8", "int32"), "int16": ("int8", "int16", "int32")}
    if y.dtype.name in targets.get(x.dtype.name, ()):
        function = f"elm_requantize_{_kind(x)}_{_kind(y)}"
        return requantize(function, options)
    return portable(call, options)


def _dequantize(call: Call, options: Options) -> Resolution:
    if call["input"].dtype.kind != "i":
        return portable(call, options)
    function = f"elm_dequantize_{_kind(call['input'])}_f32"
    return replace(same_arithmetic(function, call, options), note=_VECTOR_FLOATS)


def _softmax(call: Call, options: Options) -> Resolution:
    if call["x"].dtype != np.int8:
        return unknown(call, options)
    function = f"vec_softmax_asym8s_{'asym8s' if call.outputs[0].dtype == np.int8 else '16'}"
    return same_arithmetic(function, call, options).with_rules(method="nnlib")


def _logistic(call: Call, options: Options) -> Resolution:
    if call["x"].dtype != np.int8:
        return portable(call, options)
    resolution = same_arithmetic("vec_sigmoid_asym8s_asym8s", call, options)
    return replace(resolution.with_rules(method="nnlib"), note=_NO_ACTIVATION_UNIT)


def _svdf(call: Call, options: Options) -> Resolution:
    if call["state"].dtype != np.int16:
        return portable(call, options)
    kernel = {"accumulator": "saturate", "left_shift": "wrap"}
    resolution = on_nnlib("dot_prod_16x16_asym8s", call, options, **kernel)
    if not call["state"].zero_point:
        return resolution
    return resolution.with_rules(ignored=frozenset({"state_zero_point"})).with_defect(
        "HiFi takes the state's zero point as 0, and so does this result"
    )


def _lstm(call: Call, options: Options) -> Resolution:
    if call["x"].dtype != np.int8:
        return unknown(call, options)
    resolution = on_nnlib("lstm_cell_state_update_16", call, options)
    return replace(resolution, note=_NO_ACTIVATION_UNIT)


def _movement(call: Call, options: Options) -> Resolution:
    function = {"PAD": "pad_16_16", "STRIDED_SLICE": "strided_slice_int16"}.get(call.op)
    if function and call["x"].dtype == np.int16:
        return same_arithmetic(function, call, options)
    return portable(call, options)


def _quantized(row: Row) -> Row:
    return lambda call, options: row(call, options) if reference.is_quantized(call) else None


ROWS: dict[str, Row] = {
    "CONV_2D": _quantized(_convolution),
    "DEPTHWISE_CONV_2D": _quantized(_depthwise),
    "FULLY_CONNECTED": _quantized(_fully_connected),
    **dict.fromkeys(("ADD", "SUB"), _quantized(_add_or_subtract)),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), _quantized(_pool)),
    "LEAKY_RELU": _quantized(_leaky_relu),
    "SOFTMAX": _quantized(_softmax),
    "LOGISTIC": _quantized(_logistic),
    "SVDF": _quantized(_svdf),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _quantized(_lstm),
    "QUANTIZE": _quantize,
    "DEQUANTIZE": _dequantize,
    **dict.fromkeys(("PAD", "STRIDED_SLICE"), _movement),
}
