"""A list of kernel calls that runs natively, without the GIL, on any number of samples."""

import ctypes
import functools
import struct
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from qdsp.native.arguments import (
    ALIGNMENT,
    CONSTANTS,
    COUNTERS,
    FIRST_ARRAY,
    SCRATCH,
    aligned_empty,
    flatten,
)
from qdsp.native.compiler import entry
from qdsp.simd.jit import KERNEL
from qdsp.tensor import Array

# NumPy's C struct for an array has the data pointer right after Python's object header.
_DATA_FIELD = object.__basicsize__
_FIRST_ITEM = tuple.__basicsize__
# A thread keeps a workspace up to this size between runs.
_KEPT_BYTES = 32 << 20
# The words that start a workspace. The first two are the adapter's: the loop, and its argument.
# After the bases come the counters, and then the scratch memory.
_LOOP, _WORKSPACE, _STATUS, _CODE, _SAMPLES, _ARRAYS, _BASES = range(7)
_write_request = struct.Struct("3q").pack_into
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
def _loop(address: int) -> None:
    """The code is four sizes, each array's bytes per sample, then (adapter, words) per call."""
    workspace, bases_address = _words_at(address), address + 8 * _BASES
    code, bases = _words_at(workspace[_CODE]), _words_at(bases_address)
    array_count, counter_count, call_count, scratch_offset = code[0], code[1], code[2], code[3]
    bases[CONSTANTS] = 0
    bases[SCRATCH] = address + scratch_offset
    bases[COUNTERS] = bases_address + 8 * (FIRST_ARRAY + array_count)
    counters = _words_at(bases[COUNTERS])
    # Python passed a tuple's identity, which is much quicker than asking arrays for addresses.
    arrays = _words_at(workspace[_ARRAYS] + _FIRST_ITEM)
    for i in range(array_count):
        bases[FIRST_ARRAY + i] = _words_at(arrays[i] + _DATA_FIELD)[0]
    for i in range(counter_count):
        counters[i] = 0
    workspace[_STATUS] = _QUIET
    for _ in range(workspace[_SAMPLES]):
        for at in range(4 + array_count, 4 + array_count + 2 * call_count, 2):
            if _call(code[at], code[at + 1], bases_address) > 0:
                workspace[_STATUS] = _OUT_OF_BOUNDS
                return
        for i in range(array_count):
            bases[FIRST_ARRAY + i] += code[4 + i]
    for i in range(counter_count):
        if counters[i]:
            workspace[_STATUS] = _COUNTED


@functools.cache
def _launcher() -> tuple[Any, int]:
    found = entry(_loop, flatten((0,), [], []))
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(
        found.adapter
    ), found.kernel


class _Workspace:
    def __init__(self, size: int) -> None:
        memory = aligned_empty((-(-size // 8),), np.int64)
        adapter, loop = _launcher()
        memory[_LOOP], memory[_WORKSPACE] = loop, memory.ctypes.data
        self.size, self.words = size, memory.data
        self.launch = functools.partial(adapter, ctypes.c_void_p(memory.ctypes.data), None)


class _PerThread(threading.local):
    workspace: _Workspace | None = None


_thread = _PerThread()


class Program:
    """Immutable, so any number of threads may run it at once."""

    def __init__(
        self,
        calls: Sequence[tuple[int, list[int]]],
        constants: list[Array],
        strides: Sequence[int],
        counter_count: int,
        scratch_bytes: int,
    ) -> None:
        first_counter = _BASES + FIRST_ARRAY + len(strides)
        self._counters = slice(first_counter, first_counter + counter_count)
        scratch_offset = -(-8 * self._counters.stop // ALIGNMENT) * ALIGNMENT
        self._size = scratch_offset + scratch_bytes
        self._array_count = len(strides)

        words = np.array([word for _, arguments in calls for word in arguments], np.int64)
        code = [len(strides), counter_count, len(calls), scratch_offset, *strides]
        address = words.ctypes.data
        for adapter, arguments in calls:
            code += (adapter, address)
            address += 8 * len(arguments)
        code_words = np.array(code, np.int64)
        self._code = code_words.ctypes.data
        self._referenced = (code_words, words, constants)

    def run(self, arrays: Sequence[Array], samples: int = 1) -> list[int] | None:
        """Run on checked, C-contiguous arrays. Returns the counters if any is not 0."""
        workspace = _thread.workspace
        if workspace is None or workspace.size < self._size:
            workspace = _Workspace(self._size)
            if self._size <= _KEPT_BYTES:
                _thread.workspace = workspace
        words, arrays = workspace.words, tuple(arrays)
        assert len(arrays) == self._array_count
        _write_request(words, 8 * _CODE, self._code, samples, id(arrays))
        workspace.launch()
        if words[_STATUS] == _QUIET:
            return None
        if words[_STATUS] == _OUT_OF_BOUNDS:
            raise AssertionError("a kernel failed Numba's bounds check: this is a bug in qdsp")
        return words[self._counters].tolist()
