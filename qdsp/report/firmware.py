"""The part of `check`'s report that says what firmware needs."""

import numpy as np

from qdsp.analysis.check.firmware import Firmware
from qdsp.report.sheet import Section
from qdsp.tensor import Tensor
from qdsp.text import counted

_HEADINGS = ("Tensor", "Type", "Shape", "Bytes", "Scale", "Zero point")


def firmware_sections(needs: Firmware) -> list[Section]:
    rows = [_row(f"input {k}", tensor) for k, tensor in enumerate(needs.inputs)]
    rows += (_row(f"output {k}", tensor) for k, tensor in enumerate(needs.outputs))
    quantizers = (
        Section(f"To quantize a float x for input {k}", code=expression)
        for k, expression in enumerate(needs.quantizers)
    )
    return [
        Section("Inputs and outputs", headings=_HEADINGS, rows=rows, left=(0, 1, 2)),
        *quantizers,
        Section("Operators to register", _registration(needs)),
        Section("Memory", _memory(needs)),
    ]


def _row(name: str, tensor: Tensor) -> tuple[str, ...]:
    scale = "per axis" if tensor.quantization else "-"
    if tensor.scale is not None:
        scale = str(np.float32(tensor.scale))
    zero_point = "-" if tensor.zero_point is None else str(tensor.zero_point)
    shape = str(list(tensor.shape))
    return name, str(tensor.dtype), shape, f"{tensor.nbytes:,}", scale, zero_point


def _registration(needs: Firmware) -> list[str]:
    if not needs.resolver_calls:
        return list(needs.operators)
    declaration = f"tflite::MicroMutableOpResolver<{len(needs.resolver_calls)}> resolver;"
    return [declaration, *(f"resolver.{call}();" for call in needs.resolver_calls)]


def _memory(needs: Firmware) -> list[str]:
    lines = [
        f"Activations take {counted(needs.peak_activation_bytes, 'byte')} at their peak, and "
        f"state takes {counted(needs.state_bytes, 'byte')}. The arena also needs room for "
        "alignment, the kernels' scratch and the runtime's own records."
    ]
    if needs.resource_variables:
        variables = counted(needs.resource_variables, "variable")
        lines.append(f"Give the interpreter a MicroResourceVariables for {variables}.")
    return lines
