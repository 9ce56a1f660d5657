"""Which code ExecuTorch's HiFi convolutions run. In each function the first match wins."""

from dataclasses import replace

import numpy as np

from qdsp.registry import Call, Defect, Options, Resolution
from qdsp.tensor import Shape

from ..reference.aten import with_three_axes
from ..reference.executorch import AWAY
from .fallback import no_result, portable
from .fixed_point import nnlib

_CONV = "conv2d_per_chan_sym8sxasym8s"
_DEPTHWISE = "conv2d_depthwise_per_chan_sym8sxasym8s"
_PAD_FIRST = "pad the input with torch.nn.functional.pad, and give the layer padding=0"
_UNSUFFIXED = "export with CompileMode.DEFAULT, which writes no type-suffixed names"
_LOOP = Resolution(
    "HiFi's plain C convolution",
    "recorded",
    replace(AWAY, multiplier="float32_reciprocal", summation="float32"),
)


def convolution(call: Call, options: Options) -> Resolution:
    if call["input"].dtype == np.int16:
        return portable(call, options)
    row = _type_suffixed if call.suffix and "conv2d" in call.op else _LAYOUTS[call.op]
    resolution = row(call, options)
    is_reference = resolution.function.startswith("reference")
    if call["input"].ndim == 3 and "conv2d" in call.op and not is_reference:
        return with_three_axes(resolution, call)
    return resolution


def unless_window_exceeds(resolution: Resolution, window: Shape, image: Shape) -> Resolution:
    """For the nnlib functions that compare the window with the input before it is padded."""
    if all(taps <= size for taps, size in zip(window, image, strict=False)):
        return resolution
    return resolution.undefined(
        f"nnlib rejects a window of {window} on an input of {image}, whatever the padding, and "
        "HiFi leaves the output unwritten",
        _PAD_FIRST,
    )


def _unsigned(call: Call) -> bool:
    return call["input"].dtype == np.uint8


def _above_one(call: Call, *names: str) -> bool:
    """The 1-D operators use the last entry of each list."""
    used = slice(-1, None) if "conv1d" in call.op else slice(None)
    return any(value > 1 for name in names for value in call[name][used])


def _conv2d_nhwc(call: Call, options: Options) -> Resolution:
    if _above_one(call, "dilation"):
        return _LOOP
    if _unsigned(call) or call["weight_zero_point"]:
        return portable(call, options)
    if call["groups"] == 1:
        return _on_nnlib(_CONV, call, options)
    if call["weight"].ndim < call["input"].ndim:
        return _on_nnlib(_DEPTHWISE, call, options)
    return portable(call, options)


def _conv2d_nchw(call: Call, options: Options) -> Resolution:
    if _above_one(call, "dilation"):
        return _LOOP
    if call["groups"] == 1:
        return _on_nnlib("conv2d_std_asym8uxasym8u" if _unsigned(call) else _CONV, call, options)
    if call["groups"] == call["input"].shape[1]:
        function = "conv2d_depthwise_asym8uxasym8u" if _unsigned(call) else _DEPTHWISE
        return _on_nnlib(function, call, options)
    return no_result(call, options).undefined(
        "HiFi leaves the output of a grouped convolution unwritten",
        "use the nhwc layout, as Cadence's exporter does by default",
    )


def _conv1d_ncl(call: Call, options: Options) -> Resolution:
    if _above_one(call, "dilation", "stride") or (_unsigned(call) and call["groups"] > 1):
        return portable(call, options)
    return _on_nnlib("conv1d_std_asym8uxasym8u" if _unsigned(call) else _CONV, call, options)


def _conv1d_nlc(call: Call, options: Options) -> Resolution:
    if _above_one(call, "dilation", "stride") or call["groups"] > 1:
        return portable(call, options)
    if _unsigned(call):
        return _on_nnlib("conv1d_std_asym8uxasym8u", call, options)
    resolution = _on_nnlib(_CONV, call, options)
    if not call["padding"][-1]:
        return resolution
    return resolution.reproducing(
        "HiFi pads the wrong axis, which makes it ignore the input and give only the bias",
        _PAD_FIRST,
        quirks={"bias_only"},
    )


def _depthwise_conv1d_nlc(call: Call, options: Options) -> Resolution:
    if _above_one(call, "dilation"):
        return portable(call, options)
    return _on_nnlib(_DEPTHWISE, call, options)


def _type_suffixed(call: Call, options: Options) -> Resolution:
    if call.suffix.startswith("dilated"):
        return _LOOP
    if call.suffix.startswith("depthwise"):
        return _on_nnlib(_DEPTHWISE, call, options)
    if call["groups"] > 1:
        return no_result(call, options).refused(
            "this type-suffixed HiFi kernel aborts unless groups is 1", _UNSUFFIXED
        )
    resolution = _on_nnlib(_CONV, call, options)
    if call.op.endswith("nhwc"):
        return resolution.undefined(
            "this type-suffixed HiFi kernel reads its shapes as if nchw", _UNSUFFIXED
        )
    return resolution


def _on_nnlib(function: str, call: Call, options: Options) -> Resolution:
    resolution = replace(
        nnlib(function, options, evidence="inferred"),
        note="the sums are taken to wrap, and uint8 to follow nnlib's uint8 matmul",
    )
    resolution = _own_multiplier(resolution, call)
    if function.endswith("std_asym8uxasym8u"):
        axes = slice(1, -1) if call.op.endswith("nlc") else slice(2, None)
        resolution = unless_window_exceeds(
            resolution, call["weight"].shape[axes], call["input"].shape[axes]
        )
    if function.endswith("asym8u"):
        return resolution
    if _unsigned(call):
        cause, advice = "HiFi passes uint8 bytes to an int8 function", "quantize to int8"
        if max(call["input_zero_point"], call["out_zero_point"]) > 127:
            summary = (
                f"{cause}, which rejects a zero point above 127; qdsp gives the intended value"
            )
            return resolution.with_rejection(Defect(summary, "undefined", advice))
        resolution = resolution.reproducing(cause, advice, quirks={"signed_bytes"})
    if not call["weight_zero_point"]:
        return resolution
    return resolution.reproducing(
        "HiFi drops weight_zero_point",
        "quantize the weight symmetrically",
        ignored={"weight_zero_point"},
    )


def _own_multiplier(resolution: Resolution, call: Call) -> Resolution:
    """HiFi truncates the scale to Q31 with no shift, which holds only scales below 1."""
    with np.errstate(over="ignore"):
        scale = np.float32(call["bias_scale"]) * (np.float32(1) / np.float32(call["out_scale"]))
    if scale < 1:
        return resolution.with_rules(multiplier="q31_truncated")
    cause = f"bias_scale / out_scale is {scale:g}, and HiFi's multiplier holds only less than 1"
    advice = "calibrate with data that gives the output a wider range, so that out_scale grows"
    if call.op in ("quantized_conv1d_ncl", "quantized_conv1d_nlc"):
        cause += ", so the device scales by just under 1"
        return resolution.reproducing(cause, advice, quirks={"scale_below_one"})
    return resolution.undefined(cause, advice)


_LAYOUTS = {
    "quantized_conv2d_nhwc": _conv2d_nhwc,
    "quantized_conv2d_nchw": _conv2d_nchw,
    "quantized_conv1d_ncl": _conv1d_ncl,
    "quantized_conv1d_nlc": _conv1d_nlc,
    "quantized_depthwise_conv1d_ncl": portable,
    "quantized_depthwise_conv1d_nlc": _depthwise_conv1d_nlc,
}
