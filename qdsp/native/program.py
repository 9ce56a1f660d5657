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
from qdsp.native.assembler import Assembly, Instruction
from qdsp.native.compiler import entry
from qdsp.native.layouts import ARRAY_DATA, TUPLE_ITEMS, check_layouts
from qdsp.parallel import raise_if_abandoned
from qdsp.simd.jit import INLINE, KERNEL
from qdsp.tensor import Array

# A thread keeps a workspace up to this size between runs.
_KEPT_BYTES = 32 << 20
# The words that start a workspace. The first two are the adapter's: the loop, and its argument.
# After the bases come the counters, and then the scratch memory.
_LOOP, _WORKSPACE, _STATUS, _CODE, _SAMPLES, _ARRAYS, _RESUME_AT, _BASES = range(8)
_REQUEST, _write_request = 8 * _CODE, struct.Struct("4q").pack_into
_QUIET, _COUNTED, _OUT_OF_BOUNDS, _PAUSED = range(4)
# After this much work the loop returns to Python for a moment, so that Ctrl-C is heard.
_WORK_BETWEEN_PAUSES = 1 << 28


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


@njit(**INLINE)
def _byte_at(address: int) -> int:
    return _words_at(address & -8)[0] >> 8 * (address & 7) & 255


@njit(**KERNEL)
def _loop(address: int) -> None:
    """Runs the code from the start, or from _RESUME_AT after a pause.

    The code is four sizes, each array's bytes per sample, and then three words per instruction:
    the adapter (0 for a jump), the address of its words, and its work.
    """
    workspace, bases_address = _words_at(address), address + 8 * _BASES
    code, bases = _words_at(workspace[_CODE]), _words_at(bases_address)
    array_count, counter_count, scratch_offset = code[0], code[1], code[3]
    first, at = 4 + array_count, workspace[_RESUME_AT]
    end, budget = first + 3 * code[2], _WORK_BETWEEN_PAUSES
    bases[COUNTERS] = bases_address + 8 * (FIRST_ARRAY + array_count)
    counters = _words_at(bases[COUNTERS])
    if not at:
        at, bases[CONSTANTS], bases[SCRATCH] = first, 0, address + scratch_offset
        # Python passed a tuple's identity, which is much quicker than asking arrays for addresses.
        arrays = _words_at(workspace[_ARRAYS] + TUPLE_ITEMS)
        for i in range(array_count):
            bases[FIRST_ARRAY + i] = _words_at(arrays[i] + ARRAY_DATA)[0]
        for i in range(counter_count):
            counters[i] = 0
    for left in range(workspace[_SAMPLES], 0, -1):
        while at < end:
            if budget < 0:
                workspace[_STATUS], workspace[_SAMPLES], workspace[_RESUME_AT] = _PAUSED, left, at
                return
            budget -= code[at + 2]
            if not code[at]:
                jump = _words_at(code[at + 1])
                at = at + 3 if _byte_at(bases[jump[0]] + jump[1]) else first + 3 * jump[2]
            elif _call(code[at], code[at + 1], bases_address) > 0:
                workspace[_STATUS] = _OUT_OF_BOUNDS
                return
            else:
                at += 3
        at = first
        for i in range(array_count):
            bases[FIRST_ARRAY + i] += code[4 + i]
    workspace[_STATUS] = _QUIET
    for i in range(counter_count):
        if counters[i]:
            workspace[_STATUS] = _COUNTED


@functools.cache
def _launcher() -> tuple[Any, int]:
    check_layouts()
    found = entry(_loop, flatten((0,), [], []))
    adapter = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(found.adapter)
    return adapter, found.kernel


class _Workspace:
    def __init__(self, size: int) -> None:
        memory = aligned_empty((-(-size // 8),), np.int64)
        adapter, loop = _launcher()
        memory[_LOOP], memory[_WORKSPACE] = loop, memory.ctypes.data
        self.size, self.words = size, memory.data
        self.launch = functools.partial(adapter, ctypes.c_void_p(memory.ctypes.data), None)

    def resume(self) -> None:
        """Finish a paused run. A signal handler that runs a program meanwhile gets other memory."""
        kept, _thread.workspace = _thread.workspace, None
        while self.words[_STATUS] == _PAUSED:
            raise_if_abandoned()
            self.launch()
        _thread.workspace = kept


class _PerThread(threading.local):
    workspace: _Workspace | None = None


_thread = _PerThread()


class Program:
    """Immutable, so any number of threads may run it at once."""

    def __init__(self, assembly: Assembly, strides: Sequence[int], counter_count: int) -> None:
        first_counter = _BASES + FIRST_ARRAY + len(strides)
        self._counters = slice(first_counter, first_counter + counter_count)
        scratch_offset = -(-8 * self._counters.stop // ALIGNMENT) * ALIGNMENT
        self._size = scratch_offset + assembly.scratch_bytes
        self._array_count = len(strides)

        calls = [_linked(instruction) for instruction in assembly.instructions]
        words = np.array([word for _, arguments, _ in calls for word in arguments], np.int64)
        code = [len(strides), counter_count, len(calls), scratch_offset, *strides]
        address = words.ctypes.data
        for adapter, arguments, work in calls:
            code += (adapter, address, work)
            address += 8 * len(arguments)
        code_words = np.array(code, np.int64)
        self._code = code_words.ctypes.data
        self._referenced = (code_words, words, assembly.constants)

    def run(self, arrays: Sequence[Array], samples: int = 1) -> list[int] | None:
        """Run on checked, C-contiguous arrays. Returns the counters if any is not 0."""
        workspace = _thread.workspace
        if workspace is None or workspace.size < self._size:
            workspace = _Workspace(self._size)
            if self._size <= _KEPT_BYTES:
                _thread.workspace = workspace
        words, arrays = workspace.words, tuple(arrays)
        assert len(arrays) == self._array_count
        _write_request(words, _REQUEST, self._code, samples, id(arrays), 0)
        workspace.launch()
        if words[_STATUS] == _QUIET:
            return None
        if words[_STATUS] == _PAUSED:
            workspace.resume()
        if words[_STATUS] == _OUT_OF_BOUNDS:
            raise AssertionError("a kernel failed Numba's bounds check: this is a bug in qdsp")
        return words[self._counters].tolist() if words[_STATUS] == _COUNTED else None


def _linked(instruction: Instruction) -> tuple[int, list[int], int]:
    """Its adapter, its words and its work. This is where a kernel is compiled or loaded."""
    kernel, types, words, work = instruction
    if kernel is None:
        return 0, words, work
    found = entry(kernel, types)
    return found.adapter, [found.kernel, *words], work
