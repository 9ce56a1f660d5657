"""From instructions on reused memory to a graph in which each tensor is written once.

The exception is state: a mutable buffer is one tensor, which the layers that change it update.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from qdsp import limits
from qdsp.errors import FormatError, QdspWarning, UnsupportedError
from qdsp.formats.flatbuffer import check_limit, corrupt
from qdsp.formats.pte.bundle import bundled_program, is_bundle
from qdsp.formats.pte.container import Container
from qdsp.formats.pte.memory import Arena
from qdsp.formats.pte.method import Branch, Instruction, Method, read_method
from qdsp.formats.pte.quantization import quantizations
from qdsp.formats.pte.values import TensorSpec
from qdsp.model.graph import Graph, Layer
from qdsp.planner.events import warn
from qdsp.planner.layers import tensors_in
from qdsp.tensor import Tensor


def read_pte(program: bytes, *, method: str | None = None, data: Sequence[bytes] = ()) -> Graph:
    """Read one method of a .pte or .bpte file. `data` holds the contents of its .ptd files.

    Errors speak of the file as "it". A layer's option "instruction" is its position in the file,
    which is also its number unless a branch comes before it.
    """
    container = Container(bundled_program(program) if is_bundle(program) else program, data)
    decoded = read_method(container, method)
    flow = _Dataflow(decoded, shares_buffers=len(container.networks) > 1)
    inputs = tuple(flow.write(spec, f"input_{k}") for k, spec in enumerate(decoded.inputs))
    layers = flow.layers(decoded.steps)
    outputs = tuple(flow.read(spec, "output list") for spec in decoded.outputs)
    graph = Graph("executorch", layers, inputs, outputs, flow.tensors)
    for tensor, quantization in quantizations(graph).items():
        # These follow from the finished graph, whose tensors nobody else has seen yet.
        object.__setattr__(tensor, "quantization", quantization)
    return graph


def _address(spec: TensorSpec) -> Any:
    return spec.place or spec.index


class _Dataflow:
    def __init__(self, method: Method, shares_buffers: bool) -> None:
        # What each of the file's values stood for when it was last used.
        self.tensors: dict[int, Tensor] = {}
        self._arenas: dict[int, Arena] = defaultdict(Arena)
        self._computed_bytes = 0
        self._names = {spec: f"output_{k}" for k, spec in enumerate(method.outputs)}
        # No flag marks a mutable buffer. It is one of these, if nothing writes it before its use.
        self._changed = {_address(spec): spec for spec in method.changed_in_place}
        self._shares_buffers = shares_buffers
        self._states: dict[Any, Tensor] = {}
        self._state_arenas: dict[int, Arena] = defaultdict(Arena)
        # What was computed inside a branch that has ended.
        self._out_of_reach: set[Tensor] = set()

    def layers(self, steps: Sequence[Instruction | Branch]) -> tuple[Layer, ...]:
        return tuple(
            self._branch(number, step) if isinstance(step, Branch) else self._layer(number, step)
            for number, step in enumerate(steps)
        )

    def _layer(self, number: int, call: Instruction) -> Layer:
        reader = f"layer {call.position}"
        args = self._resolved(call.args, reader)
        outputs: tuple[Tensor, ...]
        if call.in_place and (state := self._state_changed_by(call.outputs[0], reader)):
            # The result is only for traces: later layers read the state itself.
            args, outputs = (state, *args[1:]), (Tensor(state.shape, state.dtype, state.name),)
        else:
            is_nop = call.op.endswith("_nop")
            outputs = tuple(self.write(spec, is_nop=is_nop) for spec in call.outputs)
        options = {"instruction": call.position}
        return Layer(number, call.op, args, outputs, options, call.overload, call.suffix)

    def _branch(self, number: int, branch: Branch) -> Layer:
        reader, sides = f"layer {branch.position}", []
        condition = self.read(branch.condition, reader)
        for steps in (branch.then, branch.otherwise):
            layers = self.layers(steps)
            sides.append((layers, tuple(self.read(spec, reader) for spec in branch.results)))
            self._out_of_reach.update(out for layer in layers for out in layer.outputs)
        read = tensors_in((*(k.args for k in layers), results) for layers, results in sides)
        operands = tuple(
            tensor
            for tensor in dict.fromkeys(map(_storage, read))
            if tensor.value is None and tensor not in self._out_of_reach
        )
        subgraphs = tuple(Graph("executorch", layers, operands, outs, {}) for layers, outs in sides)
        outputs, options = tuple(map(self.write, branch.results)), {"instruction": branch.position}
        args = (condition, *operands)
        return Layer(number, "higher_order::cond", args, outputs, options, subgraphs=subgraphs)

    def write(self, spec: TensorSpec, name: str = "", is_nop: bool = False) -> Tensor:
        if spec.value is not None:
            raise corrupt(f"it writes to its constant tensor {spec.index}")
        self._count(spec)
        tensor = self._new(spec, name)
        if spec.place:
            arena, start = self._arenas[spec.place[0]], spec.place[1]
            # Cadence's planner makes a `_nop` slice by placing it inside its source, which stays
            # whole, and a `_nop` concatenation by placing it around its parts, state included.
            if not is_nop and self._state_arenas[spec.place[0]].overlaps(start, spec.nbytes):
                raise corrupt(f"its tensor {spec.index} lies in the memory of a mutable buffer")
            if not (is_nop and arena.holder(start, spec.nbytes)):
                arena.write(start, tensor)
        return tensor

    def read(self, spec: TensorSpec, reader: str) -> Tensor:
        if spec.place is None:
            tensor = self.tensors.get(spec.index) or self._first_read(spec, reader)
        else:
            tensor = self._read_memory(spec, spec.place, reader)
        if _storage(tensor) in self._out_of_reach:
            raise _unwritten(spec, reader)
        return tensor

    def _read_memory(self, spec: TensorSpec, place: tuple[int, int], reader: str) -> Tensor:
        arena, start = self._arenas[place[0]], place[1]
        if not arena.overlaps(start, spec.nbytes):
            self._first_read(spec, reader)
        found, known = arena.holder(start, spec.nbytes), self.tensors.get(spec.index)
        if found is None or found[0].dtype != spec.dtype or found[1] % spec.dtype.itemsize:
            raise _unwritten(spec, reader)
        if known and (known is found[0] or known.view_of == found):
            return known
        # qdsp keeps every tensor row-major, so bytes in another order cannot be cut up anew.
        layouts = {(each.shape, each.dim_order) for each in (spec, found[0])}
        if len(layouts) > 1 and any(dim_order for _, dim_order in layouts):
            raise UnsupportedError(
                f"its {reader} reads the memory of a channels-last tensor in another shape; call "
                ".contiguous() first, or export it without torch.channels_last"
            )
        return self._new(spec, view_of=found)

    def _first_read(self, spec: TensorSpec, reader: str) -> Tensor:
        """Of a value that nothing has written: a constant, or a mutable buffer."""
        if spec.nbytes == 0:
            return self._new(spec, value=np.empty(spec.shape, spec.dtype))
        if spec.value is not None:
            return self._new(spec, value=spec.value)
        buffer = self._changed.get(_address(spec), spec)
        if _address(spec) not in self._changed and spec.initial is None:
            if not (self._shares_buffers and spec.place):
                raise _unwritten(spec, reader)
            message = (
                f"{reader} reads a buffer that only another method writes; each loaded method has "
                "its own state, so the buffer stays 0"
            )
            warn(message, QdspWarning)
        self._count(buffer)
        state = self._new(buffer, is_state=True, initial=buffer.initial)
        self._states[_address(buffer)] = state
        if buffer.place:
            for arenas in (self._arenas, self._state_arenas):
                arenas[buffer.place[0]].write(buffer.place[1], state)
        return state

    def _state_changed_by(self, spec: TensorSpec, reader: str) -> Tensor | None:
        """What an in-place layer changes, if that is state or a view of it."""
        if spec.place and (state := self._states.get(spec.place)):
            # A `_nop` concatenation may have covered it since.
            self._arenas[spec.place[0]].write(spec.place[1], state)
        tensor = self.read(spec, reader)
        return tensor if _storage(tensor).is_state else None

    def _resolved(self, value: Any, reader: str) -> Any:
        if isinstance(value, tuple):
            return tuple(self._resolved(item, reader) for item in value)
        return self.read(value, reader) if isinstance(value, TensorSpec) else value

    def _count(self, spec: TensorSpec) -> None:
        self._computed_bytes += spec.nbytes
        check_limit(self._computed_bytes, limits.MAX_COMPUTED_BYTES, "or more bytes to compute")

    def _new(self, spec: TensorSpec, name: str = "", **fields: Any) -> Tensor:
        name = name or self._names.get(spec, f"value_{spec.index}")
        tensor = Tensor(spec.shape, spec.dtype, name, dim_order=spec.dim_order, **fields)
        self.tensors[spec.index] = tensor
        return tensor


def _storage(tensor: Tensor) -> Tensor:
    return tensor.view_of[0] if tensor.view_of else tensor


def _unwritten(spec: TensorSpec, reader: str) -> FormatError:
    return corrupt(f"its {reader} reads tensor {spec.index}, whose bytes no earlier layer provides")
