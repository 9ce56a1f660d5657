"""Writes golden vectors as a header that C99 and C++ both accept."""

import re
from collections.abc import Iterator, Mapping
from importlib.resources import files
from string import Template
from typing import IO, Any

import numpy as np

from qdsp.tensor import Array

_LONGEST_REMARK = 200
# By an element's size in bytes.
_VALUES_PER_LINE = {1: 16, 2: 12, 4: 8, 8: 4}
# C reads -N as minus applied to N, which for these does not fit the type.
_LITERALS = {-(2**31): "-2147483647 - 1", -(2**63): "-9223372036854775807 - 1"}


def write_header(
    file: IO[bytes],
    name: str,
    facts: Mapping[str, Any],
    arrays: Mapping[str, Array],
    remarks: Mapping[str, str],
) -> None:
    template = files(__package__).joinpath("template.h").read_text("ascii")
    fields = {key: inert(str(value)) for key, value in facts.items()}
    fields |= {f"{role}_cases": _cases(name, role, arrays) for role in ("input", "output", "layer")}
    fields |= {"name": name, "NAME": name.upper(), "samples": str(len(next(iter(arrays.values()))))}
    head, tail = (Template(part).substitute(fields) for part in template.split("$arrays\n"))
    file.write(head.encode())
    for key, array in arrays.items():
        remark = remarks.get(key, "")[:_LONGEST_REMARK]
        file.writelines(line.encode() for line in _definition(name, key, array, remark))
    file.write(tail.encode())


def inert(text: str) -> str:
    """Text that stays inside a C comment: no `*`, `/`, `?`, backslash, quote or line break."""
    return re.sub(r"[^A-Za-z0-9 _.,:;=()+-]", "_", text)


def _cases(name: str, role: str, arrays: Mapping[str, Array]) -> str:
    numbers = (key.partition("_")[2] for key in arrays if key.startswith(f"{role}_"))
    return "".join(f"    case {k}: {name.upper()}_RETURN({name}_{role}_{k});\n" for k in numbers)


def _definition(name: str, key: str, array: Array, remark: str) -> Iterator[str]:
    size, signed = array.dtype.itemsize, array.dtype.kind == "i"
    as_bits = array.dtype.kind not in "iub"
    described = f"{array.dtype}{list(array.shape[1:])}{', as bits' if as_bits else ''}"
    yield f"/* {described}{': ' if remark else ''}{inert(remark)} */\n"
    kind = f"{'' if signed else 'u'}int{8 * size}"
    yield f"static const {kind}_t {name}_{key}[{len(array)}][{array[0].size}] = {{\n"
    for sample in array:
        values = np.ravel(sample).view(kind).tolist()
        if as_bits:
            words = [f"0x{value:0{2 * size}x}" for value in values]
        else:
            words = [_LITERALS.get(value) or str(value) for value in values]
        step = _VALUES_PER_LINE[size]
        lines = (", ".join(words[first : first + step]) for first in range(0, len(words), step))
        yield "    {" + ",\n     ".join(lines) + "},\n"
    yield "};\n\n"
