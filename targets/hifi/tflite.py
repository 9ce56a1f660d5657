"""TFLite Micro's HiFi build. The table's rows are `ROWS` in the modules named tflite_*."""

from qdsp.registry import Call, Options, Resolution
from qdsp.registry.answers import first_answer

from .tflite_calls import portable, unknown

# The build has no HiFi version of these, for any type.
_PORTABLE = {
    *("MUL", "MEAN", "RELU", "RELU6", "TANH", "RESHAPE", "TRANSPOSE", "CONCATENATION"),
    *("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE", "IF", "WHILE"),
}


def resolve(call: Call, options: Options) -> Resolution:
    found = first_answer(f"{__name__}_", call, options)
    return found or (portable if call.op in _PORTABLE else unknown)(call, options)
