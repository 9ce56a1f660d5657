"""The one rule by which tables and logs are read.

Lines are split into runs of numbers, and runs whose labels have one shape make a field. The data
is the field, or the set of fields, that best makes whole tensors; `_best` has the tests. It is an
error if two pass them all, or if a line starts like the data and cannot be read.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, groupby, islice, pairwise

from qdsp.errors import FormatError
from qdsp.tensor import Tensor
from qdsp.tensor_files.text import fields
from qdsp.tensor_files.text.fields import Run, counts_lines, shape_of
from qdsp.tensor_files.text.numerals import FLAGS, Line, is_number, parse_rows
from qdsp.tensor_files.values import Request, Values, mostly_fit

_MAY_BE_HEX = re.compile(r"(?<![\w.])(?:\d*+[a-f][0-9a-f]*+|\d{8,}+)(?![\w.])", FLAGS).search
_MOST_READINGS = 4
_PADDING = " \t,;|\"'[]{}"


class _Candidate:
    """Runs that may be the data. `values` is None if they cannot be read, and `error` says why."""

    def __init__(self, where: str, tensor: Tensor, radix: int, runs: list[Run]) -> None:
        self.runs, self.radix, self.label = runs, radix, runs[0].label
        self.cells = [cell for run in runs for cell in run.cells]
        self.values, self.error = None, ""
        try:
            ordered = fields.in_index_order(where, runs, tensor.size)
            lines = groupby(ordered, lambda run: run.line)
            rows = [(line, [cell for run in group for cell in run.cells]) for line, group in lines]
            note = "Values were put in the order of their indices." if ordered != runs else ""
            self.values = parse_rows(where, rows, tensor, radix).noting(note)
        except FormatError as error:
            self.error = str(error)
        self.size = self.values.size if self.values else len(self.cells)
        self.fits = not self.values or mostly_fit(self.values.flat[0 : self.size], tensor.dtype)
        self.start = " ".join(c for run in runs[:9] if run.line == runs[0].line for c in run.cells)
        self.shown = f"{self.start[:40]!r} on line {runs[0].line}"


def read_lines(where: str, lines: Sequence[Line], request: Request, name: str) -> list[Values]:
    """The tensor's values, flat. `name` is a pattern for a label that announces them.

    A dump, whose number of samples is known, may have several readings for the model to judge.
    """
    tensor, found = request.tensor, list[_Candidate]()
    may_be_hex = not request.radix and any(_MAY_BE_HEX(text) for _, text in lines)
    for radix in (request.radix or 10, 16)[: 1 + may_be_hex]:
        made = _candidates(partial(_Candidate, where, tensor, radix), lines, radix, request)
        found += (it for it in made if radix == (request.radix or 10) or _looks_like_hex(it))
    if not found:
        raise FormatError(f"{where} holds no numbers")
    best = _best(found, request, name)
    first = max(best, key=lambda it: (it.size, not it.error, -it.radix))
    _refuse_damaged_lines(where, lines, first)
    if not first.values:
        raise FormatError(first.error)
    rivals = [
        it for it in found if it in best or (it.fits and it.size == request.count * tensor.size)
    ]
    rivals = [it for it in rivals if it.radix == first.radix and it is not first]
    if rivals and not request.count:
        raise FormatError(
            f"{where}: the values may be those such as {first.shown}, or those such as "
            f"{rivals[0].shown}; choose with --match REGEX, capturing them in a group"
        )
    readings, texts = [], dict(lines)
    for it in [first, *rivals][:_MOST_READINGS]:
        has_more = len(re.findall(r"\d", texts[it.runs[0].line])) > len(re.findall(r"\d", it.start))
        note = f"Read values such as {it.shown}, and no other numbers; --match chooses others."
        for values in _in_each_radix(where, it, request):
            readings.append(values.noting(note if rivals or has_more else ""))
    return readings


def _looks_like_hex(data: _Candidate) -> bool:
    """Among cells of uneven width, a single one with a letter is a slip or a header."""
    lettered = islice(filter(_MAY_BE_HEX, data.cells), 2)
    return len(list(lettered)) > (len(set(map(len, data.cells))) > 1)


def _candidates(
    make: Callable[[list[Run]], _Candidate], lines: Sequence[Line], radix: int, request: Request
) -> Iterator[_Candidate]:
    """Each field, and each way in which several fields may make tensors together."""
    size, groups = request.tensor.size, dict[tuple[object, ...], list[list[Run]]]()
    found = fields.find_fields(lines, radix)
    by_first_line = {runs[0].line: runs for runs in found}
    for runs in found:
        width, shape = len(runs[0].cells), shape_of(runs[0].label)
        is_even = all(len(run.cells) == width for run in runs)
        # A line may start with its number, and a device may add one more number at either end.
        is_numbered = counts_lines("", [run.cells[0] for run in runs])
        if is_even and width == size + 1 and (is_numbered or len(runs) == request.count):
            for kept in (slice(1, None), slice(-1))[: 2 - is_numbered]:
                yield make([run._replace(cells=run.cells[kept]) for run in runs])
            continue
        yield (it := make(runs))
        # Often only the first line of a long tensor has its name.
        rest = by_first_line.get(runs[0].line + 1, runs)
        is_rest = rest is not runs and shape.startswith(shape_of(rest[0].label))
        if is_rest and width >= max(len(rest[0].cells), 2):
            yield make(sorted(runs + rest))
        if is_even and shape and width <= size and it.fits and not counts_lines(it.label, it.cells):
            mark = shape.endswith((":", "=")) and shape[-1], size == 1 and "#" in shape
            for key in [(False, mark, width), (True, mark, len(runs))][: 1 + (width < size)]:
                groups.setdefault(key, []).append(runs)
    for (are_pieces, *_), group in groups.items():
        # Each line may have a label of its own, such as a file's name, unless two take turns.
        turns = sorted(
            (run.line, k) for k, runs in enumerate(sorted(group, key=len)[-2:]) for run in runs
        )
        take_turns = all(a[1] != b[1] for a, b in pairwise(turns)) and (
            len(turns) > 3 or turns[0][0] == turns[-1][0]
        )
        if not are_pieces and len(group) > 1 and not take_turns:
            yield make(sorted(chain(*group)))
        # Each value may have a label of its own, as in `yes=3 no=5`.
        ends = list(accumulate((len(runs[0].cells) for runs in group), initial=0))
        for k, start in enumerate(ends if are_pieces and len(group) < size + 8 else ()):
            if start + size in ends:
                yield make([*chain(*zip(*group[k : ends.index(start + size)], strict=True))])


def _best(found: list[_Candidate], request: Request, name: str) -> list[_Candidate]:
    """Each test in turn keeps the candidates that pass it, unless none does."""
    size = request.tensor.size
    tests: list[Callable[[_Candidate], object]] = [
        lambda it: it.size >= size and re.search(name, it.label),
        lambda it: it.fits and it.size == request.count * size,
        lambda it: 8 * it.size >= most,
        lambda it: it.fits,
        lambda it: 4 * it.size > 3 * most,
        lambda it: it.values and it.values.lines[0][1] == size,
        lambda it: it.size % size == 0,
        lambda it: not counts_lines(it.label, it.cells),
        # A number in brackets of its own, such as `I (1234)`, is an aside.
        lambda it: not re.search(r"(?:^|[^:= ]) *[(\[] *$", it.label),
        lambda it: len(set(it.cells)) > 1,
        lambda it: request.tensor.dtype.kind == "f" and any("." in cell for cell in it.cells),
    ]
    for test in tests:
        most = max(it.size for it in found)
        found = [it for it in found if len(found) > 1 and test(it)] or found
    return found


def _refuse_damaged_lines(where: str, lines: Sequence[Line], data: _Candidate) -> None:
    """A line with the data's label and number of words is data, unless it is mostly words."""
    used, first = {run.line for run in data.runs}, data.runs[0]
    tail = re.sub(r"\d+", r"\\d+", re.escape("".join(data.label.strip(_PADDING).split()[-1:])))
    parts = {
        n: re.split(tail or "^", text, maxsplit=1)
        for n, text in lines
        if n == first.line or n not in used
    }
    words = {n: fields.split_cells(it[1].strip(_PADDING)) for n, it in parts.items() if it[1:]}
    for number, found in words.items():
        cells, is_inside = found[: len(first.cells)], first.line < number < data.runs[-1].line
        bad = [k for k, cell in enumerate(cells) if not is_number[data.radix](cell)]
        numeric = sum(bool(re.match(r"#|.*\d|[a-f]{2}$", cell)) for cell in cells)
        is_alike = number not in used and len(found) == len(words.get(first.line, ()))
        is_header = len(bad) == len(cells) and number < first.line and not tail
        if bad and is_alike and not is_header and 2 * (numeric + is_inside) > len(cells):
            problem = f"value {bad[0] + 1}: {cells[bad[0]][:40]!r} is not a number"
            raise FormatError(f"{where}, line {number}, {problem}; mend it, or use --match")


def _in_each_radix(where: str, data: _Candidate, request: Request) -> Iterator[Values]:
    """Digits alone may be hex too, and hex of uneven width may have lost a character."""
    digits, widths = 2 * request.tensor.dtype.itemsize, set(map(len, data.cells))
    short = [run.line for run in data.runs for cell in run.cells if len(cell) < digits]
    is_padded = any(cell[:1] == "0" and len(cell) == digits for cell in data.cells)
    is_open = not request.radix and max(widths) == digits
    are_digits = is_open and (digits == 2 or not short) and all(map(str.isdigit, data.cells))
    are_digits = are_digits and any(len(cell.lstrip("0")) > 1 for cell in data.cells)
    doubt = ""
    if is_open and data.radix == 16 and short and (is_padded or len(short) == 1):
        doubt = f"{where}, line {short[0]}: a hex value lacks a digit, or else give --radix 16"
    elif (are_digits and is_padded) or (is_open and data.start.startswith("f0 f1")):
        doubt = f"{where}: {data.shown} may be decimal or hex; give --radix 10 or --radix 16"
    if data.values:
        note = "The digits were read as decimal. If they are hex, give --radix 16."
        yield replace(data.values, doubt=doubt).noting(note if are_digits else "")
    if are_digits and (in_hex := _Candidate(where, request.tensor, 16, data.runs).values):
        yield in_hex.noting("They may also be decimal; --radix chooses.")
