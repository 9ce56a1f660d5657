"""Lowering of torch modules to .pte files. Needs `pip install -e '.[export]'`."""

import tempfile
import typing
from collections.abc import Sequence
from typing import Any

import torch
import typing_extensions
from executorch.exir import ExecutorchBackendConfig, to_edge


def export_plain(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...], **config: Any) -> bytes:
    edge = to_edge(torch.export.export(module.eval(), inputs, strict=True))
    return bytes(edge.to_executorch(ExecutorchBackendConfig(**config)).buffer)


def export_cadence(
    module: torch.nn.Module,
    calibration: Sequence[tuple[torch.Tensor, ...]],
    quantize: bool = True,
    mode: str = "DEFAULT",
) -> bytes:
    """Quantize to int8 on the calibration samples, and lower with Cadence's passes."""
    # The exporter imports `typing.override`, which Python 3.11 lacks.
    vars(typing).setdefault("override", typing_extensions.override)
    from executorch.backends.cadence.aot import compiler

    if quantize:
        program = compiler.quantize_pt2(module, calibration[0], calibration_data=list(calibration))
    else:
        program = torch.export.export(module.eval(), calibration[0], strict=True)
    # The public entry point takes a module, and so cannot lower what is already quantized.
    with tempfile.TemporaryDirectory() as debug_files:
        lowered = compiler._lower_ep_to_cadence_gen_etrecord(
            program, debug_files, compiler.CompileMode[mode]
        )
    return bytes(lowered.buffer)
