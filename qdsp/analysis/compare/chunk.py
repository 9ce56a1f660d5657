"""Compares two backends on one chunk of samples."""

from typing import Any

import numpy as np

from qdsp.analysis.causes import Explainer, Mismatches
from qdsp.analysis.compare.differences import DifferenceStats, measure
from qdsp.analysis.compare.observations import (
    EXAMPLES_PER_CAUSE,
    LayerObservations,
    Observations,
    OutputObservations,
    SideObservations,
)
from qdsp.analysis.compare.units import Unit, Units
from qdsp.analysis.explain.results import Place
from qdsp.analysis.replay import Activations, LayerProgram, LayerRunner, Run, bits_of
from qdsp.model.network import Network
from qdsp.registry import Backend, get_backend
from qdsp.tensor import Array


class ChunkComparer:
    """Threads may share it, unless the network has state: then chunks must come in order."""

    def __init__(self, network: Network, backends: tuple[Backend, Backend]) -> None:
        self._network, self._backends = network, backends
        first, second, exact = (self._programs(b) for b in (*backends, get_backend("exact")))
        self._plain = list(zip(first, second, exact, strict=True))
        self._explainers = [Explainer(network, *programs[:2]) for programs in self._plain]
        self.runners = [LayerRunner(network, self._programs(b, measuring=True)) for b in backends]
        self.units = Units(first)
        # A side that computes what `exact` does can stand in for it.
        twins = (side for side in (0, 1) if all(_same(p[side], p[2]) for p in self._plain))
        self._exact_side, self._exact = next(twins, None), LayerRunner(network, exact)
        self._switched = {
            k: LayerRunner(network, [*first[:k], second[k], *first[k + 1 :]])
            for k in range(len(first))
            if not _same(first[k], second[k])
        }

    def _programs(self, backend: Backend, **modes: bool) -> list[LayerProgram]:
        steps = zip(self._network.nodes, self._network.resolve(backend), strict=True)
        return [LayerProgram(self._network, node, own, **modes) for node, own in steps]

    def __reduce__(self) -> tuple[Any, ...]:
        return ChunkComparer, (self._network, self._backends)

    def __call__(self, rows: slice, inputs: list[Array]) -> tuple[Observations, list[Array]]:
        """The observations, and the top-1 of each sample on each side if the output has one."""
        given = list(zip(self._network.graph.inputs, inputs, strict=True))
        first, second, exact = (Activations(rows.stop - rows.start, given) for _ in range(3))
        runs = zip(self.runners[0].run(first), self.runners[1].run(second), strict=True)
        if self._exact_side is None:
            self._exact.run(exact)
        else:
            exact = (first, second)[self._exact_side]
        layers = []
        for number, pair in enumerate(runs):
            layer, local = self._layer(number, pair, exact, rows)
            if number in self._switched and (layer.local.mismatches or self._network.state.tensors):
                layer.switched = self._final(first, self._switch(number, first, local))
            layers.append(layer)
        from_exact = [self._measure_outputs(exact, values) for values in (first, second)]
        tops = [self._top1(values) for values in (first, second) if self.classes]
        return Observations(layers, self._final(first, second), from_exact), tops

    def _layer(
        self, number: int, runs: tuple[Run, Run], exact: Activations, rows: slice
    ) -> tuple[LayerObservations, Run]:
        """One layer's observations, and the second backend's run on the first one's inputs."""
        programs, own = self._plain[number], runs[0]
        done = {programs[0].fingerprint: own}
        for program in programs:
            if program.fingerprint not in done:
                done[program.fingerprint] = program.run(own.reads, exact.count)
        _, other, arbiter = (done[program.fingerprint] for program in programs)
        tensors = programs[0].node.call.outputs
        units, exact_outputs = [self.units[t] for t in tensors], [exact[t] for t in tensors]
        sides = [
            SideObservations(
                measure(arbiter.outputs, local.outputs, units),
                measure(exact_outputs, whole.outputs, units),
                sum(map(_count_clamped, whole.outputs, units)),
                whole.headroom,
                whole.counters,
            )
            for local, whole in zip((own, other), runs, strict=True)
        ]
        layer = LayerObservations(
            measure(own.outputs, other.outputs, units),
            measure(own.outputs, runs[1].outputs, units),
            sum(map(_count_different, own.states, other.states)),
            sides,
        )
        if layer.local.mismatches:
            self._add_causes(layer, self._explainers[number], own, other, rows.start)
        return layer, other

    @staticmethod
    def _add_causes(
        layer: LayerObservations, explainer: Explainer, own: Run, other: Run, start: int
    ) -> None:
        for output, pair in enumerate(zip(own.outputs, other.outputs, strict=True)):
            found = Mismatches(own.reads, output, *pair)
            for cause, chosen in explainer.explain(found).items():
                layer.causes[cause] += chosen.size
                places = [
                    Place(start + int(found.samples[k]), output, int(found.positions[k]))
                    for k in chosen[:EXAMPLES_PER_CAUSE]
                ]
                layer.add_places(cause, places)

    def _switch(self, number: int, first: Activations, local: Run) -> Activations:
        """Run the model with only that layer on the second backend."""
        values, runner = Activations(first.count, first.items()), self._switched[number]
        if self._network.state.tensors:
            runner.run_whole(values)
        else:
            values.update(zip(self._network.nodes[number].call.outputs, local.outputs, strict=True))
            runner.run(values, slice(number + 1, None))
        return values

    @property
    def classes(self) -> int:
        """The length of the first output, if that is one vector of scores. Otherwise 0."""
        outputs = self._network.graph.outputs
        size = outputs[0].size if outputs else 0
        return size if size > 1 and size in outputs[0].shape else 0

    def _top1(self, values: Activations) -> Array:
        return values[self._network.graph.outputs[0]].reshape(values.count, -1).argmax(axis=1)

    def _final(self, first: Activations, second: Activations) -> OutputObservations:
        changes = _count_different(self._top1(first), self._top1(second)) if self.classes else 0
        return OutputObservations(self._measure_outputs(first, second), changes)

    def _measure_outputs(self, first: Activations, second: Activations) -> DifferenceStats:
        outputs = self._network.graph.outputs
        units = [self.units[tensor] for tensor in outputs]
        return measure([first[t] for t in outputs], [second[t] for t in outputs], units)


def _same(first: LayerProgram, second: LayerProgram) -> bool:
    return first.fingerprint == second.fingerprint


def _count_different(first: Array, second: Array) -> int:
    return int(np.count_nonzero(bits_of(first) != bits_of(second)))


def _count_clamped(values: Array, unit: Unit) -> int:
    return sum(int(np.count_nonzero(values == limit)) for limit in set(unit.limits or ()))
