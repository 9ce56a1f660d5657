"""Tables of numbers: which rows and columns are data, and how the rows make up samples."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

from qdsp.errors import FormatError
from qdsp.tensor import Shape, Tensor
from qdsp.tensor_files.text.cells import split_cells, with_hex_prefix
from qdsp.tensor_files.text.hex_dump import Line
from qdsp.tensor_files.text.numerals import Row, is_number, parse_rows
from qdsp.tensor_files.values import Values, integer_range, is_integer
from qdsp.text import counted

_INDEX_NAME = re.compile(r"|#|i|id|idx|index|n|no\.?|row|sample|unnamed: 0", re.IGNORECASE)
_LABEL_NAME = re.compile(r"labels?|class|target", re.IGNORECASE)
_MOST_TITLES = 10


def read_table(
    where: str, lines: Sequence[Line], tensor: Tensor, notes: list[str], *, is_hex: bool
) -> Values:
    rows = _data_rows(where, _rows(where, lines, tensor, notes, is_hex), tensor, notes)
    return parse_rows(where, rows, _shape(where, rows, tensor), tensor, notes)


def read_label_table(where: str, lines: Sequence[Line], tensor: Tensor, is_hex: bool) -> Values:
    """A table's column of labels, if its header names one, or else all of its data."""
    rows = _rows(where, lines, tensor, [], is_hex)
    rows = _label_column(rows) or _data_rows(where, rows, tensor, [], labels=True)
    widths = [len(row.cells) for row in rows]
    shape = (len(rows), widths[0]) if len(set(widths)) == 1 else (sum(widths),)
    return parse_rows(where, rows, shape, tensor, [])


def _rows(
    where: str, lines: Sequence[Line], tensor: Tensor, notes: list[str], is_hex: bool
) -> list[Row]:
    rows = with_hex_prefix(where, split_cells(where, lines, tensor, notes), is_hex, notes)
    if not rows:
        raise FormatError(f"{where} holds no numbers")
    return rows


def _label_column(rows: Sequence[Row]) -> list[Row]:
    """What lies under a heading such as `label`. A row that ends early has an empty cell."""
    for index, (header, following) in enumerate(pairwise(rows[:_MOST_TITLES])):
        named = _label_columns(header.cells)
        # The one word "Labels" may be a title, above a header or above rows of any width.
        is_title = len(header.cells) == 1 and len(following.cells) > 1
        if named and not is_title:
            return [Row(row.line, row.cells[named[0] :][:1] or [""]) for row in rows[index + 1 :]]
    return []


def _label_columns(names: Sequence[str]) -> list[int]:
    return [column for column, name in enumerate(names) if _LABEL_NAME.fullmatch(name)]


def _data_rows(
    where: str, rows: list[Row], tensor: Tensor, notes: list[str], labels: bool = False
) -> list[Row]:
    first = _first_data_row(rows)
    if first + 1 < len(rows) and not labels and _numbers_columns(where, rows[first:], tensor):
        first += 1
    if first:
        notes.append(f"Line {rows[first].line} was taken as the first line of data.")
    header, rows = rows[first - 1].cells if first else [], rows[first:]
    width = len(rows[0].cells)
    if any(len(row.cells) != width for row in rows):
        return rows
    names = header if len(header) == width else []
    _check_column_order(where, names)
    unwanted = {*_label_columns(names), *_descriptive_columns(names, rows)}
    kept = [column for column in range(width) if column not in unwanted]
    if len(kept) in (0, width) or (width == tensor.size and not labels):
        return rows
    notes.append("Columns that hold names, row numbers or labels were left out.")
    return [Row(row.line, [row.cells[column] for column in kept]) for row in rows]


def _first_data_row(rows: Sequence[Row]) -> int:
    """Skip titles and a header, but not a row of data that has a slip in it."""
    widths = {len(row.cells) for row in rows[len(rows) // 2 :]}
    for index, row in enumerate(rows):
        numbers = sum(map(bool, map(is_number, row.cells)))
        mostly = 2 * numbers >= len(row.cells)
        if numbers == len(row.cells) or (mostly and len(row.cells) in widths):
            return index
    return 0


def _numbers_columns(where: str, rows: Sequence[Row], tensor: Tensor) -> bool:
    """Whether the first row is the header 0, 1, 2, ... that pandas writes."""
    first, second = rows[0].cells, rows[1].cells
    names = first if first[0] else first[1:]
    if names != [str(column) for column in range(len(names))]:
        return False
    if not first[0]:
        return True
    if len(names) < 3 or len(names) != tensor.size or second[0] == str(len(names)):
        return False
    too_large = is_integer(tensor.dtype) and len(names) - 1 > integer_range(tensor.dtype)[1]
    if too_large or any("." in cell for cell in second):
        return True
    raise FormatError(
        f"{where}, line {rows[0].line}: 0, 1, 2, ... may be a header or a sample; remove it if "
        "it is a header (header=False in pandas), or else use .npy"
    )


def _descriptive_columns(names: Sequence[str], rows: Sequence[Row]) -> set[int]:
    """The columns that hold only words or, by their header, row numbers."""
    if not names and len(rows) == 1:
        return set()
    columns = range(len(rows[0].cells))
    words = {k for k in columns if not any(is_number(row.cells[k]) for row in rows)}
    return words | {0} if names and _INDEX_NAME.fullmatch(names[0]) else words


def _check_column_order(where: str, names: Sequence[str]) -> None:
    """Sorting columns by name puts f10 before f2."""
    numbered = [found for name in names if (found := re.fullmatch(r"(\D++)(\d{1,9})", name))]
    if len({found[1] for found in numbered}) == 1:
        for left, right in pairwise(numbered):
            if int(left[2]) > int(right[2]):
                raise FormatError(
                    f"{where}: column {left[0]} comes before {right[0]}; put the columns in the "
                    "model's order, or remove the header if they are"
                )


def _shape(where: str, rows: Sequence[Row], tensor: Tensor) -> Shape:
    """Rows may be samples, or a sample may be wrapped over several, but never a guess."""
    widths = [len(row.cells) for row in rows]
    total, width, size = sum(widths), widths[0], tensor.size
    if not all(is_number(cell) for cell in {cell for row in rows for cell in row.cells}):
        return (total,)  # The cell that is not a number makes the better message.
    if len(set(widths)) > 1:
        if total != size:
            _check_wrapping(where, rows, size)
        return (total,)
    if width == size:
        return (len(rows), width)
    if 1 in (width, len(rows)) or rows[0].cells[0][:2] in ("0x", "0X"):
        return (total,)
    axes = [length for length in tensor.shape if length > 1]
    if width in {math.prod(axes[k:]) for k in range(len(axes))}:
        return (total,)
    transposed = len(rows) == size or axes == [width, len(rows)]
    if size % width == 0 and total % size == 0 and not transposed:
        return (total,)
    advice = "transpose the table" if transposed else "write one sample a line"
    if width == size + 1:
        advice = "remove the extra column, or name it 'index' or 'label' in a header"
    raise FormatError(
        f"{where} has {counted(len(rows), 'line')} of {counted(width, 'value')}, and a sample of "
        f"shape {tensor.shape} has {size:,}; {advice}"
    )


def _check_wrapping(where: str, rows: Sequence[Row], size: int) -> None:
    """A line may be shorter than the others only where it ends a sample."""
    widths = [len(row.cells) for row in rows]
    usual, total = max(set(widths), key=lambda width: (widths.count(width), width)), 0
    for row, width in zip(rows, widths, strict=True):
        total += width
        if width > usual or (width < usual and total % size):
            raise FormatError(
                f"{where}, line {row.line} has {counted(width, 'value')} where other lines have "
                f"{usual:,}; a sample has {size:,}"
            )
