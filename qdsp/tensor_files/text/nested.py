"""Numbers in brackets: print-outs of lists and arrays, JSON, and C initializers."""

import math
import re
from dataclasses import replace

from qdsp.errors import FormatError
from qdsp.formats.c_array import CArray
from qdsp.limits import MAX_RANK
from qdsp.tensor import Shape, Tensor
from qdsp.tensor_files.binary import from_bytes
from qdsp.tensor_files.text.numerals import Row, parse_rows
from qdsp.tensor_files.values import Values
from qdsp.text import counted

# What NumPy and torch print around the numbers.
_KEYWORD = re.compile(r"\b(?:dtype|device|grad_fn|requires_grad|shape)=(?:\([\d, ]*+\)|[^\s,)]*+)")
_WRAPPER = re.compile(r"(?<![\w.])[A-Za-z][\w.]*+\(|[()]")
_LABEL = re.compile(r"^[^\n:=]{0,80}[:=](?= *+[\[\w])", re.MULTILINE)
_OPENING = re.compile(r"^[ \t]*+[\[{]\s*+(?:[-+.\d\[{]|nan|inf)", re.MULTILINE)
_TOKEN = re.compile(r"[\[\]{}]|[^\s,;\[\]{}]+")


def read_printout(where: str, text: str, tensor: Tensor, notes: list[str]) -> Values | None:
    """The values of printed lists or arrays, or None if the text is something else."""
    if "[" not in text and "{" not in text:
        return None
    text = _WRAPPER.sub("", _LABEL.sub("", _KEYWORD.sub("", text)))
    opening = _OPENING.search(text)
    if not opening or not text.rstrip(" \t\r\n,;").endswith(("]", "}")):
        return None
    if "..." in text:
        raise FormatError(
            f"{where} leaves values out ('...'); print array.tolist(), or use np.save"
        )
    titles = text[: opening.start()]
    if titles.strip():
        notes.append("Text before the first bracket was skipped.")
    rows, shape = _nest(where, text[opening.start() :], titles.count("\n") + 1)
    return parse_rows(where, rows, shape, tensor, notes)


def read_c_array(where: str, array: CArray, tensor: Tensor, notes: list[str]) -> Values:
    """The values of a C array, in the shape that it declares."""
    if array.is_string:
        return from_bytes(where, array.to_bytes(), tensor)
    rows, shape = _nest(where, array.numbers(), array.line)
    size = math.prod(shape)
    known = math.prod(length or 1 for length in array.lengths)
    if size % known or (all(array.lengths) and size != known):
        declared = "".join(f"[{length or ''}]" for length in array.lengths)
        raise FormatError(
            f"{where} is declared as {declared} and lists {counted(size, 'value')}; list them all"
        )
    if array.lengths.count(None) <= 1:
        shape = tuple(length or size // known for length in array.lengths)
    if re.search(r"\b(?:u?int(?:16|32|64)_t|short|float|double)\b", array.type):
        # The type is wider than a byte, so short hex values are not bytes to be joined.
        rows = [Row(row.line, [_widened(cell) for cell in row.cells]) for row in rows]
    values = parse_rows(where, rows, shape, tensor, notes)
    if re.search(r"\b(?:float|double|float32_t)\b", array.type) and values.is_text:
        return replace(values, flat=values.flat[0:size].astype(float), is_text=False)
    return values


def _widened(cell: str) -> str:
    return f"0x00{cell[2:]}" if len(cell) == 4 and cell[:2] in ("0x", "0X") else cell


def _nest(where: str, text: str, first_line: int) -> tuple[list[Row], Shape]:
    """The cells of each line, and the shape of the brackets. Several lists add a first axis."""
    rows: list[Row] = []
    open_counts = [0]
    lengths: dict[int, int] = {}
    depths: set[int] = set()
    for line, content in enumerate(text.split("\n"), first_line):
        rows.append(Row(line, []))
        for token in _TOKEN.findall(content):
            depth = len(open_counts) - 1
            if token in "]}":
                count = open_counts.pop()
                if not depth or lengths.setdefault(depth, count) != count:
                    raise FormatError(f"{where}, line {line}: the lists differ in length")
                continue
            open_counts[-1] += 1
            if token in "[{":
                open_counts.append(0)
            else:
                rows[-1].cells.append(token)
                depths.add(depth)
            if len(depths) > 1 or depth > MAX_RANK + 1:
                raise FormatError(f"{where}, line {line}: {token[:40]!r} is out of place")
    if len(open_counts) > 1:
        raise FormatError(f"{where}: a bracket is never closed; the file may be truncated")
    shape = (*(open_counts if open_counts != [1] else ()), *(lengths[d] for d in sorted(lengths)))
    if math.prod(shape) != sum(len(row.cells) for row in rows):
        raise FormatError(f"{where}: the lists differ in depth")
    return rows, shape
