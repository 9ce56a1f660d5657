from .errors import DeviceWarning as DeviceWarning
from .errors import OverflowWarning as OverflowWarning
from .errors import QdspError as QdspError
from .errors import QdspWarning as QdspWarning
from .formats.load import load as load
from .model.model import Model as Model
from .ops.executorch.linear import quantized_fully_connected as quantized_fully_connected
from .ops.executorch.linear import quantized_linear as quantized_linear
from .ops.executorch.linear import quantized_linear_per_tensor as quantized_linear_per_tensor
from .ops.executorch.linear import quantized_matmul as quantized_matmul
from .ops.executorch.quantization import dequantize_per_tensor as dequantize_per_tensor
from .ops.executorch.quantization import quantize_per_tensor as quantize_per_tensor
from .ops.executorch.quantization import requantize as requantize
from .ops.packed_weight import pack_weight as pack_weight
from .ops.resolve import resolve as resolve
from .registry import backends as backends
from .registry import get_backend as get_backend
from .registry import register_target as register_target
from .registry import use_backend as use_backend

__version__: str
