"""Holds configurations against what a device gave."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from qdsp.analysis.identify.results import LayerFit, Miss
from qdsp.model.inputs import Batch
from qdsp.model.network import Network
from qdsp.model.runner import Runner, samples_per_chunk
from qdsp.planner.layers import Node
from qdsp.registry import Backend, Resolution, Rules
from qdsp.tensor import Array, Tensor
from qdsp.tensor_files.samples import SampleArray


@dataclass(frozen=True, eq=False)
class Dump:
    """The device's values of one tensor, from the first sample on."""

    name: str
    tensor: Tensor
    values: SampleArray


@dataclass(frozen=True)
class Score:
    # The mismatches in each dump, in the order in which the model computes them.
    counts: tuple[int, ...]
    max_abs: int | float
    first_miss: Miss | None
    # Equal for two runs that gave the same values.
    digest: bytes

    @property
    def mismatches(self) -> int:
        return sum(self.counts)


class Judge:
    """Runs each distinct set of rules once, however many configurations resolve to it."""

    def __init__(self, network: Network, batch: Batch, dumps: list[Dump]) -> None:
        self.network, self._batch, self._dumps = network, batch, dumps
        self._dumped = {dump.tensor: dump.values for dump in reversed(dumps)}
        self._rules: dict[Backend, tuple[Rules, ...]] = {}
        self._scores: dict[tuple[Rules, ...], Score] = {}
        self._fits: dict[tuple[Node, Rules], LayerFit] = {}

    def rules(self, backend: Backend) -> tuple[Rules, ...]:
        if backend not in self._rules:
            self._rules[backend] = tuple(found.rules for found in self.network.resolve(backend))
        return self._rules[backend]

    def score(self, backend: Backend) -> Score:
        found = self.score_within(backend, math.inf)
        assert found is not None
        return found

    def score_within(self, backend: Backend, most: float) -> Score | None:
        """None if a new run has more than `most` mismatches, at which it stops."""
        rules = self.rules(backend)
        if rules not in self._scores and (found := self._run(backend, most)):
            self._scores[rules] = found
        return self._scores.get(rules)

    def _run(self, backend: Backend, most: float) -> Score | None:
        counts, digest = [0] * len(self._dumps), hashlib.sha256()
        largest: int | float = 0
        misses: list[Miss] = []
        tensors = [dump.tensor for dump in self._dumps]
        for rows, results in Runner(self.network, backend, tensors).stream(self._batch, warn=False):
            for number, dump in enumerate(self._dumps):
                device = dump.values[rows]
                computed = results[number][: len(device)]
                digest.update(computed.tobytes())
                wrong = _differs(device, computed)
                if wrong.any():
                    if not counts[number]:
                        misses.append(_first_miss(dump.name, rows.start, device, computed, wrong))
                    counts[number] += int(np.count_nonzero(wrong))
                    largest = max(largest, _largest_gap(device, computed))
            if sum(counts) > most:
                return None
        first = min(misses, key=lambda miss: miss.sample, default=None)
        return Score(tuple(counts), largest, first, digest.digest())

    def can_isolate(self, node: Node) -> bool:
        """Whether all that the layer reads, and its first output, are known from the device."""
        known = {*self.network.graph.inputs, *self._dumped}
        outputs = node.call.outputs
        return bool(node.reads and outputs and outputs[0] in self._dumped) and known >= {
            *node.reads
        }

    def layer_fits(self, backend: Backend) -> list[LayerFit]:
        fits = []
        for node, found in zip(self.network.nodes, self.network.resolve(backend), strict=True):
            if self.can_isolate(node):
                if (node, found.rules) not in self._fits:
                    self._fits[node, found.rules] = self._run_alone(node, found)
                fits.append(self._fits[node, found.rules])
        return fits

    def _run_alone(self, node: Node, resolution: Resolution) -> LayerFit:
        program = self.network.plan_layer(node, resolution).executable().program
        inputs, outputs = self.network.graph.inputs, node.call.outputs
        dumped = {t: self._dumped[t] for t in (*node.reads, outputs[0]) if t in self._dumped}
        count, mismatches = min(map(len, dumped.values())), 0
        step = samples_per_chunk((*inputs, *node.reads, *outputs))
        for rows in (slice(first, min(first + step, count)) for first in range(0, count, step)):
            size = rows.stop - rows.start
            known = dict(zip(inputs, self._batch.read(rows), strict=True))
            known |= {
                tensor: np.array(values[rows], order="C") for tensor, values in dumped.items()
            }
            results = [np.empty((size, *tensor.shape), tensor.dtype) for tensor in outputs]
            program.run([*(known[tensor] for tensor in node.reads), *results], size)
            mismatches += int(np.count_nonzero(_differs(known[outputs[0]], results[0])))
        return LayerFit(node.call.index, node.call.op, count * outputs[0].size, mismatches)


def _differs(device: Array, computed: Array) -> Array:
    """By value, since a printed dump keeps neither the sign of a zero nor the bits of a NaN."""
    wrong = device != computed
    if device.dtype.kind in "iub":
        return wrong
    return wrong & ~(np.isnan(device) & np.isnan(computed))


def _largest_gap(device: Array, computed: Array) -> int | float:
    with np.errstate(all="ignore"):
        gaps = np.abs(np.subtract(device, computed, dtype=np.float64))
    largest = gaps.max(initial=0, where=np.isfinite(gaps))
    return int(largest) if device.dtype.kind in "iub" else float(largest)


def _first_miss(name: str, offset: int, device: Array, computed: Array, wrong: Array) -> Miss:
    at = tuple(int(index) for index in np.unravel_index(wrong.argmax(), wrong.shape))
    return Miss(offset + at[0], name, at[1:], device[at].item(), computed[at].item())
