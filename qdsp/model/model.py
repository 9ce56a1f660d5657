"""The model that users hold."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qdsp.errors import QdspIndexError, QdspTypeError
from qdsp.model.graph import Graph
from qdsp.model.inputs import Batch, check_count, one_sample
from qdsp.model.network import Network
from qdsp.model.workers import Workers
from qdsp.planner.events import Executable, add_counters
from qdsp.registry import Backend, BackendLike, Options, Resolution
from qdsp.registry.backend import current_backend
from qdsp.tensor import Array, Tensor

# A chunk of samples is at most this large, so that memory stays flat and Ctrl-C is heard.
_CHUNK_BYTES = 1 << 20
_CHUNK_SAMPLES = 256


class Trace(Sequence[Any]):
    """trace[k] is the output of layer k: one array, or a tuple if the layer has several."""

    def __init__(self, layers: Sequence[Any], tensors: Mapping[int, Array]) -> None:
        self._layers = layers
        # By the file's own index. State is as the run left it.
        self.tensors = tensors

    def __getitem__(self, index: Any) -> Any:
        try:
            return self._layers[index]
        except IndexError:
            raise QdspIndexError(f"there is no layer {index}; give 0 to {len(self) - 1}") from None

    def __len__(self) -> int:
        return len(self._layers)


class Model:
    """Made by `qdsp.load`. It is prepared once per backend, and threads may share it."""

    def __init__(self, graph: Graph, name: str, defaults: Options) -> None:
        self.name = name
        # As `load` was given it, for scripts that load the model again.
        self._path: str | None = None
        self.inputs, self.outputs, self.layers = graph.inputs, graph.outputs, graph.layers
        self._network = Network(graph, defaults)
        self._prepared: dict[Any, Executable] = {}
        self._states: dict[str, list[Array]] = {}
        self._state_lock = threading.Lock()

    def run(self, *inputs: ArrayLike, backend: BackendLike = None) -> Any:
        """Run one sample, with one argument per input. Returns one array, or a tuple of them."""
        return _unwrap(self._run_one(inputs, current_backend(backend), self.outputs))

    def run_batch(
        self,
        *inputs: Any,
        backend: BackendLike = None,
        threads: int = 1,
        executor: Executor | None = None,
    ) -> Any:
        """Run many samples, along the first axis, on `threads` or on an `executor`.

        An input may also be an iterable of chunks. A model with state takes the samples in order,
        on the calling thread.
        """
        batch = Batch(self.inputs, inputs)
        results = [np.empty((batch.count, *t.shape), t.dtype) for t in self.outputs]
        for rows, chunk in stream(self, batch, current_backend(backend), threads, executor):
            for result, part in zip(results, chunk, strict=True):
                result[rows] = part
        return _unwrap(results)

    def trace(self, *inputs: ArrayLike, backend: BackendLike = None) -> Trace:
        """Like `run`, but keeps every layer's output and every tensor."""
        tensors = self._network.graph.tensors
        outputs = [tensor for layer in self.layers for tensor in layer.outputs]
        used = {*self.inputs, *self.outputs, *(t for n in self._network.nodes for t in n.reads)}
        wanted = tuple(dict.fromkeys([*outputs, *(t for t in tensors.values() if t in used)]))
        arrays = self._run_one(inputs, current_backend(backend), wanted)
        values = {t: t.value for t in tensors.values() if t.value is not None}
        values |= zip(wanted, arrays, strict=True)
        return Trace(
            [_unwrap([values[tensor] for tensor in layer.outputs]) for layer in self.layers],
            {index: values[tensor] for index, tensor in tensors.items() if tensor in values},
        )

    def reset(self) -> None:
        """Clear the state, which is kept per backend configuration, on all of them."""
        with self._state_lock:
            self._states.clear()

    def resolve(self, *, backend: BackendLike = None) -> list[Resolution]:
        """Per layer: the function that it stands for, the evidence, and any defects met."""
        return self._network.resolve(current_backend(backend))

    def _prepare(self, backend: Backend, outputs: tuple[Tensor, ...]) -> Executable:
        key = (backend.key, outputs)
        found = self._prepared.get(key)
        if found is None:
            found = self._prepared[key] = self._network.plan(backend, outputs).executable()
        return found

    def _run_one(
        self, inputs: Sequence[Any], backend: Backend, outputs: tuple[Tensor, ...]
    ) -> list[Array]:
        check_count(self.inputs, inputs)
        arrays = list(map(one_sample, range(len(inputs)), self.inputs, inputs))
        executable = self._prepare(backend, outputs)
        results = [np.empty(tensor.shape, tensor.dtype) for tensor in outputs]
        counters = self._execute(executable, backend, arrays + results, 1)
        if counters or executable.warnings:
            executable.report(counters)
        return results

    def _execute(
        self, executable: Executable, backend: Backend, arrays: list[Array], samples: int
    ) -> list[int] | None:
        network = self._network
        if not network.states:
            return executable.program.run(arrays, samples)
        with self._state_lock:
            key = backend.spelled_out(network.defaults)
            if key not in self._states:
                self._states[key] = fresh_state(network)
            return executable.program.run(arrays + self._states[key], samples)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with fresh state."""
        return (
            Model,
            (self._network.graph, self.name, self._network.defaults),
            {"_path": self._path},
        )

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{t.dtype}{list(t.shape)}" for t in side)
            for side in (self.inputs, self.outputs)
        )
        return f"<Model {self.name!r}: {len(self.layers)} layers, {inputs} -> {outputs}>"

    def _repr_html_(self) -> str:
        from qdsp.report.notebook import model_html

        return model_html(self)


def network_of(model: Model) -> Network:
    if not isinstance(model, Model):
        raise QdspTypeError(f"model is {model!r:.80}; give what qdsp.load returns")
    return model._network


def path_of(model: Model) -> str | None:
    return model._path


def fresh_state(network: Network) -> list[Array]:
    """As TFLite Micro starts it: int8 state at its zero point, any other at 0."""
    return [
        np.full(t.shape, (t.zero_point or 0) if t.dtype == np.int8 else 0, t.dtype)
        for t in network.states
    ]


def stream(
    model: Model,
    batch: Batch,
    backend: Backend,
    threads: int = 1,
    executor: Executor | None = None,
) -> Iterator[tuple[slice, list[Array]]]:
    """The outputs, chunk by chunk and in order. Warnings come once, at the end."""
    workers = Workers.checked(threads, executor, in_order=bool(model._network.states))
    executable = model._prepare(backend, model.outputs)
    sample_bytes = sum(tensor.nbytes for tensor in (*model.inputs, *model.outputs))
    share = batch.count // workers.chunks_wanted
    size = max(1, min(_CHUNK_BYTES // max(sample_bytes, 1), _CHUNK_SAMPLES, share))
    total = None
    for rows, (results, counters) in workers.map(partial(_run_chunk, model, backend), batch, size):
        executable.occurred(counters)
        total = add_counters(total, counters)
        yield rows, results
    executable.report(total)


def _run_chunk(
    model: Model, backend: Backend, rows: slice, inputs: list[Array]
) -> tuple[list[Array], list[int] | None]:
    count = rows.stop - rows.start
    results = [np.empty((count, *t.shape), t.dtype) for t in model.outputs]
    executable = model._prepare(backend, model.outputs)
    return results, model._execute(executable, backend, inputs + results, count)


def _unwrap(arrays: list[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)
