"""Opens a file, a folder or a mapping, as either one array or a group of named members."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from qdsp.errors import FormatError
from qdsp.files import as_path, read_bytes, reading
from qdsp.formats.c_array import CArray, decode, find_arrays
from qdsp.limits import MAX_TEXT_BYTES
from qdsp.tensor import Tensor
from qdsp.tensor_files import binary
from qdsp.tensor_files.text.hex_dump import Line, dumped_bytes
from qdsp.tensor_files.text.nested import read_c_array, read_printout
from qdsp.tensor_files.text.table import read_label_table, read_table
from qdsp.tensor_files.values import Values, in_memory

# The format version of the files that `qdsp export` writes.
EXPORT_VERSION = 1
RAW_SUFFIXES = (".bin", ".raw", ".pcm")
_C_SUFFIXES = (".h", ".hh", ".hpp", ".c", ".cc", ".cpp", ".inc")
_OTHER_SUFFIXES = (".npy", ".npz", ".csv", ".tsv", ".txt", ".dat", ".hex", ".json", ".log", "")
_MAX_FOLDER_DEPTH = 3
# A spreadsheet's #N/A, #DIV/0! or #### is a bad value, not a comment.
_COMMENT = re.compile(
    r"(?:^|[ \t])(?:#(?!#*+[,;\t]|N/[AV]|NV\b|[A-Z/0]++[!?])|//|```).*", re.MULTILINE
)
_LOGGED_ROLE = re.compile(
    r"^ *+(in|out)(?:put)?s?(?![a-z])[^\n:=]{0,20}[:=] *+[-\d\[]", re.IGNORECASE | re.MULTILINE
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_PLAIN_CHARACTERS = {0x2212: "-", 0xA0: " ", 0xFEFF: None, 0x200B: None, 0x1A: None}


@dataclass(frozen=True)
class Request:
    """The tensor to be read, which gives raw bytes and text their type and shape."""

    tensor: Tensor
    role: str
    notes: list[str]


Reader = Callable[[Request], Values]


@dataclass(frozen=True)
class Group:
    """A folder, an archive, a mapping or C source. A member is opened only when it is chosen."""

    where: str
    members: Mapping[str, Callable[[], "Group | Reader"]]
    # In a folder or in C source, several members may be samples of one tensor.
    is_series: bool


def open_source(source: Any, where: str = "the array") -> Group | Reader:
    """Open a path, a mapping of names to sources, or something array-like."""
    if isinstance(source, str | os.PathLike):
        return _open_path(as_path(source), 0)
    if isinstance(source, Mapping):
        members = {
            str(key): partial(open_source, source[key], f"the array {key!r}") for key in source
        }
        return Group("the mapping", members, is_series=False)
    return lambda _: in_memory(where, source)


def _open_path(path: Path, depth: int) -> Group | Reader:
    with reading(path):
        if path.is_dir():
            return _open_folder(path, depth)
        # A pipe can be read only once.
        piped = None if path.is_file() else read_bytes(path, MAX_TEXT_BYTES)
        head = _head(path) if piped is None else piped
    suffix = path.suffix.lower()
    if not head:
        raise FormatError(f"{path} is empty")
    if head.startswith(binary.NPY_MAGIC):
        return lambda _: binary.read_npy(path, piped)
    if suffix in RAW_SUFFIXES:
        if piped is not None:
            return lambda request: binary.from_bytes(str(path), piped, request.tensor)
        return lambda request: binary.read_raw(path, request.tensor, request.notes)
    if head.startswith(binary.ZIP_MAGICS):
        return _open_npz(path, piped)
    if suffix in (".npy", ".npz"):
        raise FormatError(f"{path} does not start as a {suffix} file does; it may be damaged")
    if _CONTROL.search(decode(head[:4096])):
        raise FormatError(
            f"{path} is not .npy, .npz or text. If it holds the tensor's raw bytes, name it .bin"
        )
    return _open_text(path, decode(piped or read_bytes(path, MAX_TEXT_BYTES)))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _open_folder(path: Path, depth: int) -> Group:
    if depth >= _MAX_FOLDER_DEPTH:
        raise FormatError(f"{path} lies more than {_MAX_FOLDER_DEPTH} folders deep")
    members: dict[str, Callable[[], Group | Reader]] = {}
    for entry in sorted(path.iterdir(), key=_natural_order):
        if entry.name.lower().startswith((".", "__", "readme", "license")):
            continue
        is_data = entry.suffix.lower() in RAW_SUFFIXES + _C_SUFFIXES + _OTHER_SUFFIXES
        if is_data or entry.is_dir():
            members[entry.name] = partial(_open_path, entry, depth + 1)
    return Group(str(path), members, is_series=True)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", path.name.lower())
    return [int(piece) if k % 2 else piece for k, piece in enumerate(pieces)], path.name


def _open_npz(path: Path, piped: bytes | None) -> Group:
    def member(name: str) -> Reader:
        return lambda _: binary.read_npz_member(path, name, piped)

    names = binary.npz_members(path, piped)
    if not names:
        raise FormatError(f"{path} is a zip archive with no .npy array in it; save .npz or CSV")
    if {"qdsp_version.npy", "format_version.npy"} <= set(names):
        _check_export_version(binary.read_npz_member(path, "format_version.npy", piped))
    return Group(str(path), {name[:-4]: partial(member, name) for name in names}, is_series=False)


def _check_export_version(version: Values) -> None:
    found = version.flat[0 : min(version.size, 2)].tolist()
    if found != [EXPORT_VERSION]:
        raise FormatError(
            f"{version.where} is {found[0]}, and this qdsp reads exports of version "
            f"{EXPORT_VERSION}; upgrade qdsp"
        )


def _open_text(path: Path, text: str) -> Group | Reader:
    def member(array: CArray) -> Reader:
        where = f"{path}[{array.name}]"
        return lambda request: read_c_array(where, array, request.tensor, request.notes)

    text = text.replace("\r\n", "\n").replace("\r", "\n").translate(_PLAIN_CHARACTERS)
    try:
        arrays = [a for a in find_arrays(text) if not a.is_string or "\\" in a.body]
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    members = {array.name: partial(member, array) for array in arrays}
    if len(members) < len(arrays):
        raise FormatError(f"{path} defines an array twice (#if is not evaluated); keep one")
    if members:
        return Group(str(path), members, is_series=True)
    if path.suffix.lower() in _C_SUFFIXES and re.search(r"\bextern\b", text):
        raise FormatError(f"{path} only declares its arrays; name the file that defines them")
    return partial(_read_text, str(path), text, path.suffix.lower() == ".hex")


def _read_text(where: str, text: str, is_hex: bool, request: Request) -> Values:
    tensor, notes = request.tensor, request.notes
    if (data := dumped_bytes(where, _lines(where, text))) is not None:
        return binary.from_bytes(where, data, tensor)
    text = _COMMENT.sub("", text)
    lines = _lines(where, text)
    if len({role.lower() for role in _LOGGED_ROLE.findall(text)}) > 1:
        raise FormatError(f"{where} logs both inputs and outputs; keep the lines of one of them")
    if printed := read_printout(where, text, tensor, notes):
        return printed
    if request.role == "label":
        return read_label_table(where, lines, tensor, is_hex)
    return read_table(where, lines, tensor, notes, is_hex=is_hex)


def _lines(where: str, text: str) -> list[Line]:
    numbered = enumerate(text.split("\n"), 1)
    lines = [(number, line.strip(" ")) for number, line in numbered if line.strip()]
    if not lines:
        raise FormatError(f"{where} holds no numbers")
    return lines
