"""Golden inputs and per-layer outputs for a firmware test, as .npz and as a C header."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

import qdsp
from qdsp.analysis.export.header import write_header
from qdsp.errors import FileError, QdspError, QdspValueError
from qdsp.files import atomic_write
from qdsp.model.inputs import Batch
from qdsp.model.model import Model, network_of
from qdsp.model.runner import Runner
from qdsp.registry import Backend
from qdsp.tensor import Array, Tensor
from qdsp.tensor_files.sources import EXPORT_VERSION


def export_paths(folder: Path, name: str) -> tuple[Path, Path]:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise QdspValueError(
            f"the name is {name!r}, which C cannot use; give a letter, then letters, digits or '_'"
        )
    return folder / f"{name}.npz", folder / f"{name}.h"


def export(
    model: Model, batch: Batch, count: int, backend: Backend, folder: Path, name: str
) -> None:
    """Write the first `count` samples. Neither file is replaced until both are complete."""
    archive_path, header_path = export_paths(folder, name)
    facts: dict[str, Any] = {
        "format_version": EXPORT_VERSION,
        "qdsp_version": qdsp.__version__,
        "model": model.name,
        "backend": backend.spelled_out(network_of(model).defaults),
    }
    tensors = _keyed_tensors(model)
    with _spool() as spool:
        values = _spooled(model, batch, count, backend, tensors, spool)
        arrays: dict[str, Any] = {key: values[tensor] for key, tensor in tensors.items()}
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise FileError(f"cannot make the folder {folder}: {error.strerror}") from None
        with atomic_write(archive_path) as archive:
            np.savez(archive, **facts, **arrays)
            archive.flush()
            with atomic_write(header_path) as header:
                write_header(header, name, facts, arrays, _remarks(model, backend))


@contextmanager
def _spool() -> Iterator[IO[bytes]]:
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except QdspError:
        raise
    except OSError as error:
        raise FileError(
            f"cannot write to {tempfile.gettempdir()}: {error.strerror}; export fewer samples, or "
            "set TMPDIR to a folder with room"
        ) from None


def _keyed_tensors(model: Model) -> dict[str, Tensor]:
    keyed = {f"input_{i}": tensor for i, tensor in enumerate(model.inputs)}
    keyed |= {f"output_{i}": tensor for i, tensor in enumerate(model.outputs)}
    for layer in model.layers:
        for i, tensor in enumerate(layer.outputs):
            keyed[f"extra_{layer.index}_{i}" if i else f"layer_{layer.index}"] = tensor
    # C has no empty arrays.
    return {key: tensor for key, tensor in keyed.items() if tensor.size}


def _spooled(
    model: Model,
    batch: Batch,
    count: int,
    backend: Backend,
    tensors: Mapping[str, Tensor],
    spool: IO[bytes],
) -> dict[Tensor, Array]:
    """Each tensor's values, mapped from `spool`, so that the samples need not fit in memory."""
    starts, end = {}, 0
    for tensor in dict.fromkeys(tensors.values()):
        starts[tensor], end = end, end + count * tensor.nbytes
    for rows, results in Runner(network_of(model), backend, [*starts]).stream(batch.first(count)):
        for tensor, array in zip(starts, results, strict=True):
            spool.seek(starts[tensor] + rows.start * tensor.nbytes)
            spool.write(array.tobytes())
    spool.flush()
    data = np.memmap(spool, np.uint8, "r")
    return {t: np.ndarray((count, *t.shape), t.dtype, data, start) for t, start in starts.items()}


def _remarks(model: Model, backend: Backend) -> dict[str, str]:
    """What each array is, for the header's comments."""
    remarks = {f"input_{i}": tensor.name for i, tensor in enumerate(model.inputs)}
    remarks |= {f"output_{i}": tensor.name for i, tensor in enumerate(model.outputs)}
    for layer, found in zip(model.layers, model.resolve(backend=backend), strict=True):
        remarks[f"layer_{layer.index}"] = f"{layer.op} as {found.function} ({found.evidence})"
    return remarks
