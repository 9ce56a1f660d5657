"""`embedding_4bit` on a language model's table, against ExecuTorch's kernel and NumPy."""

from functools import cache, partial
from typing import Any

import numpy as np

import qdsp
from benchmarks.work import BACKENDS, Trial, Work
from benchmarks.work.checks import same_bits
from benchmarks.work.peers import executorch, peer, torch_on_one_thread
from qdsp.tensor import Array

_ROWS, _WIDTH, _GROUP, _INDICES = 32_000, 4096, 32, 512


@cache
def _problem() -> tuple[Array, Array, Array, Array]:
    """The table, its scales, its zero points, and the indices."""
    rng, groups = np.random.default_rng(0), (_ROWS, _WIDTH // _GROUP)
    return (
        rng.integers(256, size=(_ROWS, _WIDTH // 2), dtype=np.uint8),
        rng.uniform(0.001, 0.02, groups).astype(np.float32),
        rng.integers(-2, 3, groups).astype(np.float32),
        rng.integers(_ROWS, size=_INDICES),
    )


def _expected() -> Array:
    table, scales, zero_points, indices = _problem()
    values = np.stack(np.divmod(table[indices].astype(int), 16), -1).reshape(_INDICES, _WIDTH) - 8
    scale, zero_point = (part[indices].repeat(_GROUP, 1) for part in (scales, zero_points))
    return (values.astype(np.float32) - zero_point) * scale


def _qdsp(backend: str) -> Trial:
    table, scales, zero_points, indices = _problem()
    expected = _expected()
    call = partial(qdsp.embedding_4bit, table, scales, zero_points, -8, 7, indices)
    return Trial(partial(call, backend=backend, out=np.empty_like(expected)), same_bits(expected))


def _numpy() -> Trial:
    table, scales, zero_points, indices = _problem()
    out = np.empty((_INDICES, _WIDTH), np.float32)
    groups = out.reshape(_INDICES, -1, _GROUP)

    def call() -> Array:
        rows = table[indices]
        out[:, 0::2], out[:, 1::2] = rows >> 4, rows & 15
        np.subtract(groups, zero_points[indices, :, None] + 8, out=groups)
        np.multiply(groups, scales[indices, :, None], out=groups)
        return out

    return Trial(call, same_bits(_expected()))


def _executorch() -> Trial:
    """A program of that one operator. Its inputs are not planned, so the table is not copied."""
    torch, exir = torch_on_one_thread(), peer("executorch.exir")
    planning = peer("executorch.exir.passes").MemoryPlanningPass(alloc_graph_input=False)

    def forward(_self: Any, table: Any, scales: Any, zero_points: Any, indices: Any) -> Any:
        kernel = torch.ops.quantized_decomposed.embedding_4bit
        return kernel(table, scales, zero_points, -8, 7, indices)

    module = type("Embedding", (torch.nn.Module,), {"forward": forward})()
    exported = torch.export.export(module, tuple(map(torch.from_numpy, _problem())))
    edge = exir.to_edge(exported, compile_config=exir.EdgeCompileConfig(_check_ir_validity=False))
    program = edge.to_executorch(exir.ExecutorchBackendConfig(memory_planning_pass=planning))
    return Trial(executorch(program.buffer, *_problem()), same_bits(_expected()))


EMBEDDING = Work(
    "embedding_4bit",
    {
        **{backend: partial(_qdsp, backend) for backend in BACKENDS},
        "executorch": _executorch,
        "numpy": _numpy,
    },
)
