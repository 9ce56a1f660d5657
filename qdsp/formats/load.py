"""Opens a model file of any format, told apart by content."""

import os

from qdsp.errors import FormatError, naming
from qdsp.files import as_path, read_bytes
from qdsp.formats.c_array import model_bytes
from qdsp.formats.pte import read_pte
from qdsp.formats.tflite.reader import read_tflite
from qdsp.limits import MAX_MODEL_BYTES
from qdsp.model.model import Model

_IDENTIFIER = slice(4, 8)


def load(source: str | os.PathLike[str] | bytes | bytearray | memoryview) -> Model:
    """A .pte or .tflite model from a path or from bytes, also one embedded in C source."""
    if isinstance(source, bytes | bytearray | memoryview):
        with naming("the model"):
            return _parse(bytes(source), "model")
    path = as_path(source)
    data = read_bytes(path, MAX_MODEL_BYTES)
    with naming(str(path)):
        model = _parse(data, path.name)
    model._path = str(path)
    return model


def _parse(data: bytes, name: str) -> Model:
    if len(data) > MAX_MODEL_BYTES:
        raise FormatError(f"it has {len(data)} bytes, and the limit is {MAX_MODEL_BYTES}")
    if not data[_IDENTIFIER].startswith((b"TFL3", b"ET")):
        data = model_bytes(data) or data
    if data[_IDENTIFIER] == b"TFL3":
        return Model(read_tflite(data), name, {})
    if data[_IDENTIFIER].startswith(b"ET"):
        # The reader is written for this revision's exporter, so its kernels are the default.
        return Model(read_pte(data), name, {"revision": "2026-08"})
    what = "a zip archive, such as a .pt2 or .npz" if data.startswith(b"PK") else "not a model"
    raise FormatError(f"it is {what if data else 'empty'}; give a .pte or .tflite file")
