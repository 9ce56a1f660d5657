"""A model's inputs, outputs and labels, read from files as people have them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qdsp.errors import FormatError, QdspValueError, UnsupportedError
from qdsp.files import PathLike, as_path, reading
from qdsp.tensor import Array, Tensor
from qdsp.tensor_files.convert import check_values, count_samples
from qdsp.tensor_files.lazy import LazySamples
from qdsp.tensor_files.members import gather, layer_of, role_of
from qdsp.tensor_files.sources import RAW_SUFFIXES, Group, Reader, Request, open_source
from qdsp.tensor_files.values import Values
from qdsp.text import counted

SampleArray = Array | LazySamples


@dataclass(frozen=True)
class Samples:
    """One array per tensor, of shape (count, *tensor.shape), and notes on what was assumed."""

    arrays: tuple[SampleArray, ...]
    notes: tuple[str, ...]
    # For each tensor whose values were quantized here: the floats as the file gave them.
    reals: tuple[LazySamples | None, ...] = ()

    @property
    def count(self) -> int:
        return len(self.arrays[0])


@dataclass(frozen=True)
class Dumps:
    """What a device gave. `outputs` or `layers` may be empty, and their counts may differ."""

    outputs: tuple[SampleArray, ...]
    layers: dict[int, SampleArray]
    notes: tuple[str, ...]


def read_samples(
    path: Any,
    tensors: Sequence[Tensor],
    *,
    role: str = "input",
    match: str | None = None,
    radix: int | None = None,
) -> Samples:
    """Read samples for a model's inputs or outputs from a file, a folder, a mapping or an array.

    Every value is checked here, so taking a chunk later fails only if the file has changed.
    """
    if role not in ("input", "output"):
        raise QdspValueError(f"role is {role!r}; expected 'input' or 'output'")
    notes: list[str] = []
    source = _open(path, role, len(tensors))
    found = _read_lazily(source, tensors, role, notes)
    arrays = tuple(lazy.loaded_if_small() for lazy in found)
    return Samples(arrays, _distinct(notes), tuple(lazy.reals for lazy in found))


def read_dumps(
    path_or_mapping: Any, outputs: Sequence[Tensor], layer_outputs: Mapping[int, Tensor]
) -> Dumps:
    """Read final outputs, layers' outputs (keyed `layer_<k>`, `op_<k>` or k), or both."""
    source = _open(path_or_mapping, "output", len(outputs))
    notes: list[str] = []
    by_layer = _split_by_layer(source) if isinstance(source, Group) else {}
    if not by_layer:
        return Dumps(_read_all(source, outputs, "output", notes), {}, _distinct(notes))
    assert isinstance(source, Group)
    known = sorted(by_layer.keys() & layer_outputs.keys())
    if unknown := ", ".join(map(str, sorted(by_layer.keys() - known))):
        if not known:
            raise FormatError(f"{source.where} holds only layers that the model lacks: {unknown}")
        notes.append(f"Layers for which the model has no output were left out: {unknown}.")
    layers = {
        k: _read_one(by_layer[k], Request(layer_outputs[k], "layer", notes), f"layer {k}")[:]
        for k in known
    }
    has_outputs = any(role_of(name) == "output" for name in source.members)
    finals = _read_all(source, outputs, "output", notes) if has_outputs else ()
    return Dumps(finals, layers, _distinct(notes))


def read_labels(path: Any, count: int) -> Array:
    """The class of each of `count` samples as int64, from class numbers or one-hot rows."""
    label = Tensor((), np.dtype(np.int64), "labels")
    request = Request(replace(label, dtype=_label_type(path, count)), "label", [])
    parts = [_class_numbers(part, count) for part in gather(open_source(path), request, 0, 1)]
    if (found := sum(part.size for part in parts)) != count:
        raise FormatError(
            f"{parts[0].where} holds {counted(found, 'label')} for {counted(count, 'sample')}"
        )
    check_values(parts, label, "the labels", [])
    return LazySamples(parts, label, quantizes=False)[:]


def _read_all(
    source: Group | Reader, tensors: Sequence[Tensor], role: str, notes: list[str]
) -> tuple[SampleArray, ...]:
    return tuple(lazy.loaded_if_small() for lazy in _read_lazily(source, tensors, role, notes))


def _read_lazily(
    source: Group | Reader, tensors: Sequence[Tensor], role: str, notes: list[str]
) -> tuple[LazySamples, ...]:
    if not tensors:
        raise UnsupportedError(f"the model has no {role} to read")
    arrays = tuple(
        _read_one(source, Request(tensor, role, notes), f"{role} {k}", k, len(tensors))
        for k, tensor in enumerate(tensors)
    )
    if len({len(array) for array in arrays}) > 1:
        counts = ", ".join(f"{len(array):,} for {role} {k}" for k, array in enumerate(arrays))
        raise FormatError(f"the numbers of samples differ: {counts}")
    return arrays


def _read_one(
    source: Group | Reader, request: Request, name: str, index: int = 0, count: int = 1
) -> LazySamples:
    tensor = request.tensor
    if not tensor.size:
        raise UnsupportedError(f"{name} has shape {tensor.shape}, which holds no values")
    parts = list(gather(source, request, index, count))
    for part in parts:
        count_samples(part, tensor)
    return LazySamples(parts, tensor, check_values(parts, tensor, name, request.notes))


def _distinct(notes: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(notes))


def _open(given: Any, role: str, count: int) -> Group | Reader:
    """A tuple or list may hold one array for each of `count` tensors."""
    if isinstance(given, Mapping) and role == "output":
        given = {f"layer_{k}" if str(k).isdigit() else k: given[k] for k in given}
    is_one_each = isinstance(given, tuple | list) and len(given) == count
    if is_one_each and (count > 1 or isinstance(given[0], np.ndarray)):
        given = {f"{role}_{k}": array for k, array in enumerate(given)}
    return open_source(given)


def _split_by_layer(group: Group) -> dict[int, Group]:
    members: dict[int, dict[str, Any]] = {}
    for name, member in group.members.items():
        if (k := layer_of(name)) is not None:
            members.setdefault(k, {})[name] = member
    return {k: replace(group, members=found) for k, found in members.items()}


def _label_type(path: PathLike | Any, count: int) -> np.dtype[Any]:
    """Raw labels are as wide as the file's size makes them. Single bytes have no sign."""
    if not isinstance(path, str | os.PathLike):
        return np.dtype(np.uint8)
    file = as_path(path)
    with reading(file):
        width = file.stat().st_size / max(count, 1) if file.suffix.lower() in RAW_SUFFIXES else 1
    return np.dtype(f"<i{width:.0f}" if width in (2, 4, 8) else np.uint8)


def _class_numbers(part: Values, count: int) -> Values:
    if part.size == count or part.size == 1 or part.flat.dtype.kind not in "iubf":
        return part
    shape = [length for length in part.shape if length > 1]
    if len(shape) < 2 and count != 1:
        return part
    rows = part.flat[0 : part.size].reshape(-1, part.shape[-1] if len(shape) < 2 else shape[-1])
    is_one_hot = ((rows == 0) | (rows == 1)).all(axis=1) & ((rows == 1).sum(axis=1) == 1)
    if not is_one_hot.all():
        raise FormatError(
            f"{part.locate(int(is_one_hot.argmin()) * rows.shape[1])}: expected one class number "
            f"for each of {counted(count, 'sample')}, or rows with a single 1 among zeros"
        )
    return Values(part.where, rows.argmax(axis=1), (len(rows),))
