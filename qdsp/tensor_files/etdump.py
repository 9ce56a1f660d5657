"""ExecuTorch's ETDump, which says where each layer's result lies in a second file.

The numbers given to a `Table` are the schema's field slots.
"""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from qdsp.errors import FormatError, naming
from qdsp.files import read_bytes
from qdsp.formats.flatbuffer import Table, check_limit, check_span
from qdsp.limits import MAX_MODEL_BYTES, MAX_RANK, MAX_TENSOR_BYTES
from qdsp.ops.checks import SCALAR_TYPES
from qdsp.tensor import Array, Tensor, named_dtype
from qdsp.tensor_files.values import Reader, Request, Values

_TENSOR, _TENSOR_LIST = 5, 6
_MAX_EVENTS = 1_000_000


def is_etdump(head: bytes) -> bool:
    return head[8:12] == b"ED00"


def etdump_tensors(path: Path) -> dict[str, Reader]:
    """A reader for each `instruction_<k>` and `output_<i>`. Each run of the method is a sample."""
    data = read_bytes(path, MAX_MODEL_BYTES)
    tensors: dict[str, list[Table]] = {}
    with naming(str(path)):
        # The first four bytes are the length of the rest.
        root, events = Table.root(data[4:]), 0
        for run in root.tables(1):
            check_limit(events := events + 1 + run.length(3), _MAX_EVENTS, "events")
            for name, tensor in dict(_logged(run)).items():
                tensors.setdefault(name, []).append(tensor)
    if not tensors:
        raise FormatError(
            f"{path} holds timings but no tensors; give the event tracer a debug buffer, and the "
            "log level for intermediate outputs"
        )
    if len(set(map(len, tensors.values()))) > 1:
        raise FormatError(f"{path}: its runs log different tensors; dump runs of one method")
    buffer = _buffer_beside(path)
    memory = read_bytes(buffer, MAX_MODEL_BYTES)
    return {
        name: partial(_read, f"{path}[{name}]", samples, buffer, memory)
        for name, samples in tensors.items()
    }


def _logged(run: Table) -> Iterator[tuple[str, Table]]:
    outputs = 0
    for event in run.tables(3):
        debug = event.table(2)
        value = debug.table(2) if debug else None
        if not debug or not value:
            continue
        kind, listed, flag = value.scalar(0, "b"), value.table(2), value.table(7)
        tensor = value.table(1) if kind == _TENSOR else None
        if kind == _TENSOR_LIST and listed:
            tensor = next(listed.tables(0), None)
        is_output = bool(flag and flag.scalar(0, "B"))
        name = f"output_{outputs}" if is_output else f"instruction_{debug.scalar(1, 'i', -1)}"
        outputs += is_output
        if tensor and tensor.scalar(3, "q") >= 0 and "-" not in name:
            yield name, tensor


def _buffer_beside(path: Path) -> Path:
    files = sorted(file for file in path.parent.glob("*.bin") if file.name != path.name)
    for found in (
        [file for file in files if file.stem in (path.stem, f"{path.stem}_buffer")],
        [file for file in files if "debug" in file.stem or "buffer" in file.stem],
        files,
    ):
        if len(found) == 1:
            return found[0]
    raise FormatError(
        f"{path} keeps its tensors in a debug buffer; save that beside it as {path.stem}_buffer.bin"
    )


def _read(
    where: str, samples: list[Table], buffer: Path, memory: bytes, request: Request
) -> Values:
    with naming(f"{where} in {buffer.name}"):
        check_limit(len(samples) * request.tensor.nbytes, MAX_TENSOR_BYTES, "bytes")
        flat = np.concatenate([_sample(tensor, memory, request.tensor) for tensor in samples])
    note = f"The ETDump's tensors were read from {buffer.name}."
    return Values(where, flat, flat.shape, (note,))


def _sample(tensor: Table, memory: bytes, wanted: Tensor) -> Array:
    check_limit(tensor.length(1), MAX_RANK, "axes")
    sizes, name = tensor.numbers(1, "i8").tolist(), SCALAR_TYPES.get(tensor.scalar(0, "b"))
    if not name or (named_dtype(name), math.prod(sizes)) != (wanted.dtype, wanted.size):
        raise FormatError(
            f"it is {name}{sizes}, and the model has {wanted.dtype}{list(wanted.shape)}; "
            "give the model that the device ran"
        )
    check_span(memory, tensor.scalar(3, "q"), wanted.nbytes)
    return np.frombuffer(memory, wanted.dtype, wanted.size, tensor.scalar(3, "q"))
