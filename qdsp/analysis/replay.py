"""Runs a network one layer at a time over a chunk of samples, so that any layer can be replayed.

Every array here has the sample as its first axis.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from qdsp.model.network import Network
from qdsp.planner.events import Executable
from qdsp.planner.layers import Node, Resolved
from qdsp.planner.layout import copy
from qdsp.planner.plan import Computation
from qdsp.registry import Call, Resolution, Rules
from qdsp.tensor import Array, Tensor

_CHUNK_BYTES = 2 << 20
_CHUNK_SAMPLES = 512


class Run(NamedTuple):
    """What one layer read and wrote, for some samples."""

    # In the order of `node.reads`. State is as each sample found it.
    reads: list[Array]
    outputs: list[Array]
    # The state as each sample left it.
    states: list[Array]
    probes: list[Array]
    counters: list[int] | None
    # The accumulator's spare bits, if the program measures them and the layer has one.
    headroom: int | None


class LayerProgram:
    """One layer under one set of rules."""

    def __init__(self, network: Network, node: Node, resolution: Resolution, **modes: bool) -> None:
        plan = network.plan_layer(node, resolution, **modes)
        self.node, self.resolution, self.notes = node, resolution, plan.notes
        self.executable, self.fingerprint = plan.executable(), plan.fingerprint()
        probes = (getattr(note, "probe", None) for note in plan.notes)
        self.probes = sorted(filter(None, probes), key=lambda probe: probe.slot)
        self._magnitudes = plan.magnitudes

    def run(self, reads: Sequence[Array], count: int) -> Run:
        """Each sample brings its own state, which is left as it is."""
        given = zip(self.node.reads, reads, strict=True)
        arrays = {t: array.copy() if t.is_state else array for t, array in given}
        outputs = [np.empty((count, *t.shape), t.dtype) for t in self.node.call.outputs]
        probes = [np.empty((count, *p.shape), p.dtype) for p in self.probes]
        counters = self.executable.program.run([*arrays.values(), *outputs, *probes], count)
        self.executable.occurred(counters)
        states = [arrays[tensor] for tensor in self.node.states]
        return Run(list(reads), outputs, states, probes, counters, self._headroom(counters))

    def _headroom(self, counters: list[int] | None) -> int | None:
        used = ((counters[t.offset // 8] if counters else 0, bits) for t, bits in self._magnitudes)
        return min((bits - largest.bit_length() for largest, bits in used), default=None)


class Activations(dict[Tensor, Array]):
    """The tensors of a chunk. Constants and views are made when they are asked for."""

    def __init__(self, count: int, known: Iterable[tuple[Tensor, Array]]) -> None:
        super().__init__(known)
        self.count = count

    def __missing__(self, tensor: Tensor) -> Array:
        shape = (self.count, *tensor.shape)
        if tensor.view_of is None:
            assert tensor.value is not None, f"{tensor} has not been computed"
            return np.broadcast_to(tensor.value, shape).copy()
        base, offset = tensor.view_of
        data = self[base].reshape(self.count, base.size).view(np.uint8)
        part = np.require(data[:, offset : offset + tensor.nbytes], requirements="C")
        return np.require(part.view(tensor.dtype).reshape(shape), requirements="A")


class LayerRunner:
    """A program for each layer, and the state that they carry from one chunk to the next.

    Layers that share state must take turns sample by sample. So a network with state first runs
    whole, recording the state that each layer finds; after that, any layer can be replayed alone.
    """

    def __init__(self, network: Network, programs: Sequence[LayerProgram]) -> None:
        self.programs = programs
        self._network, self._state = network, network.state.fresh()

    def run(self, values: Activations, layers: slice = slice(None)) -> list[Run]:
        """Run those layers, and put their outputs in `values`. With state, give all layers."""
        has_state, runs = bool(self._network.state.tensors), []
        if has_state:
            self.run_whole(values)
        for program in self.programs[layers]:
            node = program.node
            found = self._snapshots.get(node, {})
            runs.append(program.run([values[found.get(t, t)] for t in node.reads], values.count))
            if not has_state:
                values.update(zip(node.call.outputs, runs[-1].outputs, strict=True))
        return runs

    def run_whole(self, values: Activations) -> None:
        """Put every layer's outputs in `values` with one native run, which replays nothing."""
        tensors, executable = self._whole
        inputs = [values[tensor] for tensor in self._network.graph.inputs]
        results = [np.empty((values.count, *t.shape), t.dtype) for t in tensors]
        executable.occurred(executable.program.run([*inputs, *results, *self._state], values.count))
        values.update(zip(tensors, results, strict=True))

    @functools.cached_property
    def _snapshots(self) -> dict[Node, dict[Tensor, Tensor]]:
        """For each layer and each of its states, a tensor that holds what the layer found."""
        nodes = (program.node for program in self.programs)
        return {node: {t: Tensor(t.shape, t.dtype) for t in node.states} for node in nodes}

    @functools.cached_property
    def _whole(self) -> tuple[list[Tensor], Executable]:
        layers: list[Resolved] = []
        for program in self.programs:
            layers += (_copying(*pair) for pair in self._snapshots[program.node].items())
            layers.append((program.node, program.resolution))
        tensors = [tensor for node, _ in layers for tensor in node.call.outputs]
        tensors += (tensor for tensor in self._network.graph.outputs if tensor.is_state)
        return tensors, self._network.plan_resolved(layers, tensors).executable()


def _copying(state: Tensor, snapshot: Tensor) -> Resolved:
    computation = Computation(snapshot, lambda plan, out: copy(plan, plan[state], out))
    node = Node(Call("snapshot", "tflite", {}, (snapshot,)), computation, (state,), "a snapshot")
    return node, Resolution("a copy", "definition", Rules())


def chunk_size(network: Network) -> int:
    """Samples per chunk. It ignores the workers, so float statistics do not depend on them."""
    held = (tensor for node in network.nodes for tensor in (*node.call.outputs, *node.states))
    sample_bytes = sum(tensor.nbytes for tensor in (*network.graph.inputs, *held))
    return max(1, min(_CHUNK_BYTES // max(sample_bytes, 1), _CHUNK_SAMPLES))


def bits_of(array: Array) -> Array:
    return array.view(f"i{array.itemsize}")
