"""Write .pte files for tests.

x, y = Value((2, 3)), Value((3, 2))
data = build([Call("aten::permute_copy.out", [x, (1, 0)], [y])], [x], [y])
"""

import math
import struct
from dataclasses import dataclass, field

import flatbuffers
import ml_dtypes  # noqa: F401 (it teaches NumPy the name "bfloat16")
import numpy as np

SCALAR_TYPES = {
    "uint8": 0,
    "int8": 1,
    "int16": 2,
    "int32": 3,
    "int64": 4,
    "float16": 5,
    "float32": 6,
    "float64": 7,
    "bool": 11,
    "bfloat16": 15,
    "uint16": 27,
}
HEADER_SIZE = 32


@dataclass(eq=False)
class Value:
    """A tensor. Unless it is a constant or is told where to be, it gets memory of its own."""

    shape: tuple
    dtype: object = "float32"
    data: object = None
    offset: int | None = None
    is_planned: bool = True
    # More fields of the Tensor table, or other contents for them, by slot.
    fields: dict = field(default_factory=dict)


@dataclass
class Call:
    """A kernel call. An array among the arguments is a constant."""

    name: str
    args: list
    outputs: list


@dataclass
class Move:
    source: Value
    target: Value


@dataclass
class Jump:
    """To that position, unless the condition is true."""

    condition: object
    position: int


def number(dtype, value):
    return np.dtype(dtype).type(value)


def build(calls, inputs, outputs, *, layout="segment", misalign=0, methods=("forward",), plan=()):
    """`layout` is "segment", "short header" or "inline". `plan` replaces fields of the plan.

    In place of a call, `calls` may hold a Move, a Jump or the table of an instruction.
    """
    program = _Program(misalign)
    instructions = list(map(program.instruction, calls))
    edges = {3: program.indices(inputs), 4: program.indices(outputs)}
    method = {2: program.values, 5: [{2: instructions}], 6: program.operators, **edges}
    method[8] = np.array([0, program.arena_size], "i8")
    root = {1: [{0: name, **method, **dict(plan)} for name in methods]}
    if layout == "inline":
        return _serialize(root | {2: [{0: np.frombuffer(c, "u1")} for c in program.constants]})

    segment = b"".join(program.constants)
    offsets = np.cumsum([0, *map(len, program.constants[:-1])], dtype="u8")
    body = _serialize(root | {4: [{1: number("u8", len(segment))}], 5: {1: offsets}})
    size = len(body) + HEADER_SIZE
    base = -(-size // 16) * 16
    length, total = (HEADER_SIZE, len(segment)) if layout == "segment" else (24, 0)
    start = struct.unpack_from("<I", body)[0] + HEADER_SIZE
    header = struct.pack("<I4s4sIQQQ", start, b"ET12", b"eh00", length, size, base, total)
    return (header + body[8:]).ljust(base, b"\0") + segment


class _Program:
    def __init__(self, misalign):
        self.values, self.operators, self.constants = [], [], [bytes(misalign)]
        self.arena_size = 0
        self._known = {}

    def instruction(self, item):
        match item:
            case Call():
                return self._call(item)
            case Move(source, target):
                return {0: number("u1", 3), 1: dict(enumerate(self.indices([source, target])))}
            case Jump(condition, position):
                body = {0: self.indices([condition])[0], 1: number("i4", position)}
                return {0: number("u1", 4), 1: body}
        return item

    def _call(self, call):
        name, _, overload = call.name.partition(".")
        self.operators.append({0: name, 1: overload})
        result = call.outputs[0] if len(call.outputs) == 1 else tuple(call.outputs)
        args = self.indices([*call.args, *call.outputs, result])
        return {0: number("u1", 1), 1: {0: number("i4", len(self.operators) - 1), 1: args}}

    def indices(self, values, dtype="i4"):
        return np.array([self._index(value) for value in values], dtype)

    def _index(self, value):
        if isinstance(value, np.ndarray):
            value = Value(value.shape, value.dtype, value)
        key = value if isinstance(value, Value) else object()
        if key not in self._known:
            tag, body = self._encode(value)
            self._known[key] = len(self.values)
            self.values.append({0: number("u1", tag), 1: body})
        return self._known[key]

    def _encode(self, value):
        match value:
            case None:
                return 1, {}
            case bool():
                return 3, {0: number("u1", value)}
            case int():
                return 2, {0: number("i8", value)}
            case float():
                return 4, {0: number("f8", value)}
            case str():
                return 6, {0: value}
            case Value():
                return 5, self._tensor(value) | value.fields
            case [float(), *_]:
                return 8, {0: np.array(value, "f8")}
            case [Value() | np.ndarray(), *_] if not any(item is None for item in value):
                return 10, {0: self.indices(value)}
            case [None | Value() | np.ndarray(), *_]:
                return 11, {0: self.indices(value)}
        return 7, {0: self.indices(value, "i8")}

    def _tensor(self, value):
        dtype = np.dtype(value.dtype)
        table = {
            0: number("i1", SCALAR_TYPES[dtype.name]),
            2: np.array(value.shape, "i4"),
            3: np.arange(len(value.shape), dtype="u1"),
        }
        if value.data is not None:
            data = np.asarray(value.data, dtype).tobytes()
            self.constants.append(data + bytes(-len(data) % 16))
            table[5] = number("u4", len(self.constants) - 1)
        elif value.is_planned:
            offset = self.arena_size if value.offset is None else value.offset
            end = offset + math.prod(value.shape) * dtype.itemsize
            self.arena_size = max(self.arena_size, -(-end // 16) * 16)
            table[6] = {0: number("u4", 1), 1: number("u4", offset % 2**32)}
            table[6][2] = number("u4", offset >> 32)
        return table


def _serialize(root):
    builder = flatbuffers.Builder()
    builder.Finish(_write(builder, root, {}), b"ET12")
    return bytes(builder.Output())


def _write(builder, item, written):
    """A dict is a table and a list is a vector of tables. An object met twice is stored once."""
    if id(item) not in written:
        if isinstance(item, str):
            written[id(item)] = builder.CreateString(item)
        elif isinstance(item, np.ndarray):
            written[id(item)] = builder.CreateNumpyVector(item)
        else:
            write = _write_vector if isinstance(item, list) else _write_table
            written[id(item)] = write(builder, item, written)
    return written[id(item)]


def _write_vector(builder, tables, written):
    offsets = [_write(builder, table, written) for table in tables]
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return builder.EndVector()


def _write_table(builder, table, written):
    scalars = {slot: item for slot, item in table.items() if isinstance(item, np.number)}
    children = {slot: _write(builder, table[slot], written) for slot in table.keys() - scalars}
    builder.StartObject(max(table, default=0) + 1)
    for slot, item in scalars.items():
        getattr(builder, f"Prepend{item.dtype.name.title()}Slot")(slot, item.item(), None)
    for slot, offset in children.items():
        builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
    return builder.EndObject()
