"""The C interface of Cadence's nnlib, for porting firmware. None of it has run on a DSP.

Pointers are flat arrays, or None for null. Results are written into `p_out`. A function returns 0,
or -1 where nnlib's argument checks fail. A buffer that is too short for its strides raises.
"""

from qdsp.nnlib import elementwise, matrix, prototypes
from qdsp.nnlib.interface import Pointer, c_function

xa_nn_matmul_asym8sxasym8s_asym8s = c_function(
    prototypes.matmul, matrix.CFunction("matmul_asym8sxasym8s_asym8s")
)
xa_nn_matmul_asym8uxasym8u_asym8u = c_function(
    prototypes.matmul, matrix.CFunction("matmul_asym8uxasym8u_asym8u")
)
xa_nn_matmul_sym8sxsym16s_sym16s = c_function(
    prototypes.matmul_sym16s, matrix.CFunction("matmul_sym8sxsym16s_sym16s")
)
xa_nn_matmul_per_chan_sym8sxasym8s_asym8s = c_function(
    prototypes.matmul_per_chan, matrix.CFunction("matmul_per_chan_sym8sxasym8s_asym8s")
)
xa_nn_matmul_per_chan_sym8sxsym16s_sym16s = c_function(
    prototypes.matmul_per_chan, matrix.CFunction("matmul_per_chan_sym8sxsym16s_sym16s")
)
xa_nn_matXvec_asym8sxasym8s_asym8s = c_function(
    prototypes.matXvec, matrix.CFunction("matXvec_asym8sxasym8s_asym8s")
)
xa_nn_matXvec_asym8uxasym8u_asym8u = c_function(
    prototypes.matXvec, matrix.CFunction("matXvec_asym8uxasym8u_asym8u")
)
xa_nn_matXvec_sym8sxasym8s_asym8s = c_function(
    prototypes.matXvec_sym8s, matrix.CFunction("matXvec_sym8sxasym8s_asym8s")
)
xa_nn_matXvec_sym8sxsym16s_sym16s = c_function(
    prototypes.matXvec_sym16s, matrix.CFunction("matXvec_sym8sxsym16s_sym16s")
)
xa_nn_fully_connected_asym8sxasym8s_asym8s = c_function(
    prototypes.fully_connected, matrix.CFunction("fully_connected_asym8sxasym8s_asym8s")
)
xa_nn_fully_connected_asym8uxasym8u_asym8u = c_function(
    prototypes.fully_connected, matrix.CFunction("fully_connected_asym8uxasym8u_asym8u")
)
xa_nn_fully_connected_sym8sxasym8s_asym8s = c_function(
    prototypes.fully_connected_sym8s, matrix.CFunction("fully_connected_sym8sxasym8s_asym8s")
)
xa_nn_fully_connected_sym8sxsym16s_sym16s = c_function(
    prototypes.fully_connected_sym16s, matrix.CFunction("fully_connected_sym8sxsym16s_sym16s")
)
xa_nn_elm_quantize_f32_asym8s = c_function(
    prototypes.elm_quantize, elementwise.CFunction("elm_quantize_f32_asym8s")
)
xa_nn_elm_quantize_f32_asym16s = c_function(
    prototypes.elm_quantize, elementwise.CFunction("elm_quantize_f32_asym16s")
)
xa_nn_elm_dequantize_asym8s_f32 = c_function(
    prototypes.elm_dequantize, elementwise.CFunction("elm_dequantize_asym8s_f32")
)
xa_nn_elm_dequantize_asym16s_f32 = c_function(
    prototypes.elm_dequantize, elementwise.CFunction("elm_dequantize_asym16s_f32")
)
xa_nn_elm_requantize_asym8s_asym8s = c_function(
    prototypes.elm_requantize, elementwise.CFunction("elm_requantize_asym8s_asym8s")
)
xa_nn_elm_requantize_asym8u_asym8s = c_function(
    prototypes.elm_requantize, elementwise.CFunction("elm_requantize_asym8u_asym8s")
)
xa_nn_elm_requantize_asym8s_asym32s = c_function(
    prototypes.elm_requantize, elementwise.CFunction("elm_requantize_asym8s_asym32s")
)
xa_nn_elm_requantize_asym16s_asym8s = c_function(
    prototypes.elm_requantize, elementwise.CFunction("elm_requantize_asym16s_asym8s")
)
xa_nn_elm_requantize_asym16s_asym16s = c_function(
    prototypes.elm_requantize, elementwise.CFunction("elm_requantize_asym16s_asym16s")
)
xa_nn_elm_requantize_asym16s_asym32s = c_function(
    prototypes.elm_requantize, elementwise.CFunction("elm_requantize_asym16s_asym32s")
)

# nnlib's older names for the unsigned functions.
xa_nn_matmul_asym8xasym8_asym8 = xa_nn_matmul_asym8uxasym8u_asym8u
xa_nn_matXvec_asym8xasym8_asym8 = xa_nn_matXvec_asym8uxasym8u_asym8u
xa_nn_fully_connected_asym8xasym8_asym8 = xa_nn_fully_connected_asym8uxasym8u_asym8u

__all__ = ["Pointer"]
__all__ += [name for name in dir() if name.startswith("xa_nn_")]
