"""TFLite Micro's portable kernels. The table's rows are `ROWS` in the modules named tflite_*."""

from qdsp.registry import Call, Options, Resolution
from qdsp.registry.answers import first_answer, not_modelled

from .tflite_integer import fixed_point


def resolve(call: Call, options: Options) -> Resolution:
    found = first_answer(f"{__name__}_", call, options)
    return found or not_modelled(fixed_point(call, options))
