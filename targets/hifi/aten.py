"""Which code the plain PyTorch operators run on HiFi."""

from dataclasses import replace

from qdsp.registry import Call, Options, Resolution

from ..reference import aten
from .fallback import falls_back, no_kernel, not_modelled

# From ExecuTorch's table of HiFi operators: the arithmetic that it binds to the portable kernels,
# and to kernels of its own.
_PORTABLE = {"exp", "gelu", "native_layer_norm"}
_OWN = {
    "mean": "xa_nn_reduce_mean_4D_f32_f32",
    "_softmax": "xa_nn_vec_softmax_f32_f32",
    "_softmax_f32_f32": "xa_nn_vec_softmax_f32_f32",
    **{
        name: f"its own kernel for {name}"
        for name in ("add", "sub", "mul", "div", "pow", "rsqrt", "sigmoid", "tanh", "mm", "bmm")
    },
}


def resolve(call: Call, options: Options) -> Resolution:
    name = aten.short_name(call)
    if name in aten.EXACT:
        note = "nothing is rounded here, so any correct kernel gives these bits"
        return replace(aten.resolve(call), evidence="inferred", note=note)
    if name in _OWN:
        return not_modelled(call, options, _OWN[name])
    resolution, portable = (
        (falls_back if name in _PORTABLE else no_kernel)(call, options),
        aten.resolve(call),
    )
    if portable.note:
        return replace(resolution, evidence="inferred", note=f"{resolution.note}; {portable.note}")
    return resolution
