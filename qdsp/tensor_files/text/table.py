"""What spreadsheets add to rows of numbers: decimal commas, and a header that names columns."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from qdsp.errors import FormatError
from qdsp.tensor_files.text.fields import INDEX_NAME, SUMMARY
from qdsp.tensor_files.text.numerals import FLAGS, NUMBER, Line, Row, is_number
from qdsp.tensor_files.values import Request, Values, is_integer
from qdsp.text import counted

LABEL_NAME = re.compile(r"labels?|class|target", re.IGNORECASE)
# A word of nothing but numbers, with a point or a comma in it.
_MARKED = re.compile(r"""(?<![^\s;|"=])[-+]?\d++[.,][-+\d.,eE]*+(?![^\s;|"])""")
_DECIMAL_COMMA = re.compile(r"[-+]?\d++,\d++(?:[eE][-+]?\d++)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMERIC = re.compile(f"{NUMBER[10]}|[0-9a-f]{{2,}}", FLAGS).fullmatch
_MOST_TITLES = 10


def with_decimal_points(where: str, text: str, request: Request) -> str:
    """Commas are decimal marks if each lies between two runs of digits that stand alone."""
    tensor, marked = request.tensor, _MARKED.findall(text)
    commas = [word for word in marked if "," in word]
    are_decimal = bool(commas) and all(map(_DECIMAL_COMMA.fullmatch, commas))
    are_decimal = are_decimal and not re.search(r", +-?\d+,\d", text)
    if are_decimal and not re.search(r',0\d|"\S*\d,\d|\d[ \t;|]+[-+]?\d', text):
        # One such word to a line may just as well be two integers.
        suits_pairs = 2 in (tensor.size, *tensor.shape[-1:]) or len(commas) % tensor.size
        if is_integer(tensor.dtype) and (suits_pairs or not tensor.quantization):
            return text
        if suits_pairs or len(commas) == 1:
            raise FormatError(
                f"{where}: {commas[0]!r} may be two values or one with a decimal comma; use a "
                "decimal point, or put a space after a comma that separates values"
            )
    is_wide = is_integer(tensor.dtype) and tensor.dtype.itemsize > 1
    if marked and (are_decimal or is_wide) and all(map(_THOUSANDS.fullmatch, marked)):
        raise FormatError(
            f"{where}: {marked[0]!r} may have a decimal mark or a thousands separator; write "
            "integers without one, or real values with four decimals"
        )
    if not are_decimal:
        return text
    request.notes.append("Commas inside numbers were read as decimal commas.")
    return _MARKED.sub(lambda word: word[0].replace(",", "."), text)


def find_header(where: str, lines: Sequence[Line], size: int) -> tuple[list[str], list[Row]]:
    """The names of the columns and the rows of cells below them, if the table has a header."""
    filled = [line for line in lines if line[1].strip(",;|\t- ")]
    for k, ((number, text), (_, below)) in enumerate(pairwise(filled[: _MOST_TITLES + 1])):
        separator = next(
            (s for it in (below[:-1], below) for s in ";|\t," if s in it.replace(",\t", ",")), " "
        )
        names, cells = _split(text, separator), _split(below, separator)
        counts = [name for name in names if name] == [*map(str, range(len(names) - (not names[0])))]
        if counts and names[0] and (len(names) != size or size < 3 or cells[0] == str(size)):
            return [], []
        if counts and names[0] and size <= 128 and "." not in below:
            raise FormatError(
                f"{where}, line {number}: 0, 1, 2, ... may be a header or a sample; remove it if "
                "it is a header (header=False in pandas), or else use .npy"
            )
        numbered = [found for name in names if (found := re.fullmatch(r"(\D++)(\d{1,9})", name))]
        in_order = [int(found[2]) for found in numbered] == [*range(len(numbered))]
        # Names such as f0, f1 or acc are not hex.
        in_hex = sum(bool(_NUMERIC(name)) and len(name) != 3 for name in names)
        has_numbers = any(map(is_number[10], names)) or in_hex > len(numbered) * in_order
        has_data = any(map(LABEL_NAME.fullmatch, names)) or any(map(_NUMERIC, cells))
        is_log = re.search(r":(?!\d\d)|[=\[>]", below)
        if len(names) == len(cells) > 1 and has_data and not is_log and (counts or not has_numbers):
            # Sorting columns by name puts f10 before f2.
            for left, right in pairwise(numbered):
                if left[1] == right[1] == numbered[0][1] == numbered[-1][1] and int(left[2]) > int(
                    right[2]
                ):
                    raise FormatError(
                        f"{where}: column {left[0]} comes before {right[0]}; put the columns in "
                        "the model's order, or remove the header if they are"
                    )
            return names, [(n, _split(text, separator)) for n, text in filled[k + 1 :]]
    return [], []


def data_columns(names: Sequence[str], rows: Sequence[Row], request: Request) -> list[Line]:
    """The rows without the columns of words, row numbers and labels, and without totals."""
    rows = [(n, cells) for n, cells in rows if not any(map(SUMMARY.fullmatch, cells))]
    unwanted = [
        k
        for k, name in enumerate(names if len(names) != request.tensor.size else ())
        if ((INDEX_NAME.fullmatch(name) or name.lower() == "no") and not k)
        or LABEL_NAME.fullmatch(name)
        or not any(_NUMERIC(cell) for _, cells in rows for cell in cells[k : k + 1])
    ]
    if unwanted:
        request.notes.append("Columns that hold names, row numbers or labels were left out.")
    return [(n, ", ".join(c for k, c in enumerate(row) if k not in unwanted)) for n, row in rows]


def _split(text: str, separator: str) -> list[str]:
    try:
        (cells,) = csv.reader(
            [text.rstrip(",;|".replace(separator, ""))], delimiter=separator, skipinitialspace=True
        )
    except csv.Error:
        cells = [text]
    return [cell.strip(" \t'") for cell in cells]


def in_rows(values: Values, request: Request) -> Values:
    """A line may be a sample, or a sample may be wrapped over several lines, but never a guess."""
    widths, size = Counter(width for _, width in values.lines), request.tensor.size
    width, count, total = max(widths, key=lambda it: (widths[it], it)), len(values.lines), 0
    if len(widths) == 1 and (width == size or request.role == "label"):
        return replace(values, shape=(count, width))
    for line, found in values.lines if values.size != size and request.role != "label" else ():
        total += found
        # A line may be shorter than the others only where it ends a sample.
        if found > width or (found < width and total % size):
            raise FormatError(
                f"{values.where}, line {line} has {counted(found, 'value')} where other lines "
                f"have {width:,}; a sample has {size:,}"
            )
    axes = [length for length in request.tensor.shape if length > 1]
    is_axis = width in {math.prod(axes[k:]) for k in range(len(axes))}
    transposed = count == size or axes == [width, count]
    is_wrapped = is_axis or (size % width == 0 and not transposed) or not values.spellings
    if len(widths) > 1 or 1 in (width, count) or is_wrapped:
        return values
    advice = "transpose the table" if transposed else "write one sample a line"
    if width == size + 1:
        advice = "remove the extra column, or name it 'index' or 'label' in a header"
    raise FormatError(
        f"{values.where} has {counted(count, 'line')} of {counted(width, 'value')}, and a sample "
        f"of shape {request.tensor.shape} has {size:,}; {advice}"
    )
