"""Read a TensorFlow Lite model. The numbers given to a `Table` are the schema's field slots."""

from typing import Any

from qdsp import limits
from qdsp.errors import FormatError, UnsupportedError
from qdsp.formats.flatbuffer import Table, check_limit
from qdsp.formats.tflite.schema import OPERATORS, OPTIONS, Option
from qdsp.formats.tflite.tensors import TensorReader, damaged
from qdsp.model.graph import Graph, Layer
from qdsp.tensor import Tensor

IDENTIFIER = b"TFL3"
SCHEMA_VERSION = 3
OMITTED = -1


def read_tflite(data: bytes) -> Graph:
    """The main subgraph as the file states it, whether or not its operators can be run."""
    model = _model(data)
    subgraph = next(model.tables(2), None)
    if subgraph is None:
        raise damaged("it has no subgraph")
    check_limit(subgraph.length(3), limits.MAX_LAYERS, "layers")
    check_limit(model.length(1), limits.MAX_LAYERS, "operator codes")
    names = [_operator_name(code) for code in model.tables(1)]
    flow = _Dataflow(TensorReader(data, model, subgraph))
    inputs = tuple(flow.define(index) for index in flow.indices(subgraph, 1))
    layers = tuple(_layer(k, table, names, flow) for k, table in enumerate(subgraph.tables(3)))
    outputs = tuple(flow.use(index, "an output") for index in flow.indices(subgraph, 2))
    if not outputs:
        raise damaged("it has no outputs")
    computed = sum(tensor.nbytes for tensor in flow.tensors.values() if tensor.value is None)
    check_limit(computed, limits.MAX_COMPUTED_BYTES, "bytes of computed tensors")
    return Graph("tflite", layers, inputs, outputs, dict(sorted(flow.tensors.items())))


def _model(data: bytes) -> Table:
    check_limit(len(data), limits.MAX_MODEL_BYTES, "bytes")
    if data[4:8] != IDENTIFIER:
        raise FormatError(f"it is not a .tflite model: bytes 4 to 7 are {data[4:8]!r}, not TFL3")
    model = Table.root(data)
    version = model.scalar(0, "I")
    if version != SCHEMA_VERSION:
        raise UnsupportedError(
            f"it has schema version {version}, not {SCHEMA_VERSION}; convert the model again"
        )
    check_limit(model.length(6), limits.MAX_LAYERS, "metadata entries")
    if any(entry.text(0) == "COMPRESSION_METADATA" for entry in model.tables(6)):
        raise UnsupportedError("its weights are compressed; use the model from before that step")
    return model


class _Dataflow:
    """Hands out tensors in running order: each is written once, before anything reads it."""

    def __init__(self, reader: TensorReader) -> None:
        self._reader = reader
        self.tensors: dict[int, Tensor] = {}

    def indices(self, table: Table, slot: int) -> list[int]:
        numbers = table.numbers(slot, "i4")
        self._reader.spend(numbers.nbytes)
        return numbers.tolist()

    def define(self, index: int) -> Tensor:
        if index in self.tensors:
            raise damaged(f"its tensor {index} gets a value twice")
        self.tensors[index] = self._reader.read(index, computed=True)
        return self.tensors[index]

    def use(self, index: int, role: str) -> Tensor:
        if index not in self.tensors:
            tensor = self._reader.read(index, computed=False)
            if tensor.value is None and not tensor.is_state:
                raise damaged(f"its tensor {index} is {role} but nothing has given it a value")
            self.tensors[index] = tensor
        return self.tensors[index]


def _operator_name(table: Table) -> str:
    # Old converters fill only the one-byte field, and new ones cap it at 127.
    code = max(table.scalar(0, "b"), table.scalar(3, "i"))
    name = OPERATORS[code] if 0 <= code < len(OPERATORS) else f"BUILTIN_{code}"
    if name != "CUSTOM":
        return name
    return "CUSTOM:" + "".join(c if c.isprintable() else "?" for c in table.text(1, limit=100))


def _layer(index: int, table: Table, names: list[str], flow: _Dataflow) -> Layer:
    code = table.scalar(0, "I")
    if code >= len(names):
        raise damaged(f"its layer {index} has operator code {code} and there are {len(names)}")
    args = tuple(
        None if tensor == OMITTED else flow.use(tensor, f"read by layer {index}")
        for tensor in flow.indices(table, 1)
    )
    outputs = tuple(flow.define(tensor) for tensor in flow.indices(table, 2))
    options = _options(table, names[code], f"its layer {index} ({names[code]})")
    return Layer(index, names[code], args, outputs, options)


def _options(operator: Table, name: str, label: str) -> dict[str, Any]:
    if name not in OPTIONS:
        return {}
    expected, fields = OPTIONS[name]
    found = operator.scalar(3, "B")
    if found not in (0, expected):
        raise damaged(f"{label} has the options of another operator")
    table = operator.table(4) if found else None
    return {f.name: _option(table, slot, f, label) for slot, f in enumerate(fields) if f}


def _option(table: Table | None, slot: int, field: Option, label: str) -> Any:
    if table is None:
        value = field.default
    elif field.code == "[i]":
        numbers = table.numbers(slot, "i4")
        check_limit(len(numbers), limits.MAX_RANK, f"axes in the {field.name} of {label}")
        value = tuple(numbers.tolist())
    else:
        value = table.scalar(slot, field.code, field.default)
    if not field.enum:
        return value
    if not 0 <= value < len(field.enum):
        raise damaged(f"{label} has the unknown {field.name} {value}")
    return field.enum[value]
