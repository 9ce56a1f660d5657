"""Keeps samples that can be read only once, so that they can be counted and read again."""

import tempfile
import weakref

import numpy as np

from qdsp.errors import FileError
from qdsp.tensor import Array, Tensor

# Past this, the samples move from memory to a temporary file.
_MEMORY_BYTES = 4 << 20


class Spool:
    """An array of shape (count, *tensor.shape) that is first appended to, and then sliced."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self.shape = tensor, (0, *tensor.shape)
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, samples: Array) -> None:
        try:
            self._file.write(samples.ravel().view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise FileError(
                f"cannot keep the input's chunks in a temporary file ({error}); set TMPDIR to a "
                "folder with room, or give a memory-mapped array"
            ) from None
        self.shape = (self.shape[0] + len(samples), *self._tensor.shape)

    def __getitem__(self, rows: slice) -> Array:
        span = range(self.shape[0])[rows]
        samples = np.empty((len(span), *self._tensor.shape), self._tensor.dtype)
        self._file.seek(span.start * self._tensor.nbytes)
        self._file.readinto(samples.ravel().view(np.uint8).data)
        return samples
