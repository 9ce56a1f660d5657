"""A text file, whose lines may hold several tensors under names such as `layer 3` or `out`."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from qdsp.errors import FormatError
from qdsp.tensor_files.binary import from_bytes
from qdsp.tensor_files.text import table
from qdsp.tensor_files.text.hex_dump import dumped_bytes
from qdsp.tensor_files.text.nested import read_printout
from qdsp.tensor_files.text.numerals import Line, parse_rows
from qdsp.tensor_files.text.rule import read_lines
from qdsp.tensor_files.values import Request, Values
from qdsp.text import counted

_LAYER = re.compile(
    r"(?<![a-z])(?:(layer|op|operator|node|(?-i:L(?=\d)))[ _#=\[]{0,2}"
    r"|(tensor|(?-i:T(?=\d)))[ _#=]{0,2})(\d{1,9})(?![\d.])(?!:\d\d:)\]?",
    re.IGNORECASE,
)
_ROLE = re.compile(
    r"(?<![a-z])(in(?:put|(?<!\w in)|(?=\d* *[:=\[]))|out(?:put)?)s?"
    r"(?:[ _]?(?:data|values?|tensor|buf|buffer|features|scores))?(?:[ _\[#]?(\d{1,9})\]?)?"
    r"""(?=(?: *+[\[(][^\])]{0,60}[\])]){0,9}["']? *+(?:[:=]|$)|[ ,]++[-+]?\d)""",
    re.IGNORECASE,
)
_HAS_VALUES = re.compile(r"[:=][ \[{]*+[-+]?\d")
_WORD = re.compile(r"\b(?![0-9a-f]+\b|nan|inf)[a-z]\w*", re.IGNORECASE)
# A spreadsheet's #N/A, #DIV/0! or #### is a bad value, and `sample #3` is a label.
_COMMENT = re.compile(
    r"(?:^#|[ \t]#(?!\d))(?!#*+[,;\t]|N/[AV]|NV\b|[A-Z/0]++[!?]).*|(?:^|\s)(?://|```).*"
)
# A logger's hex dump: perhaps an address, the bytes, and the same bytes as characters.
_HEX_DUMP = re.compile(
    r"(0x\w{8} )? {0,9}((?:\b[0-9a-f]{2} ++){2,32}|\b[0-9a-f]{2} {8,}+)\|.{0,18}$", re.IGNORECASE
)
_ELLIPSIS = re.compile(r"\d,? +\.\.\.,? +-?\d|\],?\s+\.\.\.")
_NUMPY_SCALAR = re.compile(r"\bnp\.\w+\(([^()\[]*+)\)")

# "input", "output", "layer" or "tensor", and the number that follows that word.
Name = tuple[str, int | None]


class _Part(NamedTuple):
    """A line, or the part of one that has a name to itself."""

    line: int
    text: str
    # Its own name, or else the last one above it.
    name: Name | None
    # False if it has words of its own, and so may have nothing to do with the name above it.
    is_certain: bool


class Log:
    """Reads a tensor from the lines that may hold it."""

    def __init__(self, where: str, lines: Sequence[Line], radix: int | None) -> None:
        self.where, self._lines, self._radix = where, lines, radix
        self._parts = list(_named_parts(lines))
        self.names = list(dict.fromkeys(part.name for part in self._parts if part.name))

    def __call__(self, request: Request) -> Values:
        """The one reading of the tensor, in whole samples."""
        values = self.readings(request)[0]
        if values.doubt:
            raise FormatError(values.doubt)
        if not values.lines:
            return values
        is_shared = len({part.line for part in self._parts}) < len(self._parts)
        others = len({kind for kind, _ in self.names}) > 1 and is_shared
        values = values.noting(f"Only the {request.role} of each line was read." if others else "")
        return table.in_rows(values, request).noting(self.left_out(dict(values.lines)))

    def section(self, name: Name) -> "Log":
        """The lines under one name."""
        lines = _joined(part for part in self._parts if part.name == name)
        return Log(f"{self.where}, {name[0]} {name[1]}", lines, self._radix)

    def without(self, taken: Collection[int]) -> "Log":
        """The lines that are left for the output, when these have been read as other tensors."""
        free = (p for p in self._parts if p.line not in taken or (p.name or "-")[0] == "output")
        return Log(self.where, _joined(free), self._radix)

    def readings(self, request: Request) -> list[Values]:
        """Each way to read the tensor. Values from the rule for logs are flat."""
        where, lines = self.where, self._lines_of(request.role)
        if not lines:
            raise FormatError(f"{where} holds no numbers for the {request.role}")
        radix = 10 if request.role == "label" else None
        request = replace(request, radix=request.radix or self._radix or radix)
        if request.match:
            lines = _matching(where, lines, request.match)
        elif (data := dumped_bytes(where, lines)) is not None:
            return [from_bytes(where, data, request)]
        text = "\n".join(_COMMENT.sub("", _without_characters(text)) for _, text in lines)
        text = _NUMPY_SCALAR.sub(r"\1", text)
        if "..." in text and _ELLIPSIS.search(text):
            raise FormatError(
                f"{where} leaves values out ('...'); print array.tolist(), or use np.save"
            )
        if request.radix != 16 and (printed := read_printout(where, text.strip(), request.tensor)):
            return [printed]
        text = table.with_decimal_points(where, text, request).replace("...", " ...")
        # The rows of a nested list on one line are one run of values.
        text = re.sub(r"(?m)[\[{]{2}.*", lambda it: re.sub(r"[\]}]+,? *[\[{]+", ",", it[0]), text)
        lines = [
            (n, row) for (n, _), row in zip(lines, text.split("\n"), strict=True) if row.strip()
        ]
        names, rows = table.find_header(where, lines, request.tensor.size)
        labels = [k for k, name in enumerate(names) if table.LABEL_NAME.fullmatch(name)]
        if request.role == "label" and labels:
            column = [(line, cells[labels[0] :][:1] or [""]) for line, cells in rows]
            return [parse_rows(where, column, request.tensor)]
        short = request.role.removesuffix("put")
        label = rf"(?i)(?<![a-z])(?:{request.role}s?|{short}(?=[^a-z]*[:=]))[^a-z]*$"
        if request.match and not request.match.groups:
            label = request.match.pattern
        lines = table.data_columns(names, rows, request) if names else lines
        return read_lines(where, lines, request, label)

    def lines_with_digits(self) -> int:
        return sum(not p.is_certain and bool(re.search(r"\d", p.text)) for p in self._parts)

    def left_out(self, used: Collection[int]) -> str:
        """A note on the lines that were not read, if there are any."""
        rest = [line for line in self._lines if line[0] not in used and line[1].strip(",;|\t")]
        if not rest:
            return ""
        number, text = next((line for line in rest if re.search(r"\d", line[1])), rest[0])
        return f"Left out {counted(len(rest), 'other line')}, such as line {number}: {text[:60]!r}."

    def _lines_of(self, role: str) -> Sequence[Line]:
        """If some lines have the role's name, those that certainly have another are left out."""
        if not any(p.name and p.name[0] == role and re.search(r"\d", p.text) for p in self._parts):
            return self._lines
        return _joined(p for p in self._parts if not p.is_certain or (p.name or "-")[0] == role)


def _joined(parts: Iterable[_Part]) -> list[Line]:
    lines = groupby(parts, lambda part: part.line)
    return [(number, "".join(part.text for part in group)) for number, group in lines]


def _named_parts(lines: Sequence[Line]) -> Iterator[_Part]:
    above: Name | None = None
    words: set[str] = set()
    for number, text in lines:
        names = _names_in(text)
        if not names:
            yield _Part(number, text, above, bool(above) and words.issuperset(_WORD.findall(text)))
            continue
        words = set(_WORD.findall(text))
        for (start, above), (stop, _) in zip(names, [*names[1:], (None, None)], strict=True):
            # The name's number must not run into the values, as in `layer 3 10 20`.
            part = _LAYER.sub(lambda it: re.sub(r"\W+(?=\d)|\]", "_", it[0]), text[start:stop])
            yield _Part(number, part, above, True)


def _names_in(text: str) -> list[tuple[int, Name]]:
    """Each name in the line, and where its part starts."""
    if not _WORD.search(text):
        return []
    roles = list(_ROLE.finditer(text))
    layer = _LAYER.search(text)
    if layer and (layer[1] or not roles):
        # What goes into a layer is not what comes out of it.
        is_input = any(role[1].lower().startswith("in") for role in roles[-1:])
        return [(0, ("operand" if is_input else "layer" if layer[1] else "tensor", int(layer[3])))]
    names: list[tuple[int, Name]] = []
    for role in roles:
        if not names or _HAS_VALUES.search(text, names[-1][0], role.start()):
            kind = "input" if role[1].lower().startswith("in") else "output"
            names.append((role.start() if names else 0, (kind, int(role[2]) if role[2] else None)))
    return names


def _without_characters(text: str) -> str:
    if "|" not in text or len(text) > 300:
        return text
    return _HEX_DUMP.sub(lambda it: f" {it[1].strip()}: {it[2]}" if it[1] else f" {it[2]}", text)


def _matching(where: str, lines: Sequence[Line], pattern: re.Pattern[str]) -> list[Line]:
    kept = []
    for number, text in lines:
        if found := list(pattern.finditer(text)):
            captured = " ".join(group for it in found for group in it.groups() if group)
            kept.append((number, captured if pattern.groups else text))
    if not kept:
        raise FormatError(f"{where} has no line that matches {pattern.pattern!r}")
    return kept
