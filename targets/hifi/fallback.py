"""The ways in which an ExecuTorch call on HiFi ends up with the reference arithmetic."""

from dataclasses import replace

from qdsp.registry import Call, Options, Resolution
from qdsp.tensor import Tensor

from ..reference import executorch as reference


def falls_back(call: Call, options: Options) -> Resolution:
    """The device itself runs the reference kernel."""
    note = "the device runs the reference kernel here"
    return replace(reference.resolve(call, options), evidence="read from source", note=note)


def no_kernel(call: Call, options: Options) -> Resolution:
    note = "HiFi has no kernel for this; firmware must register the reference one, which qdsp ran"
    return replace(falls_back(call, options), evidence="inferred", note=note)


def not_modelled(call: Call, options: Options, what: str) -> Resolution:
    """The device runs something whose arithmetic is unknown."""
    note = f"the device runs {what}; qdsp used the reference arithmetic"
    return replace(reference.resolve(call, options), evidence="not modelled", note=note)


def intended(call: Call, options: Options, defect: str) -> Resolution:
    """The device gives no result at all."""
    note = "the device gives no result; qdsp used the reference arithmetic"
    resolution = replace(reference.resolve(call, options), evidence="not modelled", note=note)
    return reference.undefined(replace(resolution, defects=()), defect)


def asym(tensor: Tensor) -> str:
    """nnlib's name for an 8-bit type."""
    return "asym8u" if tensor.dtype.kind == "u" else "asym8s"
