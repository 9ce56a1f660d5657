"""From calls on reused memory to a graph in which each tensor is written once."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from qdsp import limits
from qdsp.errors import FormatError
from qdsp.formats.flatbuffer import check_limit
from qdsp.formats.pte.container import corrupt
from qdsp.formats.pte.memory import Arena
from qdsp.formats.pte.method import Instruction, Method, read_method
from qdsp.formats.pte.values import TensorSpec
from qdsp.model.graph import Graph, Layer
from qdsp.tensor import Quantization, Tensor


def read_pte(data: bytes) -> Graph:
    """Read an ExecuTorch program. Errors speak of the file as "it"."""
    method = read_method(data)
    flow = _Dataflow(method)
    inputs = tuple(flow.write(spec) for spec in method.inputs)
    layers = tuple(flow.layer(number, call) for number, call in enumerate(method.calls))
    outputs = tuple(flow.read(spec, "output list") for spec in method.outputs)
    return Graph("executorch", layers, inputs, outputs, flow.tensors)


class _Dataflow:
    def __init__(self, method: Method) -> None:
        # What each of the file's values stood for when it was last used.
        self.tensors: dict[int, Tensor] = {}
        self._arenas: dict[int, Arena] = defaultdict(Arena)
        self._computed_bytes = 0
        self._quantizations = _evident_quantizations(method)
        self._names = {spec: f"output_{k}" for k, spec in enumerate(method.outputs)}
        self._names |= {spec: f"input_{k}" for k, spec in enumerate(method.inputs)}

    def layer(self, number: int, call: Instruction) -> Layer:
        args = self._resolved(call.args, f"layer {number}")
        outputs = tuple(self.write(spec, call.op.endswith("_nop")) for spec in call.outputs)
        return Layer(number, call.op, args, outputs, overload=call.overload, suffix=call.suffix)

    def write(self, spec: TensorSpec, is_nop: bool = False) -> Tensor:
        if spec.value is not None:
            raise corrupt(f"it writes to its constant tensor {spec.index}")
        self._computed_bytes += spec.nbytes
        check_limit(self._computed_bytes, limits.MAX_COMPUTED_BYTES, "or more bytes to compute")
        tensor = self._new(spec)
        if spec.place:
            arena, start = self._arenas[spec.place[0]], spec.place[1]
            # Cadence's planner puts a `_nop` slice inside its source, which stays whole.
            if not (is_nop and arena.holder(start, spec.nbytes)):
                arena.write(start, tensor)
        return tensor

    def read(self, spec: TensorSpec, reader: str) -> Tensor:
        known = self.tensors.get(spec.index)
        if spec.place is None:
            return known or self._constant(spec, reader)
        found = self._arenas[spec.place[0]].holder(spec.place[1], spec.nbytes)
        if found is None or found[0].dtype != spec.dtype or found[1] % spec.dtype.itemsize:
            raise _unwritten(spec, reader)
        if known and (known is found[0] or known.view_of == found):
            return known
        return self._new(spec, view_of=found)

    def _resolved(self, value: Any, reader: str) -> Any:
        if isinstance(value, tuple):
            return tuple(self._resolved(item, reader) for item in value)
        return self.read(value, reader) if isinstance(value, TensorSpec) else value

    def _constant(self, spec: TensorSpec, reader: str) -> Tensor:
        if spec.nbytes == 0:
            return self._new(spec, value=np.empty(spec.shape, spec.dtype))
        if spec.value is None:
            raise _unwritten(spec, reader)
        return self._new(spec, value=spec.value)

    def _new(self, spec: TensorSpec, **fields: Any) -> Tensor:
        name = self._names.get(spec, f"value_{spec.index}")
        quantization = self._quantizations.get(spec)
        tensor = Tensor(spec.shape, spec.dtype, name, quantization=quantization, **fields)
        self.tensors[spec.index] = tensor
        return tensor


def _unwritten(spec: TensorSpec, reader: str) -> FormatError:
    return corrupt(f"its {reader} reads tensor {spec.index}, whose bytes no earlier layer provides")


def _evident_quantizations(method: Method) -> dict[TensorSpec, Quantization]:
    """The parameters of the inputs that are dequantized, and of the outputs that are quantized."""
    inputs, outputs = set(method.inputs), set(method.outputs)
    found: dict[TensorSpec, set[Quantization]] = defaultdict(set)
    for call in method.calls:
        match call.op.removeprefix("quantized_decomposed::"), call.args, call.outputs:
            case "dequantize_per_tensor", (TensorSpec() as spec, float(scale), int(zero), *_), _:
                at_edge = spec in inputs
            case "quantize_per_tensor", (_, float(scale), int(zero), *_), (spec,):
                at_edge = spec in outputs
            case _:
                continue
        if at_edge and spec.dtype.kind in "iu" and 0 < scale < math.inf:
            found[spec].add(Quantization((scale,), (zero,)))
    return {spec: options.pop() for spec, options in found.items() if len(options) == 1}
