"""TFLite Micro's portable kernels that only move or pick values, or choose what runs next."""

import numpy as np

from qdsp.registry import Call, Options, Resolution
from qdsp.registry.answers import Row

from .tflite_integer import fixed_point

_USE_INT8 = "convert the model with int8 activations"


def _int8_or_float(call: Call, options: Options) -> Resolution:
    resolution, dtype = fixed_point(call, options), call.outputs[0].dtype
    if dtype in (np.int8, np.float32):
        return resolution
    return resolution.refused(f"TFLite Micro has no kernel for {dtype}, and would fail", _USE_INT8)


def _arg_min_or_max(call: Call, options: Options) -> Resolution:
    resolution, x, y = fixed_point(call, options), call["x"], call.outputs[0]
    if x.dtype in (np.int8, np.float32) and y.dtype == np.int32:
        return resolution
    return resolution.refused(
        f"TFLite Micro has no kernel from {x.dtype} to {y.dtype}, and would fail",
        "give it int8 or float32 values, and pass output_type=tf.int32",
    )


def _concatenation(call: Call, options: Options) -> Resolution:
    resolution, count = fixed_point(call, options), len(call["parts"])
    if count <= 10:
        return resolution
    cause = f"TFLite Micro joins at most 10 inputs, and this layer has {count}"
    return resolution.refused(cause, "join them in several layers")


def _pad(call: Call, options: Options) -> Resolution:
    resolution, y = fixed_point(call, options), call.outputs[0]
    if call["filler"] is not None or y.dtype != np.int16 or not y.zero_point:
        return resolution
    return resolution.reproducing(
        "TFLite Micro pads int16 with 0 instead of the zero point",
        "quantize int16 symmetrically",
        ignored={"output_zero_point"},
    )


def _space_to_batch(call: Call, options: Options) -> Resolution:
    resolution = _int8_or_float(call, options)
    if not call["paddings"].value.any():
        return resolution
    return resolution.undefined(
        "TFLite Micro pads with whatever its arena held",
        "pad in a layer of its own, or convert with batch_size=1 so that the dilation is fused",
    )


def _strided_slice(call: Call, options: Options) -> Resolution:
    resolution = fixed_point(call, options)
    if call["x"].ndim > 4:
        return resolution.refused(
            f"TFLite Micro slices at most 4 axes, and this input has {call['x'].ndim}",
            "merge axes with a reshape first",
        )
    lacking = call["ellipsis_mask"] or call["new_axis_mask"] or call["offset"]
    if not lacking and len(call["begin"]) == call["x"].ndim:
        return resolution
    return resolution.refused(
        "TFLite Micro has no ellipsis, new axis, offset or omitted axis",
        "give a range for every axis, and reshape in a layer of its own",
    )


ROWS: dict[str, Row] = {
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "SHAPE", "TRANSPOSE"), fixed_point),
    **dict.fromkeys(("PACK", "UNPACK", "SPLIT", "SPLIT_V", "SLICE"), fixed_point),
    **dict.fromkeys(("REVERSE_V2", "RESIZE_NEAREST_NEIGHBOR", "MINIMUM", "MAXIMUM"), fixed_point),
    **dict.fromkeys(("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"), fixed_point),
    **dict.fromkeys(("CALL_ONCE", "IF", "WHILE", "SQUARE"), fixed_point),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN", "GATHER", "MIRROR_PAD"), _int8_or_float),
    **dict.fromkeys(("BATCH_TO_SPACE_ND", "SPACE_TO_DEPTH", "DEPTH_TO_SPACE"), _int8_or_float),
    **dict.fromkeys(("ARG_MIN", "ARG_MAX"), _arg_min_or_max),
    **dict.fromkeys(("PAD", "PADV2"), _pad),
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "CONCATENATION": _concatenation,
    "STRIDED_SLICE": _strided_slice,
}
