"""A list of kernel calls that runs natively, without the GIL, on any number of samples."""

import ctypes
import functools
import math
import struct
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from qdsp.arith.jit import KERNEL
from qdsp.native.arguments import FIRST_ARRAY, TALLIES, flatten
from qdsp.native.compiler import entry
from qdsp.tensor import Array, Shape

ALIGNMENT = 64
# NumPy's C struct for an array has the data pointer right after Python's object header.
_DATA_FIELD = object.__basicsize__
# A thread keeps a workspace up to this size between runs.
_KEPT_BYTES = 32 << 20
# The request that starts a workspace: the loop's address and its four arguments.
_REQUEST_WORDS = 5
_QUIET, _COUNTED, _OUT_OF_BOUNDS = range(3)


@intrinsic
def _words_at(_typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(types.int64), emit


@intrinsic
def _call(_typing: Any, adapter: Any, words: Any, bases: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        function = ir.FunctionType(ir.IntType(32), [ir.IntType(64)] * 2)
        return builder.call(builder.inttoptr(args[0], function.as_pointer()), args[1:])

    return types.int32(types.int64, types.int64, types.int64), emit


@njit(**KERNEL)
def _loop(code_address: int, bases_address: int, samples: int, status_address: int) -> None:
    """The code is three counts, each array's bytes per sample, then (adapter, words) per call."""
    code, bases = _words_at(code_address), _words_at(bases_address)
    status, tallies = _words_at(status_address), _words_at(bases[TALLIES])
    array_count, tally_count, call_count = code[0], code[1], code[2]
    for i in range(array_count):
        bases[FIRST_ARRAY + i] = _words_at(bases[FIRST_ARRAY + i] + _DATA_FIELD)[0]
    for i in range(tally_count):
        tallies[i] = 0
    status[0] = _QUIET
    for _ in range(samples):
        for at in range(3 + array_count, 3 + array_count + 2 * call_count, 2):
            if _call(code[at], code[at + 1], bases_address) > 0:
                status[0] = _OUT_OF_BOUNDS
                return
        for i in range(array_count):
            bases[FIRST_ARRAY + i] += code[3 + i]
    for i in range(tally_count):
        if tallies[i]:
            status[0] = _COUNTED


@functools.cache
def _launcher() -> tuple[Any, int]:
    found = entry(_loop, flatten((0, 0, 0, 0), [], []))
    adapter = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(found.adapter)
    return adapter, found.kernel


def aligned_empty(shape: Shape, dtype: Any) -> Array:
    """An array that starts a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + ALIGNMENT, np.uint8)
    first = -memory.ctypes.data % ALIGNMENT
    return memory[first : first + size].view(dtype).reshape(shape)


class _Workspace:
    def __init__(self, size: int) -> None:
        memory = aligned_empty((-(-size // 8),), np.int64)
        self.size, self.address, self.words = size, memory.ctypes.data, memory.data


class _PerThread(threading.local):
    workspace = _Workspace(0)


_thread = _PerThread()


class Program:
    """Immutable, so any number of threads may run it at once."""

    def __init__(
        self,
        calls: Sequence[tuple[int, list[int]]],
        constants: list[Array],
        strides: Sequence[int],
        tally_count: int,
        scratch_bytes: int,
    ) -> None:
        words = np.array([word for _, arguments in calls for word in arguments], np.int64)
        code, address = [len(strides), tally_count, len(calls), *strides], words.ctypes.data
        for adapter, arguments in calls:
            code += (adapter, address)
            address += 8 * len(arguments)
        self._code = np.array(code, np.int64)
        self._code_address = self._code.ctypes.data
        self._referenced = (words, constants)
        self._launch, self._loop_address = _launcher()
        # A workspace holds the request, the slots' bases, a status, the tallies and the scratch.
        self._status = _REQUEST_WORDS + FIRST_ARRAY + len(strides)
        self._tallies = slice(self._status + 1, self._status + 1 + tally_count)
        self._scratch_offset = -(-8 * self._tallies.stop // ALIGNMENT) * ALIGNMENT
        self._size = self._scratch_offset + scratch_bytes
        self._write_request = struct.Struct(f"{self._status}q").pack_into

    def run(self, arrays: Sequence[Array], samples: int = 1) -> list[int] | None:
        """Run on checked, C-contiguous arrays. Returns the tallies if any is not 0."""
        workspace = _thread.workspace
        if workspace.size < self._size:
            workspace = _Workspace(self._size)
            if self._size <= _KEPT_BYTES:
                _thread.workspace = workspace
        address, words = workspace.address, workspace.words
        status = address + 8 * self._status
        self._write_request(
            words,
            0,
            self._loop_address,
            self._code_address,
            address + 8 * _REQUEST_WORDS,
            samples,
            status,
            0,
            address + self._scratch_offset,
            status + 8,
            *map(id, arrays),
        )
        self._launch(address, None)
        if words[self._status] == _QUIET:
            return None
        if words[self._status] == _OUT_OF_BOUNDS:
            raise AssertionError("a kernel failed Numba's bounds check: this is a bug in qdsp")
        return words[self._tallies].tolist()
