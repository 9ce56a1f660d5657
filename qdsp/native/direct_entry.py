"""Runs a program of one input and one output on one sample, with no Python in between.

For a small model, checking the input, making the output and starting the program in Python take
as long as the kernels do. Here one compiled function does all three, and CPython calls it as it
would a built-in. It only handles the plain case: for anything else it changes nothing and returns
None, and the caller takes the general path, which has all the errors and warnings.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from qdsp.native.compiler import builtin_function
from qdsp.native.layouts import (
    ARRAY_DATA,
    ARRAY_DTYPE,
    ARRAY_FLAGS,
    ARRAY_RANK,
    ARRAY_SHAPE,
    OBJECT_TYPE,
    PLAIN_FLAGS,
    TUPLE_ITEMS,
)
from qdsp.native.pointers import call_c, words_at
from qdsp.native.program import ARRAYS, QUIET, STATUS, Program
from qdsp.simd.jit import KERNEL
from qdsp.tensor import Array, Tensor

# It keeps a workspace of its own, so only a small program gets one.
_MOST_BYTES = 1 << 20

# The words of its settings. First come C functions and Python objects, all by address.
_CALL, _INCREF, _DECREF, _RELEASE_GIL, _TAKE_GIL, _MEMMOVE, _LAUNCH = range(7)
_NONE, _NDARRAY, _DTYPE, _EMPTY, _EMPTY_ARGUMENTS = range(7, 12)
# _INPUT, _OUTPUT and _STATE are the program's arrays. The input's shape follows its rank.
_INPUT, _OUTPUT, _STATE, _STATE_BYTES, _WORKSPACE, _TAKEN, _RANK = range(12, 19)
_C_API = (
    "PyObject_CallObject",
    "Py_IncRef",
    "Py_DecRef",
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
)


@njit(**KERNEL)
def _enter(owner: int, arguments: int) -> int:
    """`owner` is a tuple that starts with the settings. `arguments` are the input and any state."""
    address = words_at(words_at(owner + TUPLE_ITEMS)[0] + ARRAY_DATA)[0]
    own, x = words_at(address), words_at(arguments)[0]
    plain = (
        not own[_TAKEN]
        and words_at(x + OBJECT_TYPE)[0] == own[_NDARRAY]
        and words_at(x + ARRAY_DTYPE)[0] == own[_DTYPE]
        and words_at(x + ARRAY_FLAGS)[0] & PLAIN_FLAGS == PLAIN_FLAGS
        and np.int32(words_at(x + ARRAY_RANK)[0]) == own[_RANK]
    )
    for axis in range(own[_RANK] * plain):
        plain &= words_at(words_at(x + ARRAY_SHAPE)[0])[axis] == own[_RANK + 1 + axis]
    if plain:
        own[_TAKEN] = 1
        out = call_c(own[_CALL], own[_EMPTY], own[_EMPTY_ARGUMENTS], 0)
        if not out:
            return 0
        # The program works on a copy of the state, which is kept only if all goes well.
        state = copy = words_at(own[_STATE] + ARRAY_DATA)[0]
        if own[_STATE_BYTES]:
            state = words_at(words_at(arguments)[1] + ARRAY_DATA)[0]
            call_c(own[_MEMMOVE], copy, state, own[_STATE_BYTES])
        workspace = words_at(own[_WORKSPACE])
        own[_INPUT], own[_OUTPUT], workspace[ARRAYS] = x, out, address + 8 * _INPUT - TUPLE_ITEMS
        thread = call_c(own[_RELEASE_GIL], 0, 0, 0)
        call_c(own[_LAUNCH], own[_WORKSPACE], 0, 0)
        call_c(own[_TAKE_GIL], thread, 0, 0)
        if workspace[STATUS] == QUIET:
            call_c(own[_MEMMOVE], state, copy, own[_STATE_BYTES])
            own[_TAKEN] = 0
            return out
        # A program that counts events or pauses would run twice each time, so this stays taken.
        call_c(own[_DECREF], out, 0, 0)
    call_c(own[_INCREF], own[_NONE], 0, 0)
    return own[_NONE]


def declined(*_arrays: Any) -> None:
    """The entry of a program that cannot have one."""


def direct_entry(
    program: Program, input: Tensor, output: Tensor, state_bytes: int
) -> Callable[..., Array | None]:
    """A function of the input and, if `state_bytes`, of a block of state, which it advances."""
    # Only the GIL keeps two threads from taking it at once.
    if program.size > _MOST_BYTES or not getattr(sys, "_is_gil_enabled", lambda: True)():
        return declined
    workspace, state = program.workspace_for_one_sample(), np.empty(state_bytes, np.uint8)
    functions = [*(getattr(ctypes.pythonapi, name) for name in _C_API), ctypes.memmove]
    objects = (None, np.ndarray, input.dtype, np.empty, (output.shape, output.dtype))
    words = [ctypes.cast(f, ctypes.c_void_p).value for f in (*functions, workspace.adapter)]
    words += [*map(id, objects), 0, 0, id(state), state_bytes, workspace.address, 0]
    settings = np.array([*words, len(input.shape), *input.shape], np.int64)
    return builtin_function(_enter, (settings, objects, state, workspace, program))
