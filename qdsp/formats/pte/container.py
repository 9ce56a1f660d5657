"""The top level of a .pte file: its header, its methods and the bytes of its constants."""

import re
import struct
from itertools import islice
from typing import Any

import numpy as np

from qdsp import limits
from qdsp.errors import FormatError, UnsupportedError
from qdsp.formats.flatbuffer import Table, check_limit, check_span
from qdsp.tensor import Array

_MAX_METHODS = 1000


def corrupt(fault: str) -> FormatError:
    return FormatError(f"{fault}, so it is corrupt; copy or export it again")


def check_index(index: int, count: int, what: str) -> int:
    if not 0 <= index < count:
        raise corrupt(f"it refers to {what} {index} but has {count}")
    return index


class Container:
    def __init__(self, data: bytes) -> None:
        check_limit(len(data), limits.MAX_MODEL_BYTES, "bytes")
        _check_identifier(data[4:8])
        self._data = data
        self._segment_base = _segment_base(data)
        self._program = Table.root(data)
        self._copies: dict[tuple[int, int, np.dtype[Any]], Array] = {}
        self._copied_bytes = 0

    def method(self) -> Table:
        """The plan of `forward`, or of the only method."""
        check_limit(self._program.length(1), _MAX_METHODS, "methods")
        plans = {plan.text(0, 80): plan for plan in self._program.tables(1)}
        if not plans:
            raise corrupt("it has no method")
        if len(plans) > 1 and "forward" not in plans:
            names = ", ".join(map(repr, islice(plans, 8)))
            raise UnsupportedError(
                f"it has several methods ({names}); export the one to run as 'forward'"
            )
        return plans.get("forward") or next(iter(plans.values()))

    def constant(self, buffer: int, count: int, dtype: np.dtype[Any]) -> Array:
        """The first `count` items of a constant buffer: flat, aligned and read-only."""
        stored, size = self._buffer(buffer), count * dtype.itemsize
        if size > stored.size:
            raise corrupt(f"its constant {buffer} needs {size} bytes and has {stored.size}")
        items = stored[:size].view(dtype)
        return items if items.flags.aligned else self._aligned_copy(buffer, items)

    def _aligned_copy(self, buffer: int, items: Array) -> Array:
        key = (buffer, items.size, items.dtype)
        if key not in self._copies:
            self._copied_bytes += items.nbytes
            if self._copied_bytes > len(self._data):
                raise corrupt("its constants are misaligned and overlap")
            self._copies[key] = items.copy()
            self._copies[key].flags.writeable = False
        return self._copies[key]

    def _buffer(self, index: int) -> Array:
        location = self._program.table(5)
        if location is None or not location.length(1):
            # Older files keep their constants inside the flatbuffer.
            return self._entry(2, index, "constant").numbers(0, "u1")
        offsets = location.numbers(1, "u8")
        offset = int(offsets[check_index(index, len(offsets), "constant")])
        if not self._segment_base:
            raise corrupt("it has constants in a segment but no header that locates it")
        segment = self._entry(4, location.scalar(0, "I"), "segment")
        start, size = self._segment_base + segment.scalar(0, "Q"), segment.scalar(1, "Q")
        check_span(self._data, start, size)
        return np.frombuffer(self._data, np.uint8, size, start)[min(offset, size) :]

    def _entry(self, slot: int, index: int, what: str) -> Table:
        return self._program.item(slot, check_index(index, self._program.length(slot), what))


def _check_identifier(identifier: bytes) -> None:
    if identifier == b"ET12":
        return
    if re.fullmatch(rb"ET\d\d", identifier):
        raise UnsupportedError(
            f"it is in version {identifier.decode()} of ExecuTorch's format, and qdsp reads ET12"
        )
    raise FormatError("it is not an ExecuTorch program: bytes 4 to 7 are not 'ET12'")


def _segment_base(data: bytes) -> int:
    """Where the segments start, or 0 for a file without the extended header."""
    if data[8:12] != b"eh00":
        return 0
    check_span(data, 12, 28)
    length, program_size, base, segments_size = struct.unpack_from("<IQQQ", data, 12)
    if length < 24:
        raise corrupt(f"its header claims a length of {length} bytes")
    check_span(data, 0, program_size)
    if length >= 32 and segments_size:
        check_span(data, base, segments_size)
    return int(base)
