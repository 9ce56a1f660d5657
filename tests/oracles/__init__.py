"""ExecuTorch's Cadence operators in Python integers and float32 scalars, one value at a time.

Slow on purpose, and independent of qdsp: nothing here imports it. Each oracle takes a `Target`
and then the arguments of the operator of the same name.
"""

from tests.oracles.convolution import (
    quantized_conv1d_ncl,
    quantized_conv1d_nlc,
    quantized_conv2d_nchw,
    quantized_conv2d_nhwc,
    quantized_depthwise_conv1d_ncl,
    quantized_depthwise_conv1d_nlc,
)
from tests.oracles.elementwise import (
    dequantize_per_tensor,
    quantize_per_tensor,
    quantized_add,
    quantized_mul,
    quantized_relu,
    requantize,
)
from tests.oracles.embedding import (
    embedding_2bit,
    embedding_4bit,
    embedding_byte,
    quantized_embedding_byte,
)
from tests.oracles.matrix import (
    linear_scratch_example,
    quantized_fully_connected,
    quantized_linear,
    quantized_matmul,
)
from tests.oracles.normalization import quantized_layer_norm, quantized_softmax
from tests.oracles.pooling import avg_pool2d, quantized_max_pool2d_nchw, quantized_max_pool2d_nhwc
from tests.oracles.steps import Target

__all__ = [
    "Target",
    "avg_pool2d",
    "dequantize_per_tensor",
    "embedding_2bit",
    "embedding_4bit",
    "embedding_byte",
    "linear_scratch_example",
    "quantize_per_tensor",
    "quantized_add",
    "quantized_conv1d_ncl",
    "quantized_conv1d_nlc",
    "quantized_conv2d_nchw",
    "quantized_conv2d_nhwc",
    "quantized_depthwise_conv1d_ncl",
    "quantized_depthwise_conv1d_nlc",
    "quantized_embedding_byte",
    "quantized_fully_connected",
    "quantized_layer_norm",
    "quantized_linear",
    "quantized_matmul",
    "quantized_max_pool2d_nchw",
    "quantized_max_pool2d_nhwc",
    "quantized_mul",
    "quantized_relu",
    "quantized_softmax",
    "requantize",
]
