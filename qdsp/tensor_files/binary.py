"""Tensor files that are not text: .npy, .npz and raw bytes. Nothing is ever unpickled."""

import io
import math
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from qdsp.errors import FormatError
from qdsp.files import reading
from qdsp.limits import MAX_RANK, MAX_TENSOR_BYTES
from qdsp.tensor import Array, Shape
from qdsp.tensor_files.values import OnDisk, Request, Values, is_integer
from qdsp.text import counted

NPY_MAGIC = npy.MAGIC_PREFIX
ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")

# A compressed array is unpacked into memory, so a large one that packs too well is refused.
_ALWAYS_UNPACKED_BYTES = 1 << 26
_MAX_COMPRESSION = 200
_BLOCK_BYTES = 1 << 20
_MAX_HEADER_BYTES = 10_000
_ZIP_ENTRY = struct.Struct("<26xHH")


def read_npy(path: Path, piped: bytes | None = None) -> Values:
    """The array in a .npy file, left on disk unless its bytes are given."""
    if piped is not None:
        return _read_array(str(path), io.BytesIO(piped), len(piped), None)
    with reading(path), path.open("rb") as file:
        return _read_array(str(path), file, path.stat().st_size, (path, 0))


def npz_members(path: Path, piped: bytes | None = None) -> list[str]:
    with _archive(path, piped) as archive:
        return [name for name in archive.namelist() if name.endswith(".npy")]


def read_npz_member(path: Path, name: str, piped: bytes | None = None) -> Values:
    """One array of a .npz file, left on disk if it is not compressed."""
    where = f"{path}[{name.removesuffix('.npy')}]"
    with _archive(path, piped) as archive:
        member = archive.getinfo(name)
        _refuse_bomb(where, member)
        with archive.open(member) as file:
            # Reading to the end verifies the checksum and gives the true size.
            size = sum(map(len, iter(lambda: file.read(_BLOCK_BYTES), b"")))
        on_disk = piped is None and member.compress_type == zipfile.ZIP_STORED
        with archive.open(member) as file:
            return _read_array(where, file, size, (path, _start(path, member)) if on_disk else None)


def read_raw(path: Path, request: Request) -> Values:
    """A file of nothing but the tensor's own bytes, sample after sample."""
    dtype = request.tensor.dtype
    with reading(path):
        count = _count_elements(str(path), path.stat().st_size, request)
    flat = OnDisk(str(path.absolute()), 0, dtype)
    values = Values(str(path), flat, (count,), (f"Raw bytes were read as little-endian {dtype}.",))
    if other := _likelier_type(flat[0 : min(count, 1 << 14)], count * dtype.itemsize):
        return values.noting(
            f"Those bytes look like {other} values, not {dtype}. If they are, this result is "
            "wrong: save them as .npy, which records the type."
        )
    return values


def from_bytes(where: str, data: bytes, request: Request) -> Values:
    """The tensor's own bytes, found in a dump or a C array."""
    count = _count_elements(where, len(data), request)
    return Values(where, np.frombuffer(data, request.tensor.dtype), (count,))


def _count_elements(where: str, size: int, request: Request) -> int:
    tensor = request.tensor
    # A device may have dumped only the start of a tensor.
    if size % (tensor.dtype.itemsize if request.count else tensor.nbytes):
        raise FormatError(
            f"{where} holds {counted(size, 'byte')}, not a whole number of samples: one sample of "
            f"shape {tensor.shape} and type {tensor.dtype} takes {tensor.nbytes:,}"
        )
    return size // tensor.dtype.itemsize


def _likelier_type(head: Array, size: int) -> str | None:
    """A wider type, if its values would be of ordinary size or would vary smoothly."""
    data = head.view(np.uint8)
    for dtype in map(np.dtype, ("float64", "float32", "int64", "int32", "int16")):
        if dtype.itemsize <= head.itemsize or size % dtype.itemsize:
            continue
        words = data[: data.size // dtype.itemsize * dtype.itemsize].view(dtype)
        words = words[words.view(f"u{dtype.itemsize}") != 0]
        if len(words) < (8 if dtype.kind == "f" else 32):
            continue
        if dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                ordinary = (abs(words) > 2.0**-26) & (abs(words) < 2.0**18)
            if ordinary.mean() > 0.95:
                return dtype.name
        elif is_integer(head.dtype):
            # The high part of a wider integer moves much less than its low part.
            parts = words.view(f"i{head.itemsize}").reshape(len(words), -1).astype(float)
            moves = abs(np.diff(parts, axis=0)).mean(axis=0)
            is_varied = 2 * len(set(parts[:256, 0])) > len(parts[:256]) or moves[1:].max() < 2
            if moves[0] > max(3 * moves[1:].max(), 8) and is_varied:
                return dtype.name
    return None


@contextmanager
def _archive(path: Path, piped: bytes | None) -> Iterator[zipfile.ZipFile]:
    damage = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)
    with reading(path):
        try:
            with zipfile.ZipFile(path if piped is None else io.BytesIO(piped)) as archive:
                yield archive
        except FormatError:
            raise
        except damage as error:
            raise FormatError(f"{path} is a damaged or truncated .npz file: {error}") from None


def _refuse_bomb(where: str, member: zipfile.ZipInfo) -> None:
    if member.compress_type == zipfile.ZIP_STORED:
        return
    if member.compress_type != zipfile.ZIP_DEFLATED:
        raise FormatError(f"{where} is compressed in a way that NumPy does not write")
    plausible = max(_ALWAYS_UNPACKED_BYTES, _MAX_COMPRESSION * member.compress_size)
    limit = min(plausible, MAX_TENSOR_BYTES)
    if member.file_size > limit:
        raise FormatError(
            f"{where} unpacks from {member.compress_size:,} to {member.file_size:,} bytes; the "
            f"limit is {limit:,}. Save it with np.savez or np.save, which are read in pieces"
        )


def _start(path: Path, member: zipfile.ZipInfo) -> int:
    with path.open("rb") as file:
        file.seek(member.header_offset)
        name_bytes, extra_bytes = _ZIP_ENTRY.unpack(file.read(_ZIP_ENTRY.size))
        return int(file.tell() + name_bytes + extra_bytes)


def _read_array(where: str, file: IO[bytes], size: int, origin: tuple[Path, int] | None) -> Values:
    head = io.BytesIO(file.read(_MAX_HEADER_BYTES))
    shape, column_major, dtype = _read_header(where, head)
    start, declared = head.tell(), math.prod(shape) * dtype.itemsize
    if declared != size - start:
        cause = "is truncated" if declared > size - start else "has data after its array"
        raise FormatError(
            f"{where} {cause}: shape {shape} of {dtype} takes {declared:,} bytes, and it holds "
            f"{size - start:,}"
        )
    if origin and not column_major:
        return Values(where, OnDisk(str(origin[0].absolute()), origin[1] + start, dtype), shape)
    file.seek(start)
    flat = np.frombuffer(file.read(declared), dtype)
    return Values(where, flat.reshape(shape, order="F").ravel() if column_major else flat, shape)


def _read_header(where: str, head: IO[bytes]) -> tuple[Shape, bool, np.dtype[Any]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            major, _ = npy.read_magic(head)
            read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
            shape, column_major, dtype = read(head)
    except Exception as error:  # NumPy lets through whatever Python's parser raises.
        raise FormatError(f"{where} has a damaged .npy header: {error}") from None
    if dtype.hasobject:
        raise FormatError(
            f"{where} holds pickled Python objects, which are never loaded; save a plain array"
        )
    if dtype.kind not in "iubfV" or dtype.names or dtype.shape or not dtype.itemsize:
        raise FormatError(f"{where} holds {dtype}; expected integers or floats")
    if len(shape) > MAX_RANK + 1 or min(shape, default=1) < 1:
        raise FormatError(f"{where} has shape {shape}, which holds no samples")
    return tuple(map(int, shape)), column_major, dtype
