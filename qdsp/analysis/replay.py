"""Runs a network one layer at a time over a chunk of samples, so that any layer can be replayed.

Every array here has the sample as its first axis.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from qdsp.model.model import fresh_state
from qdsp.model.network import Network, Node
from qdsp.native.program import Program
from qdsp.registry import Resolution
from qdsp.tensor import Array, Tensor

_CHUNK_BYTES = 2 << 20
_CHUNK_SAMPLES = 512


class Run(NamedTuple):
    """One layer on some samples."""

    # In the order of `node.reads`. State is as each sample found it.
    reads: list[Array]
    outputs: list[Array]
    # As each sample left it.
    states: list[Array]
    probes: list[Array]
    counters: list[int] | None
    # Of a measuring program with an accumulator.
    headroom: int | None


class LayerProgram:
    """One layer under one set of rules."""

    def __init__(self, network: Network, node: Node, resolution: Resolution, **modes: bool) -> None:
        plan = network.plan_layer(node, resolution, **modes)
        self.node, self.resolution, self.notes = node, resolution, plan.notes
        self.executable, self.fingerprint = plan.executable(), plan.fingerprint()
        probes = (getattr(note, "probe", None) for note in plan.notes)
        self.probes = sorted(filter(None, probes), key=lambda probe: probe.slot)
        self._network, self._modes, self._magnitudes = network, modes, plan.magnitudes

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

    def run_in_order(self, values: "Activations", state: Mapping[Tensor, Array]) -> Run:
        """Each sample finds the state that the one before it left. `state` is advanced."""
        node, count = self.node, values.count
        reads = {tensor: values[tensor] for tensor in node.reads if not tensor.is_state}
        outputs = [np.empty((count, *t.shape), t.dtype) for t in node.call.outputs]
        # The state before the first sample, and after each.
        history = {t: np.repeat(state[t][None], count + 1, axis=0) for t in node.states}
        after, carried = [array[1:] for array in history.values()], [state[t] for t in history]
        counters = self._sequence.run([*reads.values(), *outputs, *after, *carried], count)
        reads |= {tensor: array[:-1] for tensor, array in history.items()}
        found = [reads[tensor] for tensor in node.reads]
        return Run(found, outputs, after, [], counters, self._headroom(counters))

    @functools.cached_property
    def _sequence(self) -> Program:
        """Its counters lie as those of `executable` do."""
        return self._network.plan_sequence(self.node, self.resolution, **self._modes).finish()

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
    """A program for each layer, and the state that they carry from one chunk to the next."""

    def __init__(self, network: Network, programs: Sequence[LayerProgram]) -> None:
        self.programs = programs
        self._state = dict(zip(network.states, fresh_state(network), strict=True))

    def run(self, values: Activations, layers: slice = slice(None)) -> list[Run]:
        """Run those layers, and put their outputs in `values`."""
        runs = []
        for program in self.programs[layers]:
            node = program.node
            if node.states:
                runs.append(program.run_in_order(values, self._state))
            else:
                runs.append(program.run([values[tensor] for tensor in node.reads], values.count))
            values.update(zip(node.call.outputs, runs[-1].outputs, strict=True))
            values.update(zip(node.states, runs[-1].states, strict=True))
        return runs


def chunk_size(network: Network) -> int:
    """It depends on the network alone, so that sums come out the same on any workers."""
    states = [tensor for node in network.nodes for tensor in node.states]
    if len(states) > len(network.states):
        # Layers that share a state must take turns sample by sample.
        return 1
    outputs = (tensor for node in network.nodes for tensor in node.call.outputs)
    sample_bytes = sum(tensor.nbytes for tensor in (*network.graph.inputs, *outputs, *states))
    return max(1, min(_CHUNK_BYTES // max(sample_bytes, 1), _CHUNK_SAMPLES))


def bits_of(array: Array) -> Array:
    return array.view(f"i{array.itemsize}")
