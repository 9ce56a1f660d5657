"""A graph whose every layer has been checked by its operator, ready to plan for any backend."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qdsp.errors import FormatError, QdspError, UnsupportedError, naming, require
from qdsp.model.graph import Graph, Layer
from qdsp.native.arguments import Buffer
from qdsp.ops.catalog import check_overrides, operators
from qdsp.ops.definition import Operator
from qdsp.planner.layout import copy
from qdsp.planner.plan import Computation, Plan
from qdsp.registry import Backend, Call, Options, Resolution, Rules
from qdsp.tensor import Tensor

_FOLDED = Resolution("a constant", "definition", Rules())


@dataclass(frozen=True, eq=False)
class Node:
    call: Call
    computation: Computation
    # The tensors that it reads and that are not constants, state included.
    reads: tuple[Tensor, ...]
    # Whether it only moves data, so that no target can change its result.
    moves_only: bool

    @property
    def folded(self) -> bool:
        """Whether its outputs were computed at load."""
        return self.moves_only and not self.reads

    @property
    def states(self) -> list[Tensor]:
        return [tensor for tensor in self.reads if tensor.is_state]

    @property
    def label(self) -> str:
        return f"layer {self.call.index} ({self.call.op})"


class Network:
    def __init__(self, graph: Graph, defaults: Options) -> None:
        self.graph, self.defaults = graph, defaults
        self.nodes: list[Node] = []
        # From a tensor that was computed at load to its constant twin.
        self._constants: dict[Tensor, Tensor] = {}
        known, problems = operators(graph.runtime), []
        for layer in graph.layers:
            try:
                with naming(f"layer {layer.index} ({layer.op})"):
                    self.nodes.append(self._check(layer, known.get(layer.op)))
            except QdspError as error:
                problems.append(error)
        if problems:
            unsupported = any(isinstance(error, UnsupportedError) for error in problems)
            lines = "".join(f"\n  {error}" for error in problems)
            raise (UnsupportedError if unsupported else FormatError)(
                f"qdsp cannot run {len(problems)} of its {len(graph.layers)} layers:{lines}"
            )
        read = dict.fromkeys(tensor for node in self.nodes for tensor in node.reads)
        self.states = tuple(tensor for tensor in read if tensor.is_state)

    def _check(self, layer: Layer, operator: Operator | None) -> Node:
        if operator is None:
            raise UnsupportedError("the operator is not supported; export the model without it")
        args = self.settled(layer.args)
        named, computation = operator.bind(args, layer.options, layer.overload, layer.outputs)
        declared, computed = _describe(layer.outputs), _describe(computation.outputs)
        require(declared == computed, f"its output is {declared}, but its inputs give {computed}")
        where = (layer.index, layer.overload, layer.suffix, self.defaults)
        call = Call(layer.op, operator.runtime, named, layer.outputs, *where)
        reads = tuple(dict.fromkeys(t for t in tensors_in(args) if t.value is None))
        node = Node(call, computation, reads, operator.moves_only)
        if node.folded:
            values = [np.empty(tensor.shape, tensor.dtype) for tensor in layer.outputs]
            plan = self._plan([(node, _FOLDED)], (), layer.outputs)
            plan.executable().run(values)
            for tensor, value in zip(layer.outputs, values, strict=True):
                self._constants[tensor] = replace(tensor, value=value)
        return node

    def settled(self, item: Any) -> Any:
        """`item`, with each tensor that was computed at load replaced by a constant."""
        if isinstance(item, tuple):
            return tuple(map(self.settled, item))
        if not isinstance(item, Tensor):
            return item
        if item.view_of and item.view_of[0] in self._constants and item not in self._constants:
            base, offset = item.view_of
            data = np.ravel(self.settled(base).value).view(np.uint8)[offset : offset + item.nbytes]
            value = np.require(data.view(item.dtype).reshape(item.shape), requirements="A")
            self._constants[item] = replace(item, value=value, view_of=None)
        return self._constants.get(item, item)

    def resolve(self, backend: Backend) -> list[Resolution]:
        check_overrides(backend, max((node.call.index + 1 for node in self.nodes), default=0))
        return [node.computation.resolve(node.call, backend) for node in self.nodes]

    def plan(self, backend: Backend, outputs: Sequence[Tensor]) -> Plan:
        """The whole model. Its arrays are the inputs, `outputs`, then the state.

        `outputs` may be any tensors. A state among them is copied after each sample.
        """
        steps = zip(self.nodes, self.resolve(backend), strict=True)
        live = [(node, resolution) for node, resolution in steps if not node.folded]
        return self._plan(live, self.graph.inputs, outputs, self.states)

    def plan_layer(self, node: Node, resolution: Resolution, **modes: bool) -> Plan:
        """One layer. Its arrays are `node.reads`, its outputs, then any probes.

        Every sample brings its own state here, which the run overwrites. `modes` are Plan's.
        """
        return self._plan([(node, resolution)], node.reads, node.call.outputs, (), **modes)

    def plan_sequence(self, node: Node, resolution: Resolution, **modes: bool) -> Plan:
        """One layer that carries its state from sample to sample.

        Its arrays are its other reads, its outputs, its state after each sample, then its state.
        """
        inputs = [tensor for tensor in node.reads if not tensor.is_state]
        outputs = (*node.call.outputs, *node.states)
        return self._plan([(node, resolution)], inputs, outputs, node.states, **modes)

    def _plan(
        self,
        steps: Sequence[tuple[Node, Resolution]],
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        states: Sequence[Tensor] = (),
        **modes: bool,
    ) -> Plan:
        plan = Plan(**modes)
        plan.operands |= {tensor: plan.array(tensor.shape, tensor.dtype) for tensor in inputs}
        results = [(tensor, plan.array(tensor.shape, tensor.dtype)) for tensor in outputs]
        plan.operands |= {t: plan.array(t.shape, t.dtype, per_sample=False) for t in states}
        homes = dict(results)
        last_use = {
            _storage(t): node for node, _ in steps for t in (*node.call.outputs, *node.reads)
        }
        kept = {_storage(tensor) for tensor in outputs}
        borrowed: dict[Tensor, Buffer] = {}
        for node, resolution in steps:
            for tensor in node.call.outputs:
                if tensor not in homes:
                    borrowed[tensor] = plan.scratch(tensor.shape, tensor.dtype)
                plan.operands[tensor] = homes.get(tensor) or borrowed[tensor]
            with naming(node.label):
                plan.add(node.call, node.computation, resolution, node.label)
            for tensor in map(_storage, (*node.reads, *node.call.outputs)):
                if tensor in borrowed and last_use[tensor] is node and tensor not in kept:
                    plan.release(borrowed.pop(tensor))
        for tensor, home in results:
            source = plan[tensor if tensor in plan.operands else self.settled(tensor)]
            if source is not home:
                copy(plan, source, home)
        return plan


def _storage(tensor: Tensor) -> Tensor:
    return tensor.view_of[0] if tensor.view_of else tensor


def tensors_in(items: tuple[Any, ...]) -> Iterator[Tensor]:
    for item in items:
        if isinstance(item, tuple):
            yield from tensors_in(item)
        elif isinstance(item, Tensor):
            yield item


def _describe(tensors: Sequence[Tensor]) -> str:
    return " and ".join(f"{tensor.dtype}{list(tensor.shape)}" for tensor in tensors) or "nothing"
