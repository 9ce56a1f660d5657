"""An operator's options: a schema's table for a builtin, a FlexBuffers map for a custom one."""

from typing import Any

from qdsp import limits
from qdsp.formats.flatbuffer import Table, check_limit
from qdsp.formats.tflite.schema import OPTIONS, Option
from qdsp.formats.tflite.tensors import damaged

# Longer custom options are compiled code or a graph, for an operator that qdsp refuses anyway.
_MOST_CUSTOM_BYTES = 4096
_MOST_CUSTOM_KEYS = 64


def read_options(operator: Table, name: str, label: str) -> dict[str, Any]:
    if name.startswith("CUSTOM:"):
        return _custom_options(operator)
    if name not in OPTIONS:
        return {}
    code, fields = OPTIONS[name]
    table = options_table(operator, code, label)
    return {f.name: _option(table, slot, f, label) for slot, f in enumerate(fields) if f}


def options_table(operator: Table, code: int, label: str) -> Table | None:
    """`code` is the table's number in the union BuiltinOptions."""
    found = operator.scalar(3, "B")
    if found not in (0, code):
        raise damaged(f"{label} has the options of another operator")
    return operator.table(4) if found else None


def _custom_options(operator: Table) -> dict[str, Any]:
    """The map's numbers. Other bytes give no options, and the operator says what it misses."""
    if not 0 < operator.length(5) <= _MOST_CUSTOM_BYTES:
        return {}
    from flatbuffers import flexbuffers

    try:
        entries = flexbuffers.GetRoot(operator.numbers(5, "u1").tobytes()).AsMap
        keys = [entries.Keys[k].AsKey for k in range(min(len(entries), _MOST_CUSTOM_KEYS))]
        values = (entries.Values[k] for k in range(len(keys)))
        # Anything but a number counts as absent. Decoding a nest of vectors might never end.
        numbers = [value.Value if value.IsNumeric or value.IsBool else None for value in values]
    except Exception:  # The library checks no offset, and so fails in many ways.
        return {}
    return dict(zip(keys, numbers, strict=True))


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
