"""Lines of a table into cells: separators, decimal commas, labels and bare hex."""

import csv
import re
from collections.abc import Sequence

from qdsp.errors import FormatError
from qdsp.tensor import Tensor
from qdsp.tensor_files.text.hex_dump import Line
from qdsp.tensor_files.text.numerals import Row, is_number
from qdsp.tensor_files.values import is_integer

_LABELLED = re.compile(r"((?:[^:=]*+[:=])++)(.*)")
_DECIMAL_COMMA = re.compile(r"[-+]?\d++,\d++(?:[eE][-+]?\d++)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# printf("%02x") widens a negative int8 to eight digits.
_BARE_HEX = re.compile(r"[0-9a-f]{2}|[0-9a-f]{4}|[0-9a-f]{8}", re.IGNORECASE)
_WIDENED = re.compile(r"f{6}[89a-f][0-9a-f]", re.IGNORECASE)
# The end of a file is data, whatever titles it starts with.
_TELLING_LINES = 200


def split_cells(where: str, lines: Sequence[Line], tensor: Tensor, notes: list[str]) -> list[Row]:
    """The rows that are not empty, with decimal points in place of decimal commas."""
    lines = _without_labels(lines)
    filled = [text for _, text in lines if text.strip(",;|\t ")]
    numeric = [text for text in filled if not re.search(r"[g-wyzG-WYZ]", text)]
    telling = (numeric or filled)[-_TELLING_LINES:]
    separator = _separator(where, telling, tensor)
    rows = [Row(number, _split(where, number, text, separator)) for number, text in lines]
    rows = [row for row in rows if row.cells]
    while rows and not any(row.cells[0] for row in rows):
        rows = [Row(row.line, row.cells[1:]) for row in rows]
    return _with_decimal_points(where, rows, tensor, notes)


def with_hex_prefix(where: str, rows: list[Row], declared: bool, notes: list[str]) -> list[Row]:
    """Mark bare hex as hex: where the file's name says so, or nothing else makes sense."""
    first = len(rows)
    while first and all(map(_BARE_HEX.fullmatch, rows[first - 1].cells)):
        first -= 1
    data = rows[first:]
    cells = {cell for row in data for cell in row.cells}
    if not declared:
        widths = {2 if _WIDENED.fullmatch(cell) else len(cell) for cell in cells}
        if len(widths) != 1 or any(all(map(is_number, row.cells)) for row in rows[:first]):
            return rows
        # Letters in the first row alone may be a header, such as f0,f1.
        header = len(data) > 1 or data[0].cells[:2] in (["f0", "f1"], ["c0", "c1"], ["a0", "a1"])
        if all(is_number(cell) for row in data[header:] for cell in row.cells):
            padded = any(cell[0] == "0" for cell in cells)
            readings_differ = any(int(cell, 16) > 9 for cell in cells)
            if readings_differ and (padded or not all(map(is_number, cells))):
                raise FormatError(
                    f"{where}, line {data[0].line}: values such as {max(cells)!r} may be decimal "
                    "or hex. For hex, name the file .hex or write 0x; for decimal, drop leading "
                    "zeros and any header"
                )
            return rows
        notes.append("Values without 0x were read as hex.")
    elif not data:
        return rows
    return rows[:first] + [Row(row.line, [f"0x{cell}" for cell in row.cells]) for row in data]


def _without_labels(lines: Sequence[Line]) -> Sequence[Line]:
    """Drop `output[3] =`, `sample 2:` or a debugger's address, if the data lines have such."""
    last = _LABELLED.fullmatch(lines[-1][1])
    if not last or not last[2].strip():
        return lines
    numbered = bool(re.search(r"\d", last[1]))

    def unlabelled(text: str) -> str:
        found = _LABELLED.fullmatch(text)
        # Above numbered lines, one such as `count: 3` is a title.
        if not found or (numbered and not re.search(r"\d", found[1])):
            return text
        return found[2].strip()

    return [(number, unlabelled(text)) for number, text in lines]


def _separator(where: str, lines: Sequence[str], tensor: Tensor) -> str | None:
    """The character between cells, or None for any white space."""
    inner = [line.strip().rstrip(",;|") for line in lines]
    for separator in ";|\t":
        if any(re.search(rf"[^,]{re.escape(separator)}", line) for line in inner):
            return separator
    with_comma = [line for line in inner if "," in line]
    if not with_comma:
        return None
    words = [word for line in with_comma for word in line.split() if "," in word]
    if not all(map(_DECIMAL_COMMA.fullmatch, words)):
        return ","
    if any(len(line.split()) > 1 for line in with_comma):
        return None
    # What remains is one column with decimal commas, or two columns of integers.
    if is_integer(tensor.dtype) and not tensor.quantization:
        return ","
    if any(re.search(r",0\d", word) for word in words):
        return None
    if 2 not in (tensor.size, *tensor.shape[-1:]) and len(inner) % tensor.size == 0:
        if len(inner) > 1:
            return None
    elif is_integer(tensor.dtype):
        return ","
    raise FormatError(
        f"{where}: {words[0]!r} may be two values or one with a decimal comma; use a decimal "
        "point, or put a space after a comma that separates values"
    )


def _split(where: str, number: int, text: str, separator: str | None) -> list[str]:
    if '"' in text:
        try:
            cells = next(csv.reader([text], delimiter=separator or " ", skipinitialspace=True))
        except csv.Error as error:
            raise FormatError(f"{where}, line {number}: {error}") from None
    else:
        cells = (text if separator else text.rstrip(",;|")).split(separator)
    cells = [cell.strip(" \t'") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _with_decimal_points(
    where: str, rows: list[Row], tensor: Tensor, notes: list[str]
) -> list[Row]:
    marked = [(row.line, cell) for row in rows for cell in row.cells if "," in cell or "." in cell]
    marked = [(line, cell) for line, cell in marked if is_number(cell.replace(",", "."))]
    has_commas = any("," in cell for _, cell in marked)
    wide_integers = is_integer(tensor.dtype) and tensor.dtype.itemsize > 1
    grouped = marked and all(_THOUSANDS.fullmatch(cell) for _, cell in marked)
    if grouped and (has_commas or wide_integers):
        raise FormatError(
            f"{where}, line {marked[0][0]}: {marked[0][1]!r} may have a decimal mark or a "
            "thousands separator; write integers without one, or real values with four decimals"
        )
    if not has_commas:
        return rows
    notes.append("Commas inside numbers were read as decimal commas.")
    return [Row(row.line, [cell.replace(",", ".") for cell in row.cells]) for row in rows]
