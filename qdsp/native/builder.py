"""Collects kernel calls and lays out the memory between them."""

import contextlib
import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from qdsp.native.arguments import ALIGNMENT, COUNTERS, FIRST_ARRAY, SCRATCH, Buffer, flatten
from qdsp.native.compiler import entry
from qdsp.native.program import Program
from qdsp.tensor import Array, Shape


class Builder:
    def __init__(self) -> None:
        self._calls: list[tuple[int, list[int]]] = []
        self._constants: list[Array] = []
        self._strides: list[int] = []
        self._counter_count = 0
        # Start and end of each live scratch buffer.
        self._live: dict[int, int] = {}
        self._scratch_bytes = 0

    def array(self, shape: Shape, dtype: Any, *, per_sample: bool = True) -> Buffer:
        """The next of the arrays that `Program.run` takes."""
        buffer = Buffer(FIRST_ARRAY + len(self._strides), 0, shape, np.dtype(dtype))
        self._strides.append(buffer.nbytes if per_sample else 0)
        return buffer

    def counter(self, words: int = 1) -> Buffer:
        """Counters that start each run at 0."""
        self._counter_count += words
        return Buffer(COUNTERS, 8 * (self._counter_count - words), (words,), np.dtype(np.int64))

    def scratch(self, shape: Shape, dtype: Any) -> Buffer:
        """Uninitialised memory, in the first gap that fits."""
        size = Buffer(SCRATCH, 0, shape, np.dtype(dtype)).nbytes
        size = (size // ALIGNMENT + 1) * ALIGNMENT
        start = 0
        for taken, end in sorted(self._live.items()):
            if taken - start >= size:
                break
            start = end
        self._live[start] = start + size
        self._scratch_bytes = max(self._scratch_bytes, start + size)
        return Buffer(SCRATCH, start, shape, np.dtype(dtype))

    def release(self, buffer: Buffer) -> None:
        del self._live[buffer.offset]

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Release, on leaving, the scratch that was taken inside."""
        before = dict(self._live)
        yield
        self._live = before

    def call(self, kernel: Any, *args: Any) -> None:
        """Append a call. Arguments are buffers, constant arrays, numbers and tuples of those."""
        words: list[int] = []
        found = entry(kernel, flatten(args, words, self._constants))
        self._calls.append((found.adapter, [found.kernel, *words]))

    def fingerprint(self) -> bytes:
        """Equal for two builders of this process only if their programs compute the same."""
        digest = hashlib.sha256(repr(self._strides).encode())
        # Constants count by their contents, not by where they lie.
        addresses = {array.ctypes.data for array in self._constants}
        for _, words in self._calls:
            digest.update(repr([None if word in addresses else word for word in words]).encode())
        for array in self._constants:
            digest.update(array.ravel().view(np.uint8).data)
        return digest.digest()

    def finish(self) -> Program:
        return Program(
            self._calls, self._constants, self._strides, self._counter_count, self._scratch_bytes
        )


def run_now(kernel: Any, *args: Any) -> None:
    """Run one kernel on real arrays. Those that it writes must be contiguous and aligned."""
    builder = Builder()
    builder.call(kernel, *args)
    builder.finish().run(())
