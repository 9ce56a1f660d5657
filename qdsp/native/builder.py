"""Collects kernel calls, and hands out the buffers between them."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from qdsp.errors import require
from qdsp.limits import MAX_COMPUTED_BYTES
from qdsp.native.arguments import COUNTERS, FIRST_ARRAY, Buffer
from qdsp.native.assembler import Assembly
from qdsp.native.calls import KernelCall, Statement
from qdsp.native.program import Program
from qdsp.tensor import Shape


class Builder:
    def __init__(self) -> None:
        # Nothing is compiled before `finish`, so until then a pass may rewrite these.
        self.statements: list[Statement] = []
        # The bytes by which each array advances from one sample to the next.
        self.strides: list[int] = []
        self._counter_count = 0
        self._scratch_count = self._constant_bytes = 0
        self.memory_limit = MAX_COMPUTED_BYTES

    def array(self, shape: Shape, dtype: Any, *, per_sample: bool = True) -> Buffer:
        """The next of the arrays that `Program.run` takes."""
        buffer = Buffer(FIRST_ARRAY + len(self.strides), 0, shape, np.dtype(dtype))
        self.strides.append(buffer.nbytes if per_sample else 0)
        return buffer

    def counter(self, words: int = 1) -> Buffer:
        """Counters that start each run at 0."""
        self._counter_count += words
        return Buffer(COUNTERS, 8 * (self._counter_count - words), (words,), np.dtype(np.int64))

    def scratch(self, shape: Shape, dtype: Any) -> Buffer:
        """Uninitialised memory. It is in use from the first call that mentions it to the last."""
        self._scratch_count += 1
        buffer = Buffer(-self._scratch_count, 0, shape, np.dtype(dtype))
        self._check_memory(buffer.nbytes)
        return buffer

    def reserve(self, size: int) -> None:
        """Count a constant of `size` bytes before it is made, and refuse if memory runs out."""
        self._constant_bytes += size
        self._check_memory(0)

    def _check_memory(self, scratch_bytes: int) -> None:
        total = self._constant_bytes + scratch_bytes
        require(
            total <= self.memory_limit,
            f"it needs at least {total:,} bytes of working memory, and the limit is "
            f"{self.memory_limit:,}; use smaller tensors",
        )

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
        return repr(self.strides).encode() + Assembly(self.statements).digest()

    def finish(self) -> Program:
        assembly = Assembly(self.statements)
        self._check_memory(assembly.scratch_bytes)
        return Program(assembly, self.strides, self._counter_count)


def run_now(kernel: Any, *args: Any) -> None:
    """Run one kernel on real arrays. Those that it writes must be contiguous and aligned."""
    builder = Builder()
    builder.call(kernel, *args)
    builder.finish().run(())
