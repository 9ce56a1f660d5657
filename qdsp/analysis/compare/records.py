"""Converts dataclasses to JSON values and back. The fields' annotations are the schema."""

import json
import math
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from qdsp.errors import FormatError, QdspValueError, naming
from qdsp.files import PathLike, as_path, read_bytes, write_text
from qdsp.limits import MAX_TEXT_BYTES

_LARGEST_INTEGER = 2**65
_NAMES = {
    int: "an integer",
    float: "a finite number",
    str: "text",
    bool: "true or false",
    NoneType: "null",
}


def save_report(path: PathLike, as_json: Callable[[], str], as_page: Callable[[], str]) -> None:
    render = {".json": as_json, ".html": as_page, ".htm": as_page}.get(as_path(path).suffix.lower())
    if render is None:
        raise QdspValueError(f"path is {str(path)!r}; end it with .json or .html")
    write_text(path, render())


def read_report(path: PathLike, kind: Any, format_name: str, version: int) -> Any:
    """The dataclass `kind`, from JSON that names that format and version."""
    data = read_bytes(path, MAX_TEXT_BYTES)
    with naming(str(path)):
        try:
            plain = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"it is not JSON ({error}); give a report saved as .json") from None
        if not isinstance(plain, dict) or plain.get("format") != format_name:
            raise FormatError(f"it is not a {format_name} report; give a file that `save` wrote")
        found = from_plain(int, plain.get("version"), "report.version")
        if found != version:
            raise FormatError(
                f"it has format version {found}, and this qdsp reads {version}; upgrade qdsp"
            )
        return from_plain(kind, plain, "report")


def to_plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, tuple):
        return [to_plain(item) for item in value]
    return dict(value) if isinstance(value, dict) else value


def from_plain(kind: Any, value: Any, where: str) -> Any:
    """`value` as a `kind`. A format can grow: unknown keys are ignored, and defaults fill gaps."""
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
        if field.name not in value and field.default is field.default_factory is MISSING:
            raise FormatError(f"{where}.{field.name} is missing; save the report again")
    given = (field for field in fields(kind) if field.name in value)
    return kind(**{f.name: from_plain(f.type, value[f.name], f"{where}.{f.name}") for f in given})


def _is(kind: Any, value: Any) -> bool:
    if type(value) is int:
        return kind in (int, float) and abs(value) <= _LARGEST_INTEGER
    return type(value) is kind and (kind is not float or math.isfinite(value))


def _expect(value: Any, holds: bool, where: str, wanted: str) -> Any:
    if not holds:
        raise FormatError(f"{where} is {value!r:.40} where {wanted} belongs; save the report again")
    return value
