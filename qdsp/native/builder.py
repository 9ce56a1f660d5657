"""Collects kernel calls and lays out the memory between them."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from qdsp.errors import require
from qdsp.limits import MAX_COMPUTED_BYTES
from qdsp.native.arguments import ALIGNMENT, COUNTERS, FIRST_ARRAY, SCRATCH, Buffer
from qdsp.native.assembler import Assembly
from qdsp.native.calls import KernelCall, Statement
from qdsp.native.program import Program
from qdsp.tensor import Shape


class Builder:
    def __init__(self) -> None:
        # Nothing is compiled before `finish`, so until then a pass may rewrite these.
        self.statements: list[Statement] = []
        self._strides: list[int] = []
        self._counter_count = 0
        # Start and end of each live scratch buffer.
        self._live: dict[int, int] = {}
        self._scratch_bytes = self._constant_bytes = 0
        self.memory_limit = MAX_COMPUTED_BYTES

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
        self.reserve(0)
        return Buffer(SCRATCH, start, shape, np.dtype(dtype))

    def reserve(self, size: int) -> None:
        """Count a constant of `size` bytes before it is made, and refuse if memory runs out."""
        self._constant_bytes += size
        total = self._constant_bytes + self._scratch_bytes
        require(
            total <= self.memory_limit,
            f"it needs at least {total:,} bytes of working memory, and the limit is "
            f"{self.memory_limit:,}; use smaller tensors",
        )

    def release(self, buffer: Buffer) -> None:
        del self._live[buffer.offset]

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Release, on leaving, the scratch that was taken inside."""
        before = dict(self._live)
        yield
        self._live = before

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Statement]]:
        """Collect what is planned inside in a list of its own, as for the body of a loop."""
        outer, self.statements = self.statements, []
        yield self.statements
        self.statements = outer

    def call(self, kernel: Any, *args: Any, work: int = 0) -> None:
        self.statements.append(KernelCall(kernel, args, work))

    def fingerprint(self) -> bytes:
        """Equal for two builders of this process only if their programs compute the same."""
        return repr(self._strides).encode() + Assembly(self.statements).digest()

    def finish(self) -> Program:
        assembly = Assembly(self.statements)
        return Program(assembly, self._strides, self._counter_count, self._scratch_bytes)


def run_now(kernel: Any, *args: Any) -> None:
    """Run one kernel on real arrays. Those that it writes must be contiguous and aligned."""
    builder = Builder()
    builder.call(kernel, *args)
    builder.finish().run(())
