"""Which code the plain PyTorch operators run on HiFi."""

from dataclasses import replace

from qdsp.registry import Call, Options, Resolution
from qdsp.registry.answers import not_modelled

from ..reference import aten
from .fallback import no_kernel, portable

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
        return not_modelled(aten.resolve(call), f"the device runs {_OWN[name]}")
    return (portable if name in _PORTABLE else no_kernel)(call, options)
