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
from qdsp.formats.pte.values import Slot
from qdsp.model.graph import Graph, Layer
from qdsp.tensor import Quantization, Tensor


def read_pte(data: bytes) -> Graph:
    """Read an ExecuTorch program. Errors speak of the file as "it"."""
    method = read_method(data)
    flow = _Dataflow(method)
    inputs = tuple(flow.write(slot) for slot in method.inputs)
    layers = tuple(flow.layer(number, call) for number, call in enumerate(method.calls))
    outputs = tuple(flow.read(slot, "output list") for slot in method.outputs)
    return Graph("executorch", layers, inputs, outputs, flow.tensors)


class _Dataflow:
    def __init__(self, method: Method) -> None:
        # What each of the file's values stood for when it was last used.
        self.tensors: dict[int, Tensor] = {}
        self._arenas: dict[int, Arena] = defaultdict(Arena)
        self._computed_bytes = 0
        self._quantizations = _evident_quantizations(method)
        self._names = {slot: f"output_{k}" for k, slot in enumerate(method.outputs)}
        self._names |= {slot: f"input_{k}" for k, slot in enumerate(method.inputs)}

    def layer(self, number: int, call: Instruction) -> Layer:
        args = self._resolved(call.args, f"layer {number}")
        outputs = tuple(self.write(slot, call.op.endswith("_nop")) for slot in call.outputs)
        return Layer(number, call.op, args, outputs, overload=call.overload, suffix=call.suffix)

    def write(self, slot: Slot, is_nop: bool = False) -> Tensor:
        if slot.value is not None:
            raise corrupt(f"it writes to its constant tensor {slot.index}")
        self._computed_bytes += slot.nbytes
        check_limit(self._computed_bytes, limits.MAX_COMPUTED_BYTES, "or more bytes to compute")
        tensor = self._new(slot)
        if slot.place:
            arena, start = self._arenas[slot.place[0]], slot.place[1]
            # Cadence's planner puts a `_nop` slice inside its source, which stays whole.
            if not (is_nop and arena.holder(start, slot.nbytes)):
                arena.write(start, tensor)
        return tensor

    def read(self, slot: Slot, reader: str) -> Tensor:
        known = self.tensors.get(slot.index)
        if slot.place is None:
            return known or self._constant(slot, reader)
        found = self._arenas[slot.place[0]].holder(slot.place[1], slot.nbytes)
        if found is None or found[0].dtype != slot.dtype or found[1] % slot.dtype.itemsize:
            raise _unwritten(slot, reader)
        if known and (known is found[0] or known.view_of == found):
            return known
        return self._new(slot, view_of=found)

    def _resolved(self, value: Any, reader: str) -> Any:
        if isinstance(value, tuple):
            return tuple(self._resolved(item, reader) for item in value)
        return self.read(value, reader) if isinstance(value, Slot) else value

    def _constant(self, slot: Slot, reader: str) -> Tensor:
        if slot.nbytes == 0:
            return self._new(slot, value=np.empty(slot.shape, slot.dtype))
        if slot.value is None:
            raise _unwritten(slot, reader)
        return self._new(slot, value=slot.value)

    def _new(self, slot: Slot, **fields: Any) -> Tensor:
        name = self._names.get(slot, f"value_{slot.index}")
        quantization = self._quantizations.get(slot)
        tensor = Tensor(slot.shape, slot.dtype, name, quantization=quantization, **fields)
        self.tensors[slot.index] = tensor
        return tensor


def _unwritten(slot: Slot, reader: str) -> FormatError:
    return corrupt(f"its {reader} reads tensor {slot.index}, whose bytes no earlier layer provides")


def _evident_quantizations(method: Method) -> dict[Slot, Quantization]:
    """The parameters of the inputs that are dequantized, and of the outputs that are quantized."""
    inputs, outputs = set(method.inputs), set(method.outputs)
    found: dict[Slot, set[Quantization]] = defaultdict(set)
    for call in method.calls:
        match call.op.removeprefix("quantized_decomposed::"), call.args, call.outputs:
            case "dequantize_per_tensor", (Slot() as slot, float(scale), int(zero), *_), _:
                at_edge = slot in inputs
            case "quantize_per_tensor", (_, float(scale), int(zero), *_), (slot,):
                at_edge = slot in outputs
            case _:
                continue
        if at_edge and slot.dtype.kind in "iu" and 0 < scale < math.inf:
            found[slot].add(Quantization((scale,), (zero,)))
    return {slot: options.pop() for slot, options in found.items() if len(options) == 1}
