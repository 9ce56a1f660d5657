"""The memory layouts of CPython, NumPy and Numba that `native` relies on, and a check of each."""

import ctypes
import platform

import numba
import numpy as np
from llvmlite import ir
from numba.core.registry import cpu_target

from qdsp.errors import UnsupportedError

# Byte offsets: of any object's type, of a NumPy array's fields, and of a tuple's first item.
OBJECT_TYPE, ARRAY_DATA, ARRAY_RANK, ARRAY_SHAPE, ARRAY_DTYPE, ARRAY_FLAGS = (
    object.__basicsize__ + 8 * word for word in (-1, 0, 1, 2, 5, 6)
)
TUPLE_ITEMS = tuple.__basicsize__
# NumPy's flags for C order and for alignment.
PLAIN_FLAGS = 0x101
# As the adapter in `compiler` passes them.
_ARRAY_FIELDS = ("meminfo", "parent", "nitems", "itemsize", "data", "shape", "strides")
# Which parameters of a kernel of one array are pointers. The first two are for the result and
# for an exception.
_POINTERS = [True, True, True, True, False, False, True, False, False]


def check_layouts() -> None:
    """Refuse to run anything if one has changed, since a kernel would then read stray memory."""
    python, array = f"{platform.python_implementation()} {platform.python_version()}", np.zeros(3)
    holder = (None, array)
    if not python.startswith("CPython") or _word(holder, TUPLE_ITEMS + 8) != id(array):
        raise _changed(python, "tuples")
    fields = [_word(array, offset) for offset in (OBJECT_TYPE, ARRAY_DATA, ARRAY_DTYPE)]
    fields += [_word(array, offset) % 2**32 for offset in (ARRAY_RANK, ARRAY_FLAGS)]
    if (
        fields != [id(np.ndarray), array.ctypes.data, id(array.dtype), 1, array.flags.num]
        or ctypes.c_int64.from_address(_word(array, ARRAY_SHAPE)).value != array.size
    ):
        raise _changed(f"NumPy {np.__version__}", "arrays")
    context, vector = cpu_target.target_context, numba.int8[::1]
    model = context.data_model_manager[vector]
    parameters = context.call_conv.get_function_type(numba.none, (vector,)).args
    pointers = [isinstance(parameter, ir.PointerType) for parameter in parameters]
    if (getattr(model, "_fields", None), pointers) != (_ARRAY_FIELDS, _POINTERS):
        raise _changed(f"Numba {numba.__version__}", "a function's arguments")


def _word(owner: object, offset: int) -> int:
    return ctypes.c_int64.from_address(id(owner) + offset).value


def _changed(package: str, what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{package} lays out {what} in a way that qdsp's compiled code does not know; install an "
        "earlier 64-bit release of it, or a newer qdsp"
    )
