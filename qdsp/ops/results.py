"""Memory for the result of a direct call."""

import contextlib
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from qdsp.tensor import Array, Tensor

# The C library reuses smaller blocks. These it returns to the system, which then takes longer to
# map them again than a kernel takes to fill them. Larger ones are not worth holding on to.
_REUSED_BYTES = range(32 << 20, 128 << 20)
# The memory of the last such result that was dropped.
_spare: deque[Array] = deque(maxlen=1)


def allocator(result: Tensor) -> Callable[[], Array]:
    if result.nbytes in _REUSED_BYTES:
        return partial(_reusing, result)
    return partial(np.empty, result.shape, result.dtype)


def _reusing(result: Tensor) -> Array:
    memory = np.empty(0, np.uint8)
    with contextlib.suppress(IndexError):
        memory = _spare.pop()
    if memory.size != result.nbytes:
        memory = np.empty(result.nbytes, np.uint8)
    # Every view of the result refers to this array, so it dies with the last of them.
    lease = np.frombuffer(memory.data, result.dtype)
    weakref.finalize(lease, _spare.append, memory)
    return lease.reshape(result.shape)
