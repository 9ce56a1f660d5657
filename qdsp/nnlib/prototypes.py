"""The argument lists of nnlib's functions. `c_function` fills in `call` for each set of types."""

from numpy.typing import ArrayLike

from qdsp.nnlib.interface import Implementation, Pointer
from qdsp.registry import BackendLike
from qdsp.tensor import Array

Input = ArrayLike | Pointer | None
Output = Array | Pointer | None


def matmul(
    call: Implementation,
    /,
    p_out: Output,
    p_mat1: Input,
    p_vec1: Input,
    p_bias: Input,
    rows: int,
    cols1: int,
    row_stride1: int,
    vec_count: int,
    vec_offset: int,
    out_offset: int,
    out_stride: int,
    mat1_zero_bias: int,
    vec1_zero_bias: int,
    out_multiplier: int,
    out_shift: int,
    out_zero_bias: int,
    *,
    backend: BackendLike = "hifi",
) -> int:
    """p_out[v * out_offset + r * out_stride] = rescale(row r . vector v + p_bias[r])."""
    return call(locals())


def matmul_sym16s(
    call: Implementation,
    /,
    p_out: Output,
    p_mat1: Input,
    p_vec1: Input,
    p_bias: Input,
    rows: int,
    cols1: int,
    row_stride1: int,
    vec_count: int,
    vec_offset: int,
    out_offset: int,
    out_stride: int,
    vec1_zero_bias: int,
    out_multiplier: int,
    out_shift: int,
    out_zero_bias: int,
    *,
    backend: BackendLike = "hifi",
) -> int:
    """A matmul with 64-bit sums and bias. The zero biases are checked and then ignored."""
    return call(locals())


def matmul_per_chan(
    call: Implementation,
    /,
    p_out: Output,
    p_mat1: Input,
    p_vec1: Input,
    p_bias: Input,
    rows: int,
    cols1: int,
    row_stride1: int,
    vec_count: int,
    vec_offset: int,
    out_offset: int,
    out_stride: int,
    vec1_zero_bias: int,
    p_out_multiplier: Input,
    p_out_shift: Input,
    out_zero_bias: int,
    *,
    backend: BackendLike = "hifi",
) -> int:
    """A matmul with a multiplier and a shift for each row. sym16s ignores its zero biases."""
    return call(locals())


def matXvec(
    call: Implementation,
    /,
    p_out: Output,
    p_mat1: Input,
    p_mat2: Input,
    p_vec1: Input,
    p_vec2: Input,
    p_bias: Input,
    rows: int,
    cols1: int,
    cols2: int,
    row_stride1: int,
    row_stride2: int,
    mat1_zero_bias: int,
    mat2_zero_bias: int,
    vec1_zero_bias: int,
    vec2_zero_bias: int,
    out_multiplier: int,
    out_shift: int,
    out_zero_bias: int,
    *,
    backend: BackendLike = "hifi",
) -> int:
    """p_out[r] = rescale(row r of p_mat1 . p_vec1 + row r of p_mat2 . p_vec2 + p_bias[r])."""
    return call(locals())


def matXvec_sym8s(
    call: Implementation,
    /,
    p_out: Output,
    p_mat1: Input,
    p_mat2: Input,
    p_vec1: Input,
    p_vec2: Input,
    p_bias: Input,
    rows: int,
    cols1: int,
    cols2: int,
    row_stride1: int,
    row_stride2: int,
    vec1_zero_bias: int,
    vec2_zero_bias: int,
    out_multiplier: int,
    out_shift: int,
    out_zero_bias: int,
    *,
    backend: BackendLike = "hifi",
) -> int:
    """One or two symmetric matrices, each times its vector, summed and rescaled."""
    return call(locals())


def matXvec_sym16s(
    call: Implementation,
    /,
    p_out: Output,
    p_mat1: Input,
    p_mat2: Input,
    p_vec1: Input,
    p_vec2: Input,
    p_bias: Input,
    rows: int,
    cols1: int,
    cols2: int,
    row_stride1: int,
    row_stride2: int,
    out_multiplier: int,
    out_shift: int,
    *,
    backend: BackendLike = "hifi",
) -> int:
    """One or two matrices, each times its int16 vector, with 64-bit sums and bias."""
    return call(locals())


def fully_connected(
    call: Implementation,
    /,
    p_out: Output,
    p_weight: Input,
    p_inp: Input,
    p_bias: Input,
    weight_depth: int,
    out_depth: int,
    input_zero_bias: int,
    weight_zero_bias: int,
    out_multiplier: int,
    out_shift: int,
    out_zero_bias: int,
    *,
    backend: BackendLike = "hifi",
) -> int:
    """p_out[r] = rescale(row r of p_weight . p_inp + p_bias[r])."""
    return call(locals())


def fully_connected_sym8s(
    call: Implementation,
    /,
    p_out: Output,
    p_weight: Input,
    p_inp: Input,
    p_bias: Input,
    weight_depth: int,
    out_depth: int,
    input_zero_bias: int,
    out_multiplier: int,
    out_shift: int,
    out_zero_bias: int,
    *,
    backend: BackendLike = "hifi",
) -> int:
    """A fully connected layer with symmetric weights."""
    return call(locals())


def fully_connected_sym16s(
    call: Implementation,
    /,
    p_out: Output,
    p_weight: Input,
    p_inp: Input,
    p_bias: Input,
    weight_depth: int,
    out_depth: int,
    out_multiplier: int,
    out_shift: int,
    *,
    backend: BackendLike = "hifi",
) -> int:
    """A fully connected layer on int16, with 64-bit sums and bias."""
    return call(locals())


def elm_quantize(
    call: Implementation,
    /,
    p_out: Output,
    p_inp: Input,
    out_scale: float,
    out_zero_bias: int,
    num_elm: int,
    *,
    backend: BackendLike = "hifi",
) -> int:
    """p_out = clamp(round(p_inp * (1 / out_scale)) + out_zero_bias)."""
    return call(locals())


def elm_dequantize(
    call: Implementation,
    /,
    p_out: Output,
    p_inp: Input,
    inp_zero_bias: int,
    inp_scale: float,
    num_elm: int,
    *,
    backend: BackendLike = "hifi",
) -> int:
    """p_out = (p_inp - inp_zero_bias) * inp_scale."""
    return call(locals())


def elm_requantize(
    call: Implementation,
    /,
    p_out: Output,
    p_inp: Input,
    inp_zero_bias: int,
    out_zero_bias: int,
    out_shift: int,
    out_multiplier: int,
    num_elm: int,
    *,
    backend: BackendLike = "hifi",
) -> int:
    """p_out = clamp(rescale(p_inp - inp_zero_bias) + out_zero_bias)."""
    return call(locals())
