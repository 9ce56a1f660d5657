"""Splits lines into runs of numbers, and groups the runs by the shape of the text before them."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from qdsp.errors import FormatError
from qdsp.tensor_files.text.numerals import FLAGS, NUMBER, Line

INDEX_NAME = re.compile(r"|[#iknt]|idx?|index|no\.|row|run|sample|frame|time\w*|unnamed: 0", FLAGS)
# A label for numbers that describe the data, and are not part of it.
SUMMARY = re.compile(r".*\b(?:total|count|sum|mean|average|median|shape|dim)s?\W*", FLAGS)
split_cells = re.compile(r"""[ \t"'|]*+[,;][ \t"'|]*+|[ \t"'|]++""").split

# A number is part of a label if it is in a time, a subscript or a word, or before `:` or `=`.
_CLOCK = r"(?<!\d)\d++:\d\d(?::\d\d(?:\.\d++)?|\.\d{3}\b)(?:,\d{3}(?=[\] ]))?"
_SUBSCRIPT = r"(?:\[[\d, ]{1,40}+\]){1,8}+ *+[:=]|(?<=\w)(?:\[\d++\])++"
_ALONE = r"(?<![\w.+\-*^/#$<\ufffd]){}(?![\w.+\-*^/%:>\ufffd]| *+=(?!>))"
# A word or an empty cell between two numbers stays in the run, so that it is reported.
_BETWEEN = r"""(?:[,;][^\s,;:=\[\]{}]{0,40}+(?=[,;])){0,9}?[ \t,;|"']++"""
_RUNS = {
    radix: re.compile(f"{_CLOCK}|{_SUBSCRIPT}|({number}(?:{_BETWEEN}{number})*+)", FLAGS)
    for radix, number in zip(NUMBER, map(_ALONE.format, NUMBER.values()), strict=True)
}
_INDEX = re.compile(r"((?:\[[\d, ]{1,40}\])+|(?<![\d:.])\d{1,9}(?=\)? *[:=]))[) :=\[{]*$")


class Run(NamedTuple):
    """Numbers with only separators between them, and the text that leads up to them."""

    line: int
    label: str
    cells: list[str]


def find_fields(lines: Sequence[Line], radix: int) -> list[list[Run]]:
    """The runs of each field: those at one place in their lines, whose labels have one shape."""
    fields: dict[tuple[int, str], list[Run]] = {}
    for number, text in lines:
        place, shape, end = 0, "", 0
        for found in (found for found in _RUNS[radix].finditer(text) if found[1]):
            run = Run(number, text[end : found.start()][-200:], split_cells(found[1]))
            own, end = shape_of(run.label), found.end()
            # A label that comes again, as in `x[0]=1 x[1]=2`, does not start another field.
            if not (own and f" {shape}".endswith((f" {own}", f":{own}"))):
                place, shape = place + 1, own
            fields.setdefault((place, shape), []).append(run)
    return [runs for (_, shape), runs in fields.items() if not SUMMARY.fullmatch(shape)]


@lru_cache(1024)
def shape_of(label: str) -> str:
    """The label with `#` for each number, and without offsets, padding or outer brackets."""
    label = re.sub(r"\b(?:0x)?[0-9a-f]*\d[0-9a-f]*\b|\d+", "#", re.sub(r"\+\d+", "", label))
    return re.sub(r"(?<=\[) ", "", " ".join(label.split())).strip(" ,;|\"'()[]{}")


def counts_lines(label: str, cells: Sequence[str]) -> bool:
    """Whether the cells number or time the lines. After a name such as `x:` they may be a ramp."""
    name = re.search(r"(\w+) *([:=]?) *$", label[-40:])
    if not all(cell.isdigit() and len(cell) < 20 for cell in cells):
        return False
    numbers = list(map(int, cells))
    if name and (name[2] or INDEX_NAME.fullmatch(name[1])):
        return bool(INDEX_NAME.fullmatch(name[1])) and numbers == sorted(numbers)
    return (
        len(cells) > 2
        and numbers[0] < 2
        and numbers == [*range(numbers[0], numbers[-1] + 1)[: len(cells) + 1]]
    )


def in_index_order(where: str, runs: list[Run], size: int) -> list[Run]:
    """Runs such as `x[3] = 5` in the order of their indices, which may start again and again."""
    rounds: list[dict[tuple[int, ...], Run]] = [{}]
    for run in runs:
        found = _INDEX.search(run.label[-60:])
        if not found or (len(run.cells) > 1 and "[" not in found[1]):
            return runs
        index = tuple(map(int, re.findall(r"\d+", found[1])))
        rounds += [{}] if index in rounds[-1] else []
        rounds[-1][index] = run
    axes = list(zip(*rounds[0], strict=False))
    if not axes or min(axes[-1]) > 1:
        return runs
    count = math.prod(max(axis) - min(axis) + 1 for axis in axes)
    for indexed in rounds if size > 1 and len(runs[0].cells) == 1 else ():
        if len(indexed) != count or indexed.keys() != rounds[0].keys():
            line = min(indexed.values()).line
            raise FormatError(f"{where}, from line {line} on: an index is missing or repeated")
    return [run for indexed in rounds for _, run in sorted(indexed.items())]
