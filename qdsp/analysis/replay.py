"""Runs a network one layer at a time over a chunk of samples, so that any layer can be replayed.

Every array here has the sample as its first axis.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from qdsp.model.model import fresh_state
from qdsp.model.network import Network, Node
from qdsp.ops.plan import add_tallies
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
    tallies: list[int] | None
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
        self._magnitudes = plan.magnitudes

    def run(self, reads: Sequence[Array], count: int) -> Run:
        """Each sample brings its own state, which is left as it is."""
        given = zip(self.node.reads, reads, strict=True)
        arrays = {t: array.copy() if t.is_state else array for t, array in given}
        outputs = [np.empty((count, *t.shape), t.dtype) for t in self.node.call.outputs]
        probes = [np.empty((count, *p.shape), p.dtype) for p in self.probes]
        tallies = self.executable.program.run([*arrays.values(), *outputs, *probes], count)
        self.executable.events(tallies)
        states = [array for tensor, array in arrays.items() if tensor.is_state]
        spare = (
            bits - (tallies[tally.offset // 8] if tallies else 0).bit_length()
            for tally, bits in self._magnitudes
        )
        return Run(list(reads), outputs, states, probes, tallies, min(spare, default=None))


class Values(dict[Tensor, Array]):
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


class Lane:
    """A program for each layer, and the state that they carry from one chunk to the next."""

    def __init__(self, network: Network, programs: Sequence[LayerProgram]) -> None:
        self.programs = programs
        fresh = zip(network.states, fresh_state(network), strict=True)
        self._state = {tensor: array[None] for tensor, array in fresh}

    def run(self, values: Values, layers: slice = slice(None)) -> list[Run]:
        """Run those layers, and put their outputs in `values`."""
        runs = []
        for program in self.programs[layers]:
            node = program.node
            reads = {tensor: values[tensor] for tensor in node.reads if not tensor.is_state}
            if len(reads) == len(node.reads):
                runs.append(program.run(list(reads.values()), values.count))
            else:
                runs.append(_join([self._step(program, reads, k) for k in range(values.count)]))
            values.update(zip(node.call.outputs, runs[-1].outputs, strict=True))
            values.update(zip(_states_of(node), runs[-1].states, strict=True))
        return runs

    def _step(self, program: LayerProgram, reads: Mapping[Tensor, Array], sample: int) -> Run:
        known = self._state | {
            tensor: array[sample : sample + 1] for tensor, array in reads.items()
        }
        run = program.run([known[tensor] for tensor in program.node.reads], 1)
        self._state.update(zip(_states_of(program.node), run.states, strict=True))
        return run


def _states_of(node: Node) -> list[Tensor]:
    return [tensor for tensor in node.reads if tensor.is_state]


def _join(runs: Sequence[Run]) -> Run:
    def joined(parts: Iterable[list[Array]]) -> list[Array]:
        return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    return Run(
        joined(run.reads for run in runs),
        joined(run.outputs for run in runs),
        joined(run.states for run in runs),
        [],
        functools.reduce(add_tallies, (run.tallies for run in runs)),
        least(*(run.headroom for run in runs)),
    )


def least(*values: int | None) -> int | None:
    return min((value for value in values if value is not None), default=None)


def chunk_size(network: Network) -> int:
    """It depends on the network alone, so that sums come out the same on any workers."""
    states = [tensor for node in network.nodes for tensor in _states_of(node)]
    if len(states) > len(network.states):
        # Layers that share a state must take turns sample by sample.
        return 1
    outputs = (tensor for node in network.nodes for tensor in node.call.outputs)
    sample_bytes = sum(tensor.nbytes for tensor in (*network.graph.inputs, *outputs, *states))
    return max(1, min(_CHUNK_BYTES // max(sample_bytes, 1), _CHUNK_SAMPLES))
