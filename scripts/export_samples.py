"""Export the small programs in tests/data/exported, and record what ExecuTorch makes of them.

Each <name>.npz holds `input_<k>` and `output_<k>`, with the sample as first axis. The outputs come
from the runtime in the executorch wheel. That runtime lacks Cadence's kernels, so a program from
Cadence's exporter is recorded from the same module, exported plainly. Programs named refused_*
need what qdsp does not have, and have no recording.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import executorch.kernels.quantized  # noqa: F401 (registers the quantized_decomposed kernels)
import numpy as np
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from executorch.runtime import Runtime
from exporting import export_cadence, export_plain
from torch import Tensor, nn
from torch.nn import functional

FOLDER = Path(__file__).resolve().parent.parent / "tests" / "data" / "exported"
SAMPLES = 3
Inputs = tuple[Tensor, ...]
decomposed = torch.ops.quantized_decomposed


class Function(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


def movement(x: Tensor, y: Tensor) -> Inputs:
    return (
        x.reshape(6, 4),
        x.permute(2, 0, 1),
        x.transpose(0, -1),
        x[:, 1:, ::2],
        x[..., -3:-1],
        x[1],
        x[:, -1],
        *x.split([1, 3], dim=2),
        *x.chunk(2, dim=1),
        *x.unbind(0),
        torch.cat([x, y], dim=1),
        torch.stack([x, x], dim=-1),
        y.squeeze(1).unsqueeze(0),
        y.expand(3, -1, 2, -1),
        y.repeat(1, 2, 2),
        x.flip(0, 2),
        x.clone(),
        functional.pad(x, (1, 2, 0, 1), value=0.5),
        torch.full((2, 3), 1.25),
        torch.full_like(y, -2),
        torch.arange(1, 9, 3),
        (x * 20).to(torch.int8),
        (x * 1000).to(torch.int32).to(torch.float32),
    )


def arithmetic(x: Tensor, y: Tensor) -> Inputs:
    return (
        x + y,
        x - y,
        x * y,
        x / y,
        x + 0.1,
        1 - x,
        x * 0.3,
        x / 7,
        torch.add(x, y, alpha=2),
        torch.sub(x, y, alpha=0.5),
        -x,
        x.abs().sqrt(),
        x.relu(),
        functional.relu6(x * 5),
        functional.leaky_relu(x, 0.1),
        x.clamp(-0.5, 0.25),
        x.clamp(min=0),
        torch.maximum(x, y),
        torch.minimum(x, y),
        torch.where(x > y, x, y),
        x.masked_fill(y <= 0, -1.5),
        functional.hardswish(x),
        x.mean(dim=(0, 2), keepdim=True),
        x.mean(),
        x.amax(dim=1),
        x.argmax(dim=-1),
    )


def curves(x: Tensor) -> Inputs:
    positive = x.abs() + 0.5
    return (
        x.sigmoid(),
        x.tanh(),
        x.exp(),
        x**2,
        positive.log(),
        positive.rsqrt(),
        functional.gelu(x),
        functional.gelu(x, approximate="tanh"),
        functional.silu(x),
        x.softmax(dim=-1),
        x.softmax(dim=1),
        x.log_softmax(dim=-1),
        x.sum(dim=1),
    )


def pooling(x: Tensor) -> Inputs:
    return (
        *functional.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
        functional.max_pool2d(x, (2, 3), 1, dilation=(2, 1)),
        functional.avg_pool2d(x, 2),
        functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        functional.avg_pool2d(x, (3, 2), 2, 1, count_include_pad=False),
        functional.avg_pool2d(x, 2, 1, divisor_override=3),
    )


def indexing(x: Tensor) -> Inputs:
    return (
        functional.pad(x, (2, 1, 1, 3), mode="reflect"),
        functional.pad(x[0], (1, 2), mode="replicate"),
        functional.interpolate(x, scale_factor=(2, 1.7)),
        functional.interpolate(x, size=(7, 3)),
        x.index_select(1, torch.tensor([1, 1, 0])),
        x[:, :, torch.tensor([[-1, 0], [2, -4]])],
        (x * 20).to(torch.int8).abs(),
        torch.logical_and(x > 0, x[0, 0].relu()),
        torch.logical_or(x > 1, x[0] > 0),
    )


def in_place_slices(x: Tensor, y: Tensor) -> Inputs:
    """Cadence's planner makes these slices and this concatenation by placement alone."""
    joined = torch.cat([x * y, x + y])
    return joined[1:3] * joined[0], joined - 1


def integer_edges(x: Tensor) -> Tensor:
    real = decomposed.dequantize_per_tensor(x, 0.05, 3, -128, 127, torch.int8)
    return decomposed.quantize_per_tensor(real.relu(), 0.1, 5, 0, 60, torch.uint8)


def views_at_edges(x: Tensor) -> Inputs:
    return ((x.view(4, 6) * 2).view(2, 12),)


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(20, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
        self.head = nn.Linear(8, 3, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.layer(self.embedding(tokens)).mean(dim=1))


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(4, 4, batch_first=True)
        self.lstm = nn.LSTM(4, 4, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.lstm(self.gru(x)[0])[0][:, -1]


class Assorted(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            [
                *(nn.GroupNorm(2, 4), nn.RMSNorm(6), nn.PReLU(), nn.SELU(), nn.Softplus()),
                *(nn.AdaptiveAvgPool2d(2), nn.Conv2d(4, 2, 2, dilation=2)),
                nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 2, 3, stride=2, padding=1)),
            ]
        )
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -0.5, 0.5)

    def forward(self, x: Tensor) -> Inputs:
        return *(layer(x) for layer in self.layers), *x.max(dim=1), x.max(), x.var(dim=(0, -1))


class Transposed(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.image = nn.ConvTranspose2d(2, 3, (3, 2), (2, 3), (1, 2), (1, 0), dilation=(1, 2))
        self.sequence = nn.ConvTranspose1d(2, 3, 4, 2, 1)

    def forward(self, x: Tensor) -> Inputs:
        return self.image(x), self.sequence(x.flatten(2))


class Gated(nn.Module):
    """Quantized layers, with the float ones between them that the quantizer leaves alone."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(4, 8, 3)
        self.norm = nn.LayerNorm(8)
        self.gates = nn.Linear(8, 16)
        self.head = nn.Linear(16, 3)

    def forward(self, x: Tensor) -> Tensor:
        x = self.convolution(functional.pad(x, (2, 0))).relu().transpose(1, 2)
        value, gate = self.gates(self.norm(x)).chunk(2, dim=-1)
        x = x + value.tanh() * gate.sigmoid()
        return self.head(torch.cat([x[:, -1], x.mean(dim=1)], dim=-1))


def float_cnn() -> nn.Module:
    norm = nn.BatchNorm2d(4)
    for statistic in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(statistic, 0.5, 1.5)
    return nn.Sequential(
        *(nn.Conv2d(2, 4, 3, padding=1), norm, nn.ReLU6(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 4, 2, groups=2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3)),
    )


def floats(*shapes: tuple[int, ...]) -> list[Inputs]:
    return [tuple(torch.randn(shape) for shape in shapes) for _ in range(SAMPLES)]


def integers(low: int, high: int, shape: tuple[int, ...], dtype: torch.dtype) -> list[Inputs]:
    return [(torch.randint(low, high, shape, dtype=dtype),) for _ in range(SAMPLES)]


def save(name: str, program: bytes, samples: list[Inputs], outputs: list[Any]) -> None:
    (FOLDER / f"{name}.pte").write_bytes(program)
    arrays: dict[str, Any] = {
        f"{kind}_{k}": np.stack(column)
        for kind, rows in (("input", samples), ("output", outputs))
        for k, column in enumerate(zip(*rows, strict=True))
    }
    np.savez_compressed(FOLDER / f"{name}.npz", **arrays)


def record(name: str, module: nn.Module, samples: list[Inputs], **config: Any) -> None:
    program = export_plain(module, samples[0], **config)
    method = Runtime.get().load_program(program).load_method("forward")
    outputs = [[output.clone() for output in method.execute(sample)] for sample in samples]
    if name.startswith("cadence_"):
        program = export_cadence(module, samples, quantize=False)
    save(name, program, samples, outputs)


def record_quantized(name: str, module: nn.Module, samples: list[Inputs]) -> None:
    """No runtime here runs these, so the outputs are the float module's."""
    with torch.no_grad():
        outputs = [[module.eval()(*sample)] for sample in samples]
    save(name, export_cadence(module, samples), samples, outputs)


def export_refused() -> None:
    x = torch.randn(4, 2)
    linear = torch.export.export(nn.Linear(2, 2), (x,))
    dynamic = torch.export.export(
        nn.ReLU(), (x,), dynamic_shapes=[{0: torch.export.Dim("n", max=8)}]
    )
    delegated = to_edge_transform_and_lower(linear, partitioner=[XnnpackPartitioner()])
    programs = {
        "delegate": delegated.to_executorch().buffer,
        "dynamic": to_edge(dynamic).to_executorch().buffer,
    }
    for name, program in programs.items():
        (FOLDER / f"refused_{name}.pte").write_bytes(program)


def main(names: list[str]) -> None:
    pair = partial(floats, (2, 3, 4), (2, 1, 4))
    unplanned = MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    jobs: dict[str, Callable[[str], None]] = {
        "movement": lambda name: record(name, Function(movement), pair()),
        "arithmetic": lambda name: record(name, Function(arithmetic), pair()),
        "curves": lambda name: record(name, Function(curves), floats((2, 3, 5))),
        "pooling": lambda name: record(name, Function(pooling), floats((1, 2, 6, 7))),
        "indexing": lambda name: record(name, Function(indexing), floats((2, 2, 4, 5))),
        "cadence_transposed": lambda name: record(name, Transposed(), floats((2, 2, 3, 4))),
        "encoder": lambda name: record(name, Encoder(), integers(0, 20, (1, 5), torch.int64)),
        "assorted": lambda name: record(name, Assorted(), floats((2, 4, 4, 6))),
        "cadence_assorted": lambda name: record(name, Assorted(), floats((2, 4, 4, 6))),
        "recurrent": lambda name: record(name, Recurrent(), floats((1, 2, 4))),
        "float_cnn": lambda name: record(name, float_cnn(), floats((1, 2, 6, 6))),
        "integer_edges": lambda name: record(
            name, Function(integer_edges), integers(-128, 128, (4, 64), torch.int8)
        ),
        "unplanned": lambda name: record(
            name, Function(views_at_edges), floats((2, 3, 4)), memory_planning_pass=unplanned
        ),
        "cadence_movement": lambda name: record(name, Function(movement), pair()),
        "cadence_arithmetic": lambda name: record(name, Function(arithmetic), pair()),
        "cadence_nop": lambda name: record(name, Function(in_place_slices), floats((2, 8), (2, 8))),
        "cadence_encoder": lambda name: record(
            name, Encoder(), integers(0, 20, (1, 5), torch.int64)
        ),
        "quantized_gated": lambda name: record_quantized(name, Gated(), floats((1, 4, 6))),
        "quantized_cnn": lambda name: record_quantized(name, float_cnn(), floats((1, 2, 6, 6))),
        "refused": lambda name: export_refused(),
    }
    FOLDER.mkdir(exist_ok=True)
    for name in names or jobs:
        torch.manual_seed(0)
        jobs[name](name)


if __name__ == "__main__":
    main(sys.argv[1:])
