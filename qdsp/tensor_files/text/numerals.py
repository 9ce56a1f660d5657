"""Numbers as they are spelled in text, in decimal or in hex."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from qdsp.errors import FormatError
from qdsp.tensor import Shape, Tensor
from qdsp.tensor_files.binary import from_bytes
from qdsp.tensor_files.values import Values, is_integer

_INTEGER = r"[-+]?[0-9]{1,30}+"
_HEX = r"[-+]?0x[0-9a-f]{1,16}+"
_REAL = r"[-+]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?|nan|inf(?:inity)?)"
_FLAGS = re.IGNORECASE | re.ASCII
is_number = re.compile(f"{_HEX}|{_REAL}", _FLAGS).fullmatch
_is_whole = re.compile(f"{_HEX}|{_INTEGER}", _FLAGS).fullmatch
_is_hex = re.compile(_HEX, _FLAGS).fullmatch


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]


def parse_rows(
    where: str, rows: Sequence[Row], shape: Shape, tensor: Tensor, notes: list[str]
) -> Values:
    """The numbers in the cells: int64 if all are written as integers, else float64."""
    cells = [cell for row in rows for cell in row.cells]
    if not cells:
        raise FormatError(f"{where} holds no numbers")
    spellings = set(cells)
    _require(where, rows, {cell for cell in spellings if not is_number(cell)}, "is not a number")
    hexadecimal = set(filter(_is_hex, spellings))
    if _are_bytes(spellings, shape, tensor):
        notes.append(f"Hex bytes were joined into little-endian {tensor.dtype} values.")
        return from_bytes(where, bytes(int(cell, 16) for cell in cells), tensor)
    ends = accumulate(len(row.cells) for row in rows)
    lines = tuple(zip((row.line for row in rows), ends, strict=True))
    if hexadecimal and not is_integer(tensor.dtype):
        notes.append(f"Hex values were read as the bits of {tensor.dtype} values.")
        others = {cell for cell in spellings if not _is_float_bits(cell, tensor)}
        _require(where, rows, others, f"is not the bits of a {tensor.dtype}, as others are")
        bits = np.array([int(cell, 16) for cell in cells], f"u{tensor.dtype.itemsize}")
        return Values(where, bits.view(tensor.dtype), shape, lines=lines)
    if is_integer(tensor.dtype) and all(map(_is_whole, spellings)):
        number = {cell: int(cell) for cell in spellings - hexadecimal}
        number |= {cell: _twos_complement(int(cell, 16), tensor) for cell in hexadecimal}
        too_large = {cell for cell, value in number.items() if not -(2**63) <= value < 2**63}
        _require(where, rows, too_large, f"does not fit {tensor.dtype}")
        flat = np.fromiter(map(number.__getitem__, cells), np.int64, len(cells))
    else:
        _require(where, rows, hexadecimal, "is hex among real numbers; write all in one way")
        flat = np.fromiter(map(float, cells), np.float64, len(cells))
    return Values(where, flat, shape, is_text=True, lines=lines)


def _require(where: str, rows: Sequence[Row], bad: set[str], complaint: str) -> None:
    for row in rows if bad else ():
        for column, cell in enumerate(row.cells, 1):
            if cell in bad:
                problem = f"{cell[:40]!r} {complaint}" if cell else "the cell is empty"
                raise FormatError(f"{where}, line {row.line}, value {column}: {problem}")


def _are_bytes(spellings: set[str], shape: Shape, tensor: Tensor) -> bool:
    """Whether the cells are the bytes of a wider type, unless each row is plainly one sample."""
    if tensor.dtype.itemsize == 1 or (is_integer(tensor.dtype) and shape[-1] == tensor.size):
        return False
    return all(len(cell) == 4 and cell[:2] in ("0x", "0X") for cell in spellings)


def _is_float_bits(cell: str, tensor: Tensor) -> bool:
    digits = 2 * tensor.dtype.itemsize
    return bool(re.fullmatch(f"0|0x0+|0x[0-9a-f]{{{digits}}}", cell, _FLAGS))


def _twos_complement(value: int, tensor: Tensor) -> int:
    """printf("%x") widens a negative int8 to 0xffffff85, so that is accepted beside 0x85."""
    bits = 8 * tensor.dtype.itemsize
    for width in (bits, 32, 64) if tensor.dtype.kind == "i" else ():
        if width >= bits and 2**width - 2 ** (bits - 1) <= value < 2**width:
            return int(value - 2**width)
    return value
