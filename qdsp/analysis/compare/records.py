"""Converts dataclasses to JSON values and back. The fields' annotations are the schema."""

import math
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from qdsp.errors import FormatError

_LARGEST_INTEGER = 2**65
_NAMES = {int: "an integer", float: "a finite number", str: "text", NoneType: "null"}


def to_plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, tuple):
        return [to_plain(item) for item in value]
    return dict(value) if isinstance(value, dict) else value


def from_plain(kind: Any, value: Any, where: str) -> Any:
    """`value` as a `kind`. Keys that `kind` lacks are passed over, so a format can grow."""
    origin, members = get_origin(kind), get_args(kind)
    if origin is UnionType:
        kind = next((member for member in members if _is(member, value)), members[0])
        return from_plain(kind, value, where)
    if origin is Literal:
        return _expect(value, value in members, where, " or ".join(map(repr, members)))
    if origin is tuple:
        _expect(value, isinstance(value, list), where, "a list")
        kinds = members[:1] * len(value) if members[-1] is ... else members
        _expect(value, len(value) == len(kinds), where, f"{len(kinds)} items")
        return tuple(from_plain(kinds[i], item, f"{where}[{i}]") for i, item in enumerate(value))
    if kind in _NAMES:
        return _expect(value, _is(kind, value), where, _NAMES[kind])
    _expect(value, isinstance(value, dict), where, "an object")
    if origin is dict:
        return {key: from_plain(members[1], v, f"{where}[{key!r:.40}]") for key, v in value.items()}
    for field in fields(kind):
        if field.name not in value:
            raise FormatError(f"{where}.{field.name} is missing; save the report again")
    return kind(*(from_plain(f.type, value[f.name], f"{where}.{f.name}") for f in fields(kind)))


def _is(kind: Any, value: Any) -> bool:
    if type(value) is int:
        return kind in (int, float) and abs(value) <= _LARGEST_INTEGER
    return type(value) is kind and (kind is not float or math.isfinite(value))


def _expect(value: Any, holds: bool, where: str, wanted: str) -> Any:
    if not holds:
        raise FormatError(f"{where} is {value!r:.40} where {wanted} belongs; save the report again")
    return value
