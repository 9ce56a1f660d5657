"""Runs a model from fresh state, a chunk at a time, and leaves the model's own state alone."""

from collections.abc import Iterator, Sequence

import numpy as np

from qdsp.model.inputs import Batch
from qdsp.model.model import fresh_state
from qdsp.model.network import Network
from qdsp.planner.events import add_counters
from qdsp.registry import Backend
from qdsp.tensor import Array, Tensor

_CHUNK_BYTES = 1 << 22
_CHUNK_SAMPLES = 256


def growing_chunks(count: int, tensors: Sequence[Tensor]) -> Iterator[slice]:
    """Small at first, so that a caller who stops early has paid little."""
    sample_bytes = max(1, sum(tensor.nbytes for tensor in tensors))
    most = max(1, min(_CHUNK_SAMPLES, _CHUNK_BYTES // sample_bytes))
    first = 0
    while first < count:
        last = min(first + min(max(first, 2), most), count)
        yield slice(first, last)
        first = last


def fresh_run(
    network: Network,
    backend: Backend,
    tensors: Sequence[Tensor],
    batch: Batch,
    count: int,
    *,
    warn: bool = False,
) -> Iterator[tuple[slice, dict[Tensor, Array]]]:
    """The values of any `tensors` for the first `count` samples. Warnings come at the end."""
    wanted = tuple(dict.fromkeys(tensors))
    executable = network.plan(backend, wanted).executable()
    state, total = fresh_state(network), None
    for rows in growing_chunks(count, (*network.graph.inputs, *wanted)):
        size = rows.stop - rows.start
        results = {tensor: np.empty((size, *tensor.shape), tensor.dtype) for tensor in wanted}
        counters = executable.program.run([*batch.read(rows), *results.values(), *state], size)
        executable.occurred(counters)
        total = add_counters(total, counters)
        yield rows, results
    if warn:
        executable.report(total)
